# mercer's kernels for compiled code. docs/embedding.md is the manual.
#
# Arrays are row-major, and strides count elements. Any number of threads may share one prepared
# matrix. A nogil call takes the GIL briefly to set up, so do not hold it while you wait for one.

# What the nogil calls return. After a failure their output is unspecified.
cdef enum:
    OK = 0
    BAD_ARGUMENT = 1  # a block outside the matrix, a short stride, a null pointer
    BAD_VALUE = 2  # NaN or infinity in the input, or a result that overflows
    NO_MEMORY = 3
    INTERRUPTED = 4  # Ctrl-C, which only Python's main thread sees
    FAILED = 5  # any other exception, as from a kernel written in Python

# These need the GIL, and raise.
cdef object prepare(object kernel, object X, object Y=*, bint centered=*, int n_threads=*)
cdef int check(int status, object matrix=*) except -1

# out = K[row : row + rows, col : col + cols]
cdef int fill(object matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col, Py_ssize_t cols,
              double* out, Py_ssize_t stride) noexcept nogil
cdef int fill_float(object matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col, Py_ssize_t cols,
                    float* out, Py_ssize_t stride) noexcept nogil

# out = K v, or K' v. Both v and out have `n_columns` columns and no padding.
cdef int multiply(object matrix, bint transposed, const double* v, Py_ssize_t n_columns,
                  double* out) noexcept nogil

# Centres a stored n x n kernel matrix in feature space, in place.
cdef int center(double* K, Py_ssize_t n, Py_ssize_t stride) noexcept nogil
