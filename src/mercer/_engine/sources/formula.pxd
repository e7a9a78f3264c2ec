from cpython.ref cimport PyObject

from mercer._engine.driver cimport Tile, Worker
from mercer._engine.source cimport Source
from mercer._engine.sources.program cimport Program


cdef class Formula(Source):
    cdef Program program
    cdef tuple inputs
    cdef object kernel  # named in errors
    cdef PyObject** sources

    cdef bint compute(self, Tile* tile, bint diagonal, char* out, Worker* worker) noexcept nogil
    cdef failure(self)
