"""Kernel ridge regression on a lazy matrix: weights, an intercept, an alpha for each target."""

import dataclasses

import numpy as np

from mercer._linalg.system import System
from mercer._matrix.distances import non_negative
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.memory import memory_budget
from mercer._types import Array

_CENTERING_SECONDS = 0.05


@dataclasses.dataclass
class RidgeFit:
    """Predictions are ``predict(k(queries, X), coef, offset)``.

    `offset` is None without an intercept. It goes with the kernel's formula for centering, which
    stays accurate far from the origin; `intercept` is the same constant for the plain formula.
    """

    coef: Array
    offset: Array | None
    intercept: Array
    solver: str
    n_iter: int
    residual: float


def predict(matrix: KernelMatrix, coef: Array, offset: Array | None) -> Array:
    return matrix @ coef if offset is None else matrix.uncentered() @ coef + offset


def fit_ridge(
    matrix: KernelMatrix,
    targets: Array,
    alphas: Array | float,
    weights: Array | None = None,
    intercept: bool = False,
    solver: str = "auto",
) -> RidgeFit:
    """Minimise sum_i w_i (y_i - f(x_i) - b)^2 + alpha |f|^2 for each column of `targets`."""
    coef = np.zeros(targets.shape)
    kept, system_matrix, weights = _counted(matrix, weights)
    shares = weights / weights.sum()
    targets = np.asarray(targets[kept], dtype=float)
    means = _mean(targets, shares) if intercept else np.zeros(targets.shape[1])
    alphas = np.broadcast_to(alphas, means.shape)
    # Exact centering absorbs the intercept, but costs a pass over K. One more target costs less.
    is_dear = system_matrix.product_seconds > _CENTERING_SECONDS and not matrix.has_own_products
    borders = intercept and is_dear and bool(alphas.all())
    if intercept:
        system_matrix = (
            _about_a_subsample(system_matrix) if borders else system_matrix.centered(shares)
        )
    solutions = []
    for alpha in sorted(set(alphas)):
        columns = np.flatnonzero(alphas == alpha)
        right = targets[:, columns] - means[columns]
        system = System(system_matrix, alpha, weights, solver)
        solutions.append(system.solve(right, bordered=borders))
        coef[kept[:, None], columns] = solutions[-1].values
        means[columns] += solutions[-1].constants
    offset = None
    if system_matrix.offsets is not None:
        # The coefficients sum to 0 but for the solver's tolerance.
        coef[kept] -= np.outer(shares, coef.sum(axis=0))
        offset = means - system_matrix.offsets[1] @ coef[kept]
    worst = max(solutions, key=lambda solution: solution.residual)
    n_iter = max(solution.n_iter for solution in solutions)
    plain = plain_intercept(matrix, coef, offset)
    return RidgeFit(coef, offset, plain, worst.solver, n_iter, worst.residual)


def plain_intercept(matrix: KernelMatrix, coef: Array, offset: Array | None) -> Array:
    if offset is None:
        return np.zeros(coef.shape[1])
    first = matrix.block(np.arange(1), None)
    return np.asarray(np.asarray(predict(first, coef, offset) - first @ coef)[0])


class Posterior:
    """The variance of the Gaussian process whose mean is the ridge fit, with a flat intercept."""

    def __init__(
        self, matrix: KernelMatrix, alpha: float, weights: Array | None, intercept: bool
    ) -> None:
        self._kept, matrix, weights = _counted(matrix, weights)
        self._shares = weights / weights.sum()
        self._matrix = matrix.centered(self._shares) if intercept else matrix
        self._intercept_variance = alpha / weights.sum() if intercept else 0
        self._system = System(self._matrix, alpha, weights, reused=True)

    def variance(self, queries: KernelMatrix) -> Array:
        count, size = queries.shape[0], len(self._kept)
        batch = int(max(8, min(2048, memory_budget(128.0 * count * size) / 1000 / size * 4)))
        kept = None if size == queries.shape[1] else self._kept
        parts = np.array_split(np.arange(count), -(-count // batch)) if count > batch else [None]
        return np.concatenate([self._batch_variance(queries.block(p, kept)) for p in parts])

    def _batch_variance(self, cross: KernelMatrix) -> Array:
        own = dataclasses.replace(cross, y=cross.x)
        if self._matrix.offsets is not None:
            right = self._matrix.offsets[1]
            left = cross.uncentered() @ self._shares - self._shares @ right
            cross = dataclasses.replace(cross.uncentered(), offsets=(left, right))
            own = dataclasses.replace(own.uncentered(), offsets=(left, left))
        explained = self._system.quadratic(cross.transposed().toarray())
        prior = own.diagonal() + self._intercept_variance
        return non_negative(prior - explained, own, np.abs(prior).max())


def _counted(matrix: KernelMatrix, weights: Array | None) -> tuple[Array, KernelMatrix, Array]:
    """The rows whose weight is not 0, their matrix and their weights."""
    weights = np.ones(matrix.shape[0]) if weights is None else weights
    kept = np.flatnonzero(weights)
    return kept, matrix if len(kept) == len(weights) else matrix.block(kept, kept), weights[kept]


def _about_a_subsample(matrix: KernelMatrix) -> KernelMatrix:
    """Any centre makes a conditionally positive matrix positive."""
    plain = matrix.uncentered()
    rows = np.random.default_rng(0).permutation(len(matrix.x))[:256]
    means = plain.block(None, rows) @ np.full(len(rows), 1 / len(rows))
    return dataclasses.replace(plain, offsets=(means - means[rows].mean() / 2,) * 2)


def _mean(targets: Array, shares: Array) -> Array:
    # About the first row, so that constant targets leave exactly nothing to fit.
    return np.asarray(targets[0] + shares @ (targets - targets[0]))
