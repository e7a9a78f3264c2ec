"""The steps of a symmetric eigendecomposition that are not matrix products."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, sqrt

from mercer._engine cimport blas
from mercer._engine.driver cimport BY_ROWS, Job, Tile, Worker, fail, scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport Matrix, as_matrix

cnp.import_array()

cdef double STEPS_PER_POLE = 28  # a root takes a few iterations, and each divides by every pole


def reduce_rows(cnp.ndarray array, Py_ssize_t count):
    """Make that many rows of a symmetric array tridiagonal, and return their second entries.

    Each row keeps its diagonal entry, and then the u of its reflection I - u u'.
    """
    cdef Matrix matrix = as_matrix(array)
    if array.dtype != "float64" or not 0 < count <= matrix.rows == matrix.cols:
        raise TypeError("The reduction needs a square float64 array.")
    cdef double[::1] off_diagonal = np.zeros(count), taus = np.zeros(count)
    cdef double[::1] work = np.empty(count * matrix.rows)
    cdef Py_ssize_t i
    with nogil:
        blas.reduce_rows(matrix, count, &off_diagonal[0], &taus[0], &work[0])
    for i in range(count):
        array[i, i + 1:] *= sqrt(taus[i])
    return np.asarray(off_diagonal)


def lapack_eigenpairs(diagonal, off_diagonal):
    """The rising eigenvalues of a tridiagonal matrix, and its eigenvectors as rows, in one call."""
    cdef Py_ssize_t n = len(diagonal)
    cdef double[::1] values = np.array(diagonal, float), work = np.array(off_diagonal, float)
    if not 0 < n <= len(work):
        raise TypeError("Each row needs an entry in both diagonals.")
    vectors = np.empty((n, n))
    if not blas.tridiagonal_vectors(&values[0], &work[0], as_matrix(vectors)):
        raise np.linalg.LinAlgError("An eigenvalue has not converged.")
    return values.base, vectors


cdef class Secular(Job):
    """The eigenvalues of diag(poles) + rho z z', for 3 or more rising poles and a unit z.

    Each is ``nearest + offsets``, a pole and the way from it, so that all its gaps are accurate.
    """

    cdef readonly cnp.ndarray nearest, offsets
    cdef const double[::1] poles, z
    cdef double rho

    def __init__(self, poles, z, double rho):
        self.poles, self.z, self.rho = poles, z, rho
        if not len(poles) == len(z) > 2:
            raise TypeError("The secular equation needs 3 or more poles, and a weight for each.")
        self.nearest, self.offsets = np.empty(len(z)), np.empty(len(z))
        self.lay_out(len(z), 1, 1, 1, BY_ROWS, False)
        self.seconds = STEPS_PER_POLE * rates.LOOP_STEP * len(z) * len(z)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef double* gaps = <double*>scratch(worker, 8 * self.n_rows)
        cdef Py_ssize_t i = tile.row
        if gaps == NULL:
            return True
        if not blas.secular_root(&self.poles[0], &self.z[0], self.n_rows, self.rho, i, gaps):
            with gil:
                return fail(worker, np.linalg.LinAlgError("An eigenvalue has not converged."))
        cdef Py_ssize_t pole = i + (i + 1 < self.n_rows and fabs(gaps[i + 1]) < fabs(gaps[i]))
        (<double*>cnp.PyArray_DATA(self.nearest))[i] = self.poles[pole]
        (<double*>cnp.PyArray_DATA(self.offsets))[i] = -gaps[pole]
        return False
