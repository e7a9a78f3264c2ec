from mercer._engine.simd.loops cimport Matrix


# Row-major views of SciPy's BLAS and LAPACK, in the precision that `itemsize` names.
cdef void gemm(int itemsize, double alpha, Matrix a, bint transpose_a, Matrix b, bint transpose_b,
               double beta, Matrix c) noexcept nogil
cdef void syrk(int itemsize, double alpha, Matrix a, bint transpose_a, double beta,
               Matrix c) noexcept nogil
cdef void solve_upper(int itemsize, Matrix u, bint transposed, Matrix b) noexcept nogil
cdef bint factor_upper(int itemsize, Matrix a) noexcept nogil
cdef void reduce_rows(Matrix a, Py_ssize_t count, double* off_diagonal, double* taus,
                      double* work) noexcept nogil
cdef bint tridiagonal_vectors(double* diagonal, double* off_diagonal, Matrix vectors) except -1
cdef bint secular_root(const double* poles, const double* z, Py_ssize_t size, double rho,
                       Py_ssize_t index, double* gaps) noexcept nogil
