from mercer._engine.driver cimport Job, Order, Tile, Worker
from mercer._engine.simd.loops cimport Loops, Matrix


cdef struct Shape:
    Py_ssize_t rows, cols


cdef class Source:
    cdef readonly Py_ssize_t n_rows, n_cols
    cdef readonly Py_ssize_t side  # of the square tile that it computes best
    cdef readonly Py_ssize_t diagonal_side  # the same, when only the diagonal is wanted
    cdef readonly double entry_seconds  # a rough cost on one thread
    cdef readonly int itemsize
    cdef readonly bint symmetric, uses_blas, serial
    cdef Loops* loops

    cdef void describe(self, Py_ssize_t n_rows, Py_ssize_t n_cols, int itemsize, bint symmetric,
                       double entry_seconds) noexcept
    cdef void inherit(self, Source other) noexcept
    cdef bint is_diagonal(self, Tile* tile) noexcept nogil
    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil
    cdef bint evaluate(self, Tile* tile, char* out, Worker* worker) noexcept nogil
    cdef bint fill_diagonal(self, Py_ssize_t first, Py_ssize_t count, char* out,
                            Worker* worker) noexcept nogil
    cdef bint view(self, Tile* tile, Matrix* block, Worker* worker) noexcept nogil
    cdef Shape tile_shape(self) noexcept


cdef class Sweep(Job):
    cdef Source source

    cdef void cover(self, Source source, Order order) noexcept


cdef void copy_block(Matrix block, int itemsize, Matrix to, int to_itemsize) noexcept nogil
