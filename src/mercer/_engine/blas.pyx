"""The only place that calls BLAS and LAPACK from the engine."""

import os

from blas_width cimport blas_int
from libcpp.vector cimport vector
from scipy.linalg.cython_blas cimport (
    dgemm, dgemv, dsyr2k, dsyrk, dtrsm, sgemm, sgemv, ssyrk, strsm,
)
from scipy.linalg.cython_lapack cimport dlaed4, dlatrd, dpotrf, dstevd, spotrf

from mercer._engine.simd.loops cimport part
from mercer._engine.threads cimport atomic_add, back_off

# OpenBLAS can abort when it has more callers than buffers. This suits SciPy's build for Linux.
cdef Py_ssize_t admitted = 60
cdef Py_ssize_t callers = 0


def max_callers():
    return admitted


def limit_callers(Py_ssize_t count):
    """Admit no more than that many threads to BLAS at a time."""
    global admitted
    admitted = min(admitted, count)


def _forget_callers():
    global callers
    callers = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_callers)


cdef void enter() noexcept nogil:
    cdef long attempts = 0
    while atomic_add(&callers, 1) >= admitted:
        leave()
        attempts += 1
        back_off(attempts)


cdef void leave() noexcept nogil:
    atomic_add(&callers, -1)


cdef void gemm(int itemsize, double alpha, Matrix a, bint transpose_a, Matrix b, bint transpose_b,
               double beta, Matrix c) noexcept nogil:
    """c = alpha op(a) op(b) + beta c."""
    cdef blas_int m = c.cols, n = c.rows, k = a.rows if transpose_a else a.cols
    cdef blas_int lda = max(a.stride, 1), ldb = max(b.stride, 1), ldc = max(c.stride, 1)
    cdef char op_a = b"T" if transpose_a else b"N", op_b = b"T" if transpose_b else b"N"
    cdef float alpha32 = alpha, beta32 = beta
    cdef blas_int a_rows = a.rows, a_cols = a.cols, step = 1 if transpose_b else ldb
    cdef char op = b"N" if transpose_a else b"T"
    enter()
    # gemm would pack all of a for one column. gemv ignores beta if a is empty.
    if m == 1 and k and itemsize == 4:
        sgemv(&op, &a_cols, &a_rows, &alpha32, <float*>a.data, &lda, <float*>b.data, &step,
              &beta32, <float*>c.data, &ldc)
    elif m == 1 and k:
        dgemv(&op, &a_cols, &a_rows, &alpha, <double*>a.data, &lda, <double*>b.data, &step,
              &beta, <double*>c.data, &ldc)
    elif itemsize == 4:
        sgemm(&op_b, &op_a, &m, &n, &k, &alpha32, <float*>b.data, &ldb, <float*>a.data, &lda,
              &beta32, <float*>c.data, &ldc)
    else:
        dgemm(&op_b, &op_a, &m, &n, &k, &alpha, <double*>b.data, &ldb, <double*>a.data, &lda,
              &beta, <double*>c.data, &ldc)
    leave()


cdef void syrk(int itemsize, double alpha, Matrix a, bint transpose_a, double beta,
               Matrix c) noexcept nogil:
    """The upper triangle of c = alpha op(a) op(a)' + beta c."""
    cdef blas_int n = c.rows, k = a.rows if transpose_a else a.cols
    cdef blas_int lda = max(a.stride, 1), ldc = max(c.stride, 1)
    cdef char op = b"N" if transpose_a else b"T"
    cdef float alpha32 = alpha, beta32 = beta
    enter()
    if itemsize == 4:
        ssyrk("L", &op, &n, &k, &alpha32, <float*>a.data, &lda, &beta32, <float*>c.data, &ldc)
    else:
        dsyrk("L", &op, &n, &k, &alpha, <double*>a.data, &lda, &beta, <double*>c.data, &ldc)
    leave()


cdef void solve_upper(int itemsize, Matrix u, bint transposed, Matrix b) noexcept nogil:
    """b = op(u)^-1 b. Halving moves most of the work from trsm to the faster gemm."""
    cdef Py_ssize_t half = u.rows // 32 * 16, rest = u.rows - half
    cdef Matrix top = part(b, 0, half, 0, b.cols, itemsize)
    cdef Matrix bottom = part(b, half, rest, 0, b.cols, itemsize)
    cdef Matrix first = part(u, 0, half, 0, half, itemsize)
    cdef Matrix corner = part(u, 0, half, half, rest, itemsize)
    cdef Matrix second = part(u, half, rest, half, rest, itemsize)
    if u.rows <= 64:
        trsm(itemsize, u, transposed, b)
    elif transposed:
        solve_upper(itemsize, first, True, top)
        gemm(itemsize, -1, corner, True, top, False, 1, bottom)
        solve_upper(itemsize, second, True, bottom)
    else:
        solve_upper(itemsize, second, False, bottom)
        gemm(itemsize, -1, corner, False, bottom, False, 1, top)
        solve_upper(itemsize, first, False, top)


cdef void trsm(int itemsize, Matrix u, bint transposed, Matrix b) noexcept nogil:
    cdef blas_int m = b.cols, n = b.rows, ldu = max(u.stride, 1), ldb = max(b.stride, 1)
    cdef char op = b"T" if transposed else b"N"
    cdef float one32 = 1
    cdef double one = 1
    enter()
    if itemsize == 4:
        strsm("R", "L", &op, "N", &m, &n, &one32, <float*>u.data, &ldu, <float*>b.data, &ldb)
    else:
        dtrsm("R", "L", &op, "N", &m, &n, &one, <double*>u.data, &ldu, <double*>b.data, &ldb)
    leave()


cdef bint factor_upper(int itemsize, Matrix a) noexcept nogil:
    """Overwrite the upper triangle with U, where a = U'U. False if a is not positive definite."""
    cdef blas_int n = a.rows, lda = max(a.stride, 1), info = 0
    enter()
    if itemsize == 4:
        spotrf("L", &n, <float*>a.data, &lda, &info)
    else:
        dpotrf("L", &n, <double*>a.data, &lda, &info)
    leave()
    return info == 0


cdef void reduce_rows(Matrix a, Py_ssize_t count, double* off_diagonal, double* taus,
                      double* work) noexcept nogil:
    """One panel of dsytrd, on the upper triangle. `work` holds `count` rows."""
    cdef blas_int n = a.rows, lda = max(a.stride, 1), width = count, rest = a.rows - count
    cdef double minus_one = -1, one = 1
    cdef double* data = <double*>a.data
    enter()
    dlatrd("L", &n, &width, data, &lda, off_diagonal, taus, work, &n)
    if rest:
        dsyr2k("L", "N", &rest, &width, &minus_one, data + count, &lda, work + count, &n, &one,
               data + count * (a.stride + 1), &lda)
    leave()


cdef bint tridiagonal_vectors(double* diagonal, double* off_diagonal, Matrix vectors) except -1:
    """dstevd: the diagonal becomes the eigenvalues, and `vectors` gets a row for each.

    False if it does not converge. SciPy has a Python wrapper only from 1.16 on.
    """
    cdef blas_int n = vectors.rows, ldz = vectors.stride, info = 0
    cdef blas_int n_work = 1 + 4 * n + n * n, n_integers = 3 + 5 * n
    cdef vector[double] work = vector[double](n_work)
    cdef vector[blas_int] integers = vector[blas_int](n_integers)
    with nogil:
        enter()
        dstevd("V", &n, diagonal, off_diagonal, <double*>vectors.data, &ldz, work.data(), &n_work,
               integers.data(), &n_integers, &info)
        leave()
    return info == 0


cdef bint secular_root(const double* poles, const double* z, Py_ssize_t size, double rho,
                       Py_ssize_t index, double* gaps) noexcept nogil:
    """gaps = poles less that eigenvalue of diag(poles) + rho z z'. False if it is not found."""
    cdef blas_int n = size, place = index + 1, info = 0
    cdef double root = 0
    dlaed4(&n, &place, <double*>poles, <double*>z, gaps, &rho, &root, &info)
    return info == 0
