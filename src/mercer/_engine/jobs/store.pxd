cimport numpy as cnp

from mercer._engine.driver cimport Tile, Worker
from mercer._engine.simd.loops cimport Loops, Matrix
from mercer._engine.source cimport Sweep


cdef class Store(Sweep):
    cdef cnp.ndarray array
    cdef Matrix out
    cdef Loops* loops
    cdef bint streams
    cdef Py_ssize_t step  # the rows of one tile, where a task is several

    cdef bint store(self, Tile* tile, Worker* worker) noexcept nogil
    cdef void write(self, Matrix block, Py_ssize_t row, Py_ssize_t col) noexcept nogil
    cdef bint write_mirrored(self, Matrix block, Tile* tile, Worker* worker) noexcept nogil
