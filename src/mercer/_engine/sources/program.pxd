from cpython.ref cimport PyObject

from mercer._engine.driver cimport Worker
from mercer._engine.simd.loops cimport Affine, Loops, StepLoop


cdef enum:
    STRIP_BYTES = 4096


cdef struct Step:
    StepLoop loop
    PyObject* special
    Py_ssize_t x, y
    bint has_y
    Py_ssize_t out, last_use
    Affine affine


cdef class Program:
    cdef Step* steps
    cdef list specials  # keeps them alive
    cdef Py_ssize_t n_steps, n_inputs, n_results, n_temporaries
    cdef Loops* loops
    cdef double entry_seconds
    cdef bint takes_logs

    cdef int assign_registers(self) except -1
    cdef Py_ssize_t register(self, Py_ssize_t operand, Py_ssize_t user, list spare) except -1
    cdef Affine detach_scaling(self) noexcept
    cdef char** registers(self, Worker* worker) noexcept nogil
    cdef void run_strip(self, char** registers, char* results, Py_ssize_t n,
                        Py_ssize_t spacing) noexcept nogil
