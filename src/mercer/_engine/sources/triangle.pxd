from mercer._engine.driver cimport Tile, Worker
from mercer._engine.simd.loops cimport Matrix
from mercer._engine.source cimport Source


cdef class Triangle(Source):
    cdef Source source
    cdef object memory
    cdef char* entries
    cdef Py_ssize_t* states  # a `State` for each tile that is kept
    cdef readonly Py_ssize_t n_panels

    cdef Matrix panel(self, Py_ssize_t j, Py_ssize_t row, Py_ssize_t rows) noexcept nogil
    cdef bint load(self, Tile* tile, Matrix to, Worker* worker) noexcept nogil
    cdef bint keeps(self, Tile* tile) noexcept nogil
