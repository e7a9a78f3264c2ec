"""Eigenpairs of a stored symmetric matrix.

One LAPACK call would ignore Ctrl-C for minutes. So a large matrix is reduced to three
diagonals, solved there and rotated back, all in short steps.
"""

import contextlib

import numpy as np
from scipy import linalg

from mercer._linalg.dense.reductions import rotated, to_tridiagonal
from mercer._linalg.dense.tridiagonal import tridiagonal_eigenpairs
from mercer._runtime import rates
from mercer._runtime.execution import part_of, progress, serial_blas
from mercer._types import Array

BYTES_PER_ENTRY = 32  # the matrix included
_LAPACK_ROWS = 1100  # up to here, one call ends well within the time that Ctrl-C may wait
_THREADED_ROWS = 400  # up to here, LAPACK gains nothing from threads
_SUBSET_SHARE = 0.25  # of the eigenpairs; for more, finding all of them is faster
_TIE = 1e-6  # entries of a vector whose sizes differ by less than this share


def eigenpairs(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """The `count` greatest eigenvalues, falling, and their vectors. It overwrites the matrix."""
    size = len(matrix)
    count = size if count is None else count
    if size <= _LAPACK_ROWS:
        with serial_blas.lifted() if size > _THREADED_ROWS else serial_blas:
            return _by_lapack(matrix, count)
    with serial_blas, progress("Eigenpairs", 3 * size**3 * rates.MULTIPLY) as report:
        share = size / (size + count)
        diagonals = to_tridiagonal(matrix, part_of(report, 0, share))
        values, rows = tridiagonal_eigenpairs(*diagonals, count)
        return values, rotated(matrix, 1, rows, part_of(report, (1 + share) / 2, (1 - share) / 2)).T


def least_eigenvalue(matrix: Array) -> float:
    """It overwrites the matrix."""
    with serial_blas, progress("Eigenvalues", len(matrix) ** 3 * rates.MULTIPLY) as report:
        if len(matrix) <= _LAPACK_ROWS:
            return -float(eigenpairs(-matrix, 1)[0][0])
        diagonal, off_diagonal = to_tridiagonal(matrix, report)
    # Bisection squares the entries, which could overflow.
    scale = max(np.abs(diagonal).max(), np.abs(off_diagonal).max()) or 1
    values = linalg.eigvalsh_tridiagonal(diagonal / scale, off_diagonal[:-1] / scale, "i", (0, 0))
    return float(values[0] * scale)


def stable_signs(vectors: Array) -> Array:
    """The sign of each vector's largest entry. Of entries that tie but for rounding, the first."""
    sizes = np.abs(vectors)
    leading = (sizes >= (1 - _TIE) * sizes.max(axis=0)).argmax(axis=0)
    return np.asarray(np.sign(vectors[leading, np.arange(vectors.shape[1])]))


def _by_lapack(matrix: Array, count: int) -> tuple[Array, Array]:
    size, values = len(matrix), np.empty(0)
    if count < _SUBSET_SHARE * size:
        subset = size - count, size - 1
        with contextlib.suppress(linalg.LinAlgError):
            values, vectors = linalg.eigh(matrix.T, subset_by_index=subset, check_finite=False)
    # When eigenvalues cluster, the subset driver can fail (MKL) or return too few (OpenBLAS).
    if len(values) < count or not count:
        values, vectors = linalg.eigh(matrix.T, driver="evd", check_finite=False)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])
