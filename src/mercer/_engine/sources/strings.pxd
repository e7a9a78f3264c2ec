from libc.stdint cimport int32_t, int64_t


cdef class Strings:
    cdef readonly object symbols, starts, lengths
    cdef Py_ssize_t count
    cdef const int32_t* codes
    cdef const int64_t* start
    cdef const int64_t* length
