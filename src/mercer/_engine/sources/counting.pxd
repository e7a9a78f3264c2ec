from libc.stdint cimport int64_t

from mercer._engine.source cimport Source


cdef extern from "wide.hpp" namespace "mercer" nogil:
    cdef cppclass Wide:
        int64_t exponent
        Wide()
        Wide(double value)
        Wide(double value, int64_t shift)
        Wide& operator=(double value)
        Wide operator*(Wide other)
        Wide operator+(Wide other)
        double over(int64_t shift)


cdef class Counting(Source):
    cdef const int64_t[::1] left, right
    cdef bint is_shifted, gives_exponents

    cdef double report(self, Wide count, Py_ssize_t row, Py_ssize_t col) noexcept nogil
