from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    MAX_LEVELS = 6  # 64^6 is more than any code


cdef class CodeCounter:
    cdef int64_t[::1] tallies, row_starts
    cdef uint64_t[::1] words
    cdef uint64_t* levels[MAX_LEVELS]
    cdef int32_t[::1] columns
    cdef double[::1] counts
    cdef Py_ssize_t n_levels, n_rows, size

    cdef int add(self, const int32_t* codes, Py_ssize_t count) except -1
    cdef int end_row(self) except -1
    cdef int drain(self, Py_ssize_t level, Py_ssize_t index) except -1
    cdef tuple csr_arrays(self)
