"""A^-1 B and the diagonal of A^-1, for A = K + alpha I and many alphas, from one decomposition.

K is reduced to Q T Q' with T block tridiagonal. Unlike an eigendecomposition, that is all matrix
products, and each alpha then needs only a banded Cholesky factor of T + alpha I.
"""

import contextlib
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from mercer._linalg.dense.reductions import BAND, rotated, to_band
from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._matrix.arrays import matmul
from mercer._runtime import rates
from mercer._runtime.execution import Report, for_each, part_of, progress, serial_blas
from mercer._runtime.memory import require_memory
from mercer._types import Array

_EIGENPAIR_ROWS = 250  # up to here, one LAPACK call beats the many small ones
_WAY_OUT = "k-fold cross-validation, as with cv=5, needs far less."


def shifts_seconds(size: int) -> float:
    return 2 * size**3 * rates.MULTIPLY


def solve_shifts(entries: Callable[[], Array], right: Array, alphas: Array) -> tuple[Array, Array]:
    """Both have an axis for the alphas first. ``entries()`` gives K, as a new array."""
    size = len(right)
    require_memory(16.0 * size * size, f"Leave-one-out on {size} rows", _WAY_OUT)
    with serial_blas, progress("Leave-one-out", shifts_seconds(size)) as report:
        if size > _EIGENPAIR_ROWS:
            with contextlib.suppress(np.linalg.LinAlgError):
                return _by_bands(entries(), right, alphas, report)
        return _by_eigenpairs(entries(), right, alphas)


def _by_bands(array: Array, right: Array, alphas: Array, report: Report) -> tuple[Array, Array]:
    """A^-1 right and diag(A^-1) for each alpha, if every A is positive definite."""
    size = len(array)
    diagonal_blocks, lower_blocks = to_band(array, part_of(report, 0, 0.5))
    basis = rotated(array, BAND, None, part_of(report, 0.5, 0.3))
    solutions = np.zeros((len(alphas), *right.shape))
    diagonals = np.zeros((len(alphas), size, 1))

    def invert(a: int) -> None:
        # With T + alpha I = L L', the rows Z = L^-1 Q' come a block at a time, and A^-1 = Z'Z.
        rows, inverse = np.empty((0, size)), np.empty((0, 0))
        for j, block in enumerate(diagonal_blocks):
            coupling = lower_blocks[j] @ inverse.T
            pivot = block + alphas[a] * np.eye(len(block)) - coupling @ coupling.T
            inverse = lapack.dtrtri(np.linalg.cholesky(pivot), lower=True)[0]
            rows = inverse @ (basis[j * BAND : (j + 1) * BAND] - coupling @ rows)
            solutions[a] += rows.T @ (rows @ right)
            diagonals[a, :, 0] += np.einsum("ij,ij->j", rows, rows)

    for_each(invert, len(alphas), len(alphas) * 2 * size**2 * BAND * rates.MULTIPLY)
    return solutions, diagonals


def _by_eigenpairs(array: Array, right: Array, alphas: Array) -> tuple[Array, Array]:
    require_memory(
        (BYTES_PER_ENTRY - 8) * array.size,
        f"Leave-one-out by the eigenpairs of {len(array)} rows",
        _WAY_OUT,
    )
    values, vectors = eigenpairs(array)
    inverses = 1 / (values[:, None] + alphas)
    projected = matmul(vectors.T, right)
    solutions = [matmul(vectors, inverse[:, None] * projected) for inverse in inverses.T]
    return np.array(solutions), matmul(vectors**2, inverses).T[..., None]
