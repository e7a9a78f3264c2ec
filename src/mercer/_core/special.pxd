ctypedef double (*Special)(double parameter, double x) noexcept nogil

cdef Special find_special(str name) except NULL
