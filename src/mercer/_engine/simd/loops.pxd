cimport numpy as cnp
from libc.stdint cimport int32_t, uint16_t
from libcpp cimport bool


cdef extern from "loops.h" nogil:
    cpdef enum Op "MercerOp":
        COPY "OP_COPY"
        ADD "OP_ADD"
        MULTIPLY "OP_MULTIPLY"
        DIVIDE "OP_DIVIDE"
        MINIMUM "OP_MINIMUM"
        MAXIMUM "OP_MAXIMUM"
        ABS "OP_ABS"
        INVERSE "OP_INVERSE"
        SQRT "OP_SQRT"
        DECAY2 "OP_DECAY2"
        EXP2 "OP_EXP2"
        TANH "OP_TANH"
        LOG "OP_LOG"
        LOG1P "OP_LOG1P"
        SINPI "OP_SINPI"

    cpdef enum Term "MercerTerm":
        DOT "TERM_DOT"
        SQUARED "TERM_SQUARED"
        L1 "TERM_L1"
        CHI2 "TERM_CHI2"
        MIN "TERM_MIN"
        EQUAL "TERM_EQUAL"

    cdef enum:
        TALLY_WIDTH
        TERMS_PER_SUM

    cdef struct Affine "MercerAffine":
        double a, b, c, d

    cdef struct Matrix "MercerMatrix":
        void* data
        Py_ssize_t rows, cols, stride

    cdef struct Panel "MercerPanel":
        double* symbols
        double* table
        Py_ssize_t length

    ctypedef void (*StepLoop)(
        const Affine*, const void*, const void*, void*, ptrdiff_t) noexcept nogil
    ctypedef void (*MetricLoop)(Matrix, Matrix, const void*, bool, void*) noexcept nogil

    cdef struct Loops "MercerLoops":
        int itemsize, lanes
        StepLoop* step
        MetricLoop* metric
        void (*shift)(Matrix, const void*, const void*, void*, double*) nogil
        Py_ssize_t (*expand)(void*, Py_ssize_t, double, const void*, double) nogil
        void (*repair)(void*, const void*, Matrix, const void*) nogil
        void (*matvec)(Matrix, const void*, void*, const void*, void*) nogil
        bint (*both_ways)(Matrix, const void*, void*, const void*, void*) nogil
        void (*add_rows)(Matrix, const ptrdiff_t*, const double*, Py_ssize_t, double*) nogil
        void (*matmul)(Matrix, bint, Matrix, void*) nogil
        void (*transpose)(Matrix, void*, Py_ssize_t) nogil
        void (*stream)(Matrix, void*, Py_ssize_t) nogil
        void (*convert)(const void*, void*, Py_ssize_t) nogil
        void (*fill)(void*, double, Py_ssize_t) nogil
        void (*accumulate)(const void*, double*, Py_ssize_t) nogil
        double (*margins)(const void*, double*, Py_ssize_t) nogil
        void (*adjust)(const void*, double, const double*, bint, void*, Py_ssize_t) nogil
        bint (*all_finite)(const void*, Py_ssize_t) nogil
        void (*extent)(const void*, Py_ssize_t, double*, double*) nogil
        void (*gap_weighted)(const int32_t*, Py_ssize_t, Panel, Py_ssize_t, double, double*) nogil
        void (*all_subsequences)(const int32_t*, Py_ssize_t, Panel, double*) nogil
        void (*sum_tallies)(
            const int32_t*, Py_ssize_t, const uint16_t*, Py_ssize_t, double*, Py_ssize_t) nogil


cdef Loops* loops_for(int itemsize) noexcept nogil
cdef Matrix as_matrix(cnp.ndarray array) except *


cdef inline char* entry(Matrix m, Py_ssize_t i, Py_ssize_t j, int itemsize) noexcept nogil:
    return <char*>m.data + (i * m.stride + j) * itemsize


cdef inline Matrix part(Matrix m, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col, Py_ssize_t cols,
                        int itemsize) noexcept nogil:
    return Matrix(entry(m, row, col, itemsize), rows, cols, m.stride)
