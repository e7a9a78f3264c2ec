from libc.stdint cimport int64_t


cdef class Csr:
    cdef object arrays
    cdef readonly Py_ssize_t n_rows, n_cols
    cdef const int64_t* starts
    cdef const int64_t* columns
    cdef const double* values
