"""Exact leave-one-out residuals of kernel ridge, for many alphas from one decomposition.

With A = K + alpha I, leaving out row i gives the residual (A^-1 y)_i / (A^-1)_ii. K is reduced to
Q T Q' with T block tridiagonal. Unlike an eigendecomposition, that is all matrix products, and
each alpha then needs only a banded Cholesky factor of T + alpha I.
"""

import numpy as np
from scipy.linalg import lapack

from mercer._engine.simd import loops
from mercer._linalg.dense.reductions import BAND, rotated, to_band
from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._matrix.arrays import MULTIPLY_SECONDS, matmul
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.execution import Report, for_each, part_of, progress, serial_blas
from mercer._runtime.memory import require_memory
from mercer._types import Array

_EIGENPAIR_ROWS = 250  # up to here, one LAPACK call beats the many small ones
_WORST_ROUNDING = 0.05  # on a bound, which the error stays far below
_WAY_OUT = "k-fold cross-validation, as with cv=5, needs far less."


@np.errstate(divide="ignore", invalid="ignore")
def leave_one_out(
    matrix: KernelMatrix, targets: Array, alphas: Array, weights: Array, intercept: bool
) -> Array:
    """Residuals of shape (alphas, rows, targets), for positive weights.

    They are infinite for an alpha that is lost in the rounding of K.
    """
    size = len(weights)
    require_memory(
        16.0 * size * size,
        f"Leave-one-out on {size} rows",
        _WAY_OUT,
    )
    roots = np.sqrt(weights)[:, None]
    if intercept:
        matrix = matrix.centered(weights / weights.sum())
        targets = targets - np.average(targets, axis=0, weights=weights)
    right = np.hstack([roots, roots * targets])

    array = matrix.weighted_array(weights)
    removed = 0 if matrix.offsets is None else np.abs(matrix.offsets[0] * weights).max()
    rounding = size * np.finfo(float).eps * (np.abs(loops.extent(array)).max() + removed)
    with serial_blas, progress("Leave-one-out", 2 * size**3 * MULTIPLY_SECONDS) as report:
        solved = None
        if size > _EIGENPAIR_ROWS:
            try:
                solved = _by_bands(array, right, alphas, report)
            except np.linalg.LinAlgError:
                array = matrix.weighted_array(weights)
        solutions, diagonals = solved or _by_eigenpairs(array, right, alphas)
    # The inverse's size says how much of that rounding reaches the result.
    is_lost = ~(rounding * np.abs(diagonals).max(axis=(1, 2)) < _WORST_ROUNDING)
    ones, solutions = solutions[..., :1], solutions[..., 1:]
    if intercept:
        # The inverse of A bordered by the intercept's row and column.
        total = roots.T @ ones
        solutions = solutions - ones * (roots.T @ solutions) / total
        diagonals = diagonals - ones**2 / total
    residuals: Array = solutions / diagonals / roots
    residuals[is_lost[:, None, None] | np.isnan(residuals)] = np.inf
    return residuals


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

    for_each(invert, len(alphas), len(alphas) * 2 * size**2 * BAND * MULTIPLY_SECONDS)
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
