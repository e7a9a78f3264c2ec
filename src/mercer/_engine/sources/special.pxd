cimport cython

ctypedef double (*Function)(double parameter, double z) noexcept nogil


@cython.final
cdef class Special:
    cdef Function function
    cdef double parameter
    cdef const double[:, ::1] pieces

    cdef double at(self, double z) noexcept nogil
    cdef void apply(self, double a, double b, const double* x, double* out,
                    Py_ssize_t n) noexcept nogil
