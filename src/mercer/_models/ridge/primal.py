"""Ridge regression on explicit features F, whose weights w solve (F'WF + alpha I) w = F'W y."""

import abc
import functools
import math

import numpy as np

from mercer._formula.features import Features
from mercer._linalg.solver import norms, unreported
from mercer._matrix.distances import beyond_features
from mercer._matrix.expansion import Expansion
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Gram
from mercer._models.ridge import accuracy
from mercer._models.ridge.accuracy import Verdict
from mercer._models.ridge.problem import Formulation, Problem, Solution, Stage, Targets
from mercer._runtime.execution import Report
from mercer._runtime.memory import memory_budget
from mercer._types import EPSILON, Array

_BATCH_ENTRIES = 2**22
_BATCH_ENTRY_BYTES = 128  # the arrays that a solution holds at once, with room to spare
# Residuals below this share of the targets are too rounded to be divided by alpha.
_TINY_RESIDUAL = 1e-8
_ROUNDED_WEIGHTS = 1e-11  # coefficients that give each weight this closely need no repair


class OnFeatures(Formulation):
    """An intercept is removed by centering F and y. Its offset is f at a central sample."""

    @property
    def anchor(self) -> int:
        return int(self.problem.origin[0])

    def expansion(self, coef: Array, offset: Array, weights: Array | None) -> Expansion:
        whole = self.problem.whole
        anchor = self.problem.position(self.anchor) if self.problem.intercept else None
        return Expansion(whole.kernel, whole.y, coef, offset, anchor, weights)


class Primal(OnFeatures):
    """The forms on features in float64."""

    def __init__(self, problem: Problem, features: FeatureMatrix) -> None:
        super().__init__(problem)
        # A power of two keeps the sums in range, and rounds nothing.
        self.unit = math.ldexp(0.5, math.frexp(problem.weights.max())[1])
        self.row_weights, self.raw = problem.weights / self.unit, features.kept()

    @functools.cached_property
    def features(self) -> FeatureMatrix:
        return self.raw.centered(self.row_weights) if self.problem.intercept else self.raw

    @abc.abstractmethod
    def at(self, alpha: float, n_targets: int, earlier: Stage | None = None) -> "PrimalStage": ...


class FeatureStage(Stage):
    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @np.errstate(over="ignore", invalid="ignore")  # the caller refuses a result that overflows
    def variances(self, queries: Gram) -> Array:
        problem = self._problem
        queries = Gram(queries.kernel, queries.x, problem.gram.y)
        features = queries.features(problem.origin if problem.intercept else None)
        assert features is not None
        return np.asarray(self.feature_variances(features) + beyond_features(queries))

    @abc.abstractmethod
    def feature_variances(self, features: Features) -> Array:
        """As `variances`, for samples that are no more than these features."""


class PrimalStage(FeatureStage):
    """`alpha` is in the units of the formulation's weights."""

    def __init__(self, primal: Primal, alpha: float, n_targets: int) -> None:
        super().__init__(primal.problem)
        self._primal, self.alpha, self._n_targets = primal, alpha / primal.unit, n_targets

    @abc.abstractmethod
    def _inverse(self, gradients: Array) -> Array:
        """(F'WF + alpha I)^-1 gradients, to a few digits at least."""

    @abc.abstractmethod
    def feature_weights(self, targets: Targets, report: Report) -> tuple[Array, Verdict]:
        """The solution, and what the test says of it."""

    @abc.abstractmethod
    def _centered_variances(self, rows: Array) -> Array:
        """The number alpha phi' (F'WF + alpha I)^-1 phi, for each of the rows less the mean."""

    @abc.abstractmethod
    def _at_anchor(self, targets: Targets, fitted: Array) -> Array:
        """The fit there, given how far the fit at each row lies above it."""

    @property
    @abc.abstractmethod
    def _solver(self) -> tuple[str, int]:
        """Its name, and the steps that it has taken."""

    @property
    def batch(self) -> int:
        length = max(self._primal.raw.shape)
        wanted = min(self._n_targets * length, _BATCH_ENTRIES) * _BATCH_ENTRY_BYTES
        return max(1, int(memory_budget(wanted) / _BATCH_ENTRY_BYTES / length))

    def solve(self, targets: Targets, report: Report = unreported) -> Solution:
        primal = self._primal
        weights, verdict = self.feature_weights(targets, report)
        residuals, offset = self.residuals(targets, weights)
        is_tiny = (norms(residuals) <= _TINY_RESIDUAL * norms(targets.values)) | (not self.alpha)
        # The optimum has alpha a = W r, which magnifies the rounding of r. It also has F'a = w,
        # which restores the part of a that predictions see, and is all there is to a tiny r.
        coef = np.divide(residuals, self.alpha, out=np.zeros_like(residuals), where=~is_tiny)
        coef *= primal.row_weights[:, None]
        missed = weights - primal.features.transposed_product(coef)
        if not (np.abs(missed) <= _ROUNDED_WEIGHTS * np.abs(weights)).all():
            coef += primal.row_weights[:, None] * (primal.features @ self._inverse(missed))
        return Solution(coef, offset, weights, *self._solver, verdict.residual, verdict.error)

    def residuals(self, targets: Targets, weights: Array) -> tuple[Array, Array]:
        """With the offset. They come from the same arithmetic as `predict`."""
        primal = self._primal
        fitted, offset = primal.raw @ weights, np.zeros(weights.shape[1])
        if primal.problem.intercept:
            fitted -= fitted[primal.anchor]
            offset = self._at_anchor(targets, fitted)
            fitted += offset
        return np.subtract(targets.values, fitted, out=fitted), offset

    def _judge(
        self, targets: Targets, weights: Array, correction: Array, doubt: Array | float
    ) -> Verdict:
        """`correction` is what the true residuals call for, and `doubt` how far off that may be."""
        extents = self._primal.raw.extents[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            rounding = doubt + EPSILON * norms(extents * weights)
            return accuracy.judge(norms(extents * correction), rounding, targets.spread)

    def feature_variances(self, features: Features) -> Array:
        primal, step = self._primal, self.batch
        variances = np.empty(features.count)
        for band in (slice(first, first + step) for first in range(0, features.count, step)):
            variances[band] = self._centered_variances(features.dense_rows(band))
        variances += primal.problem.intercept * self.alpha / primal.row_weights.sum()
        return variances
