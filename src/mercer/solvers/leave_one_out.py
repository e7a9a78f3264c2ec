"""Exact leave-one-out residuals of kernel ridge, for many alphas from one decomposition.

With A = K + alpha I, leaving out row i gives the residual (A^-1 y)_i / (A^-1)_ii. K is reduced to
Q T Q' with T block tridiagonal. Unlike an eigendecomposition, that is all matrix products, and
each alpha then needs only a banded Cholesky factor of T + alpha I.
"""

import numpy as np
from scipy.linalg import lapack

from mercer import _sweeps
from mercer._core.source import Stored
from mercer._execution import Report, for_each, progress, serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import require_memory
from mercer._types import Array
from mercer.solvers.dense import MULTIPLY_SECONDS, add_product, eigenpairs, matmul

_BAND = 48


def leave_one_out(
    matrix: KernelMatrix, targets: Array, alphas: Array, weights: Array, intercept: bool
) -> Array:
    """Residuals of shape (alphas, rows, targets). The weights are positive."""
    size = len(weights)
    require_memory(
        16.0 * size * size,
        f"Leave-one-out on {size} rows",
        "k-fold cross-validation, as with cv=5, needs far less.",
    )
    roots = np.sqrt(weights)[:, None]
    if intercept:
        matrix = matrix.centered(weights / weights.sum())
        targets = targets - np.average(targets, axis=0, weights=weights)
    right = np.hstack([roots, roots * targets])

    def scaled() -> Array:
        array = matrix.toarray()
        if (weights != 1).any():
            array *= roots
            array *= roots.T
        return array

    with serial_blas, progress("Leave-one-out", 2 * size**3 * MULTIPLY_SECONDS) as report:
        try:
            solutions, diagonals = _by_bands(scaled(), right, alphas, report)
        except np.linalg.LinAlgError:
            solutions, diagonals = _by_eigenpairs(scaled(), right, alphas)
    ones, solutions = solutions[..., :1], solutions[..., 1:]
    if intercept:
        # The inverse of A bordered by the intercept's row and column.
        total = roots.T @ ones
        solutions = solutions - ones * (roots.T @ solutions) / total
        diagonals = diagonals - ones**2 / total
    return np.asarray(solutions / diagonals / roots)


def _by_bands(array: Array, right: Array, alphas: Array, report: Report) -> tuple[Array, Array]:
    """A^-1 right and diag(A^-1) for each alpha, if every A is positive definite."""
    size = len(array)
    diagonal_blocks, lower_blocks, basis = _tridiagonalize(array, report)
    solutions = np.zeros((len(alphas), *right.shape))
    diagonals = np.zeros((len(alphas), size, 1))

    def invert(a: int) -> None:
        # With T + alpha I = L L', the rows Z = L^-1 Q' come a block at a time, and A^-1 = Z'Z.
        rows, inverse = np.empty((0, size)), np.empty((0, 0))
        for j, (block, lower) in enumerate(zip(diagonal_blocks, lower_blocks, strict=True)):
            coupling = lower @ inverse.T
            pivot = block + alphas[a] * np.eye(len(block)) - coupling @ coupling.T
            inverse = lapack.dtrtri(np.linalg.cholesky(pivot), lower=True)[0]
            rows = inverse @ (basis[j * _BAND : (j + 1) * _BAND] - coupling @ rows)
            solutions[a] += rows.T @ (rows @ right)
            diagonals[a, :, 0] += np.einsum("ij,ij->j", rows, rows)

    for_each(invert, len(alphas), len(alphas) * 2 * size**2 * _BAND * MULTIPLY_SECONDS)
    return solutions, diagonals


def _tridiagonalize(array: Array, report: Report) -> tuple[list[Array], list[Array], Array]:
    """T's diagonal blocks, the block left of each, and Q', which takes the place of `array`."""
    size = len(array)
    diagonal_blocks, lower_blocks, reflectors = [], [np.empty((min(_BAND, size), 0))], []
    for start in range(0, size, _BAND):
        stop = start + _BAND
        upper = np.triu(array[start:stop, start:stop])
        diagonal_blocks.append(upper + np.triu(upper, 1).T)
        if stop >= size:
            break
        # The reflector I - V T V' turns the panel under the block into a triangle.
        rank = min(_BAND, size - stop)
        panel, t, _ = lapack.dgeqrt(rank, array[start:stop, stop:].T)
        lower_blocks.append(np.triu(panel[:rank]))
        v = np.ascontiguousarray(np.tril(panel[:, :rank], -1))
        np.fill_diagonal(v, 1)
        rest, vt = array[stop:, stop:], v @ np.triu(t)
        w = _sweeps.product(Stored(rest, 8, True), vt)
        w -= v @ (vt.T @ w / 2)
        add_product(rest, -1, np.hstack([v, w]), np.hstack([w, v]).T, upper=True)
        reflectors.append((stop, v, vt))
        report((1 - (1 - stop / size) ** 3) / 2)

    array[...] = 0
    np.fill_diagonal(array, 1)
    for start, v, vt in reversed(reflectors):
        rest = array[start:, start:]
        add_product(rest, -1, matmul(rest, v), vt.T)
        report(0.5 + (1 - start / size) ** 3 / 3)
    return diagonal_blocks, lower_blocks, array


def _by_eigenpairs(array: Array, right: Array, alphas: Array) -> tuple[Array, Array]:
    values, vectors = eigenpairs(array)
    inverses = 1 / (values[:, None] + alphas)
    projected = matmul(vectors.T, right)
    solutions = [matmul(vectors, inverse[:, None] * projected) for inverse in inverses.T]
    return np.array(solutions), matmul(vectors**2, inverses).T[..., None]
