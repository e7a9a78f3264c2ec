"""The primal form by an orthogonal factorisation: slower, and exact whatever the features."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from mercer._linalg.dense.orthogonal import (
    RESIDUE,
    Reduction,
    reduce,
    reduction_bytes,
    reduction_seconds,
)
from mercer._matrix.arrays import gramian, matmul
from mercer._matrix.cholesky import Factor
from mercer._matrix.features import FeatureMatrix
from mercer._models.ridge.accuracy import TYPICAL_TOLERANCE, Verdict, normal_numbers
from mercer._models.ridge.primal import Primal, PrimalStage
from mercer._models.ridge.problem import Problem, Stage, Targets
from mercer._runtime.execution import Report
from mercer._runtime.memory import require_memory
from mercer._types import EPSILON, Array

_PROJECTIONS = 4  # each removes some 13 digits of what a huge feature has left


class Orthogonal(Primal):
    """Reduces the features and all the `targets`, which may be sparse, once for every alpha."""

    def __init__(self, problem: Problem, features: FeatureMatrix, targets: Any) -> None:
        super().__init__(problem, features)
        require_memory(
            reduction_bytes(*features.shape, targets.shape[1]),
            f"Factoring {features.shape[1]} features",
            "Standardise them, or raise alpha.",
        )
        if problem.intercept:
            # An outlier can round the means beyond use. One more target, which is 1 at the anchor,
            # tells how the anchor stands to them without any cancellation.
            indicator = np.zeros((problem.size, 1))
            indicator[self.anchor] = 1
            targets = (sparse.hstack if sparse.issparse(targets) else np.hstack)(
                [targets, indicator]
            )
        targets = targets.tocsr() if sparse.issparse(targets) else targets
        self.reduction: Reduction = reduce(self.raw, self.row_weights, targets, problem.intercept)
        self.products = gramian(self.reduction.rows.T)

    @functools.cached_property
    def unshifted(self) -> Factor:
        return Factor(self.products, 0.0)

    def feels_rounding(self, alpha: float) -> bool:
        """Whether the features' own rounding acts as one more row. Linear ones have none."""
        if self.raw.features.is_linear_in(self.problem.gram.y):
            return False
        rows, shift = self.reduction.rows, alpha / self.unit
        rounding = EPSILON * self.raw.extents[:, None] * normal_numbers(self.raw.shape[1])
        explained = matmul(rows.T, Factor(self.products, shift).solve(matmul(rows, rounding)))
        leverage = abs(float(rounding[:, 0] @ (rounding - explained)[:, 0])) / shift
        return leverage > TYPICAL_TOLERANCE**2  # its root says how far it moves a prediction

    def at(self, alpha: float, n_targets: int, earlier: Stage | None = None) -> "OrthogonalStage":
        return OrthogonalStage(self, alpha, n_targets)

    def seconds(self, n_targets: int) -> float:
        return reduction_seconds(*self.raw.shape, n_targets)


class OrthogonalStage(PrimalStage):
    """The dual equations of the reduced rows R."""

    def __init__(self, primal: Orthogonal, alpha: float, n_targets: int) -> None:
        super().__init__(primal, alpha, n_targets)
        self._orthogonal, self._rows = primal, primal.reduction.rows
        self._factor = Factor(primal.products, self.alpha)

    @property
    def nbytes(self) -> float:
        return self._factor.nbytes

    @property
    def _solver(self) -> tuple[str, int]:
        return "qr", 0

    @functools.cached_property
    def residual_coordinates(self) -> Array:
        """Z such that Z'Z = Y'W (Y - the fit to Y), for the targets Y. Nothing in it cancels."""
        reduction = self._orthogonal.reduction
        shrunk = np.sqrt(self.alpha) * self._factor.forward(reduction.targets)
        return np.vstack([shrunk, reduction.residuals])

    def _inverse(self, gradients: Array) -> Array:
        """Outside the span of the rows there is only rounding, which is dropped."""
        coordinates = self._orthogonal.unshifted.solve(matmul(self._rows, gradients))
        return matmul(self._rows.T, self._factor.solve(coordinates))

    def feature_weights(self, targets: Targets, report: Report) -> tuple[Array, Verdict]:
        reduced = self._orthogonal.reduction.targets[:, targets.columns]
        coef = self._factor.solve(reduced)
        weights = matmul(self._rows.T, coef)
        missed = reduced - matmul(self._rows, weights) - self.alpha * coef
        correction = matmul(self._rows.T, self._factor.solve(missed))
        return weights + correction, self._judge(targets, weights, correction, 0)

    def _at_anchor(self, targets: Targets, fitted: Array) -> Array:
        primal, coordinates = self._primal, self.residual_coordinates
        residual = (
            coordinates[:, -1] @ coordinates[:, targets.columns] / primal.row_weights[primal.anchor]
        )
        return np.asarray(targets.values[primal.anchor] - residual)

    def _centered_variances(self, rows: Array) -> Array:
        """As the least |phi - R'a|^2 + alpha |a|^2, in which nothing cancels."""
        primal = self._orthogonal
        rest, coef = np.array(rows.T, order="C"), np.zeros((len(self._rows), len(rows)))
        sizes, magnitudes = np.abs(rest), np.abs(self._rows).T
        if primal.problem.intercept:
            # The anchor less the mean is R' times its reduced indicator, over its weight.
            rest -= primal.raw.features.dense_rows(np.array([primal.anchor])).T
            coef += primal.reduction.targets[:, -1:] / primal.row_weights[primal.anchor]
        for _ in range(_PROJECTIONS):
            change = self._factor.solve(matmul(self._rows, rest) - self.alpha * coef)
            rest -= matmul(self._rows.T, change)
            coef += change
            sizes += matmul(magnitudes, np.abs(change))
        rest[np.abs(rest) <= RESIDUE * sizes] = 0  # all that is left of a huge feature
        return np.asarray((rest * rest).sum(axis=0) + self.alpha * (coef * coef).sum(axis=0))
