"""Ridge regression in as many digits as its equations need: slow, and exact for any features.

It is for terms that cancel, as a cubic's do at a far outlier or on timestamps. No float64 weights
can predict there, however they were found.
"""

import functools
import math

import numpy as np

from mercer._formula.features import Features
from mercer._linalg.dense.multiprecision import Cholesky, lower_gramian, product
from mercer._linalg.solver import unreported
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.multiprecision import NUMBER_BYTES, SPARE_DIGITS, bands, decimals, digits
from mercer._models.ridge.primal import FeatureStage, OnFeatures
from mercer._models.ridge.problem import Problem, Solution, Stage, Targets
from mercer._runtime import rates
from mercer._runtime.execution import Report
from mercer._types import EPSILON, Array

_TIMED_DIGITS = 100  # of the numbers for which the rate was measured
_ENTRY_MULTIPLICATIONS = 8  # making, centering and weighting a feature costs as many
_COPIES = 3  # of the features, while they are centred and weighted


class Multiprecision(OnFeatures):
    """Solves for the weights or for the coefficients, whichever are fewer."""

    def __init__(self, problem: Problem, features: FeatureMatrix, least_alpha: float) -> None:
        super().__init__(problem)
        self.features, self.is_primal = features.features, features.shape[1] <= problem.size
        extent = features.extents.max() or 1
        log_trace = sum(map(math.log10, [*features.shape, problem.weights.max(), extent, extent]))
        # The condition number takes its digits twice: in the factor, and where a leverage nears 1.
        self.digits = SPARE_DIGITS + 2 * math.ceil(max(log_trace - math.log10(least_alpha), 0))

    @functools.cached_property
    def row_weights(self) -> Array:
        return decimals(self.problem.weights[:, None])

    @functools.cached_property
    def roots(self) -> Array:
        return np.asarray(np.sqrt(self.row_weights))

    def mean(self, values: Array) -> Array | int:
        """What an intercept takes off each column."""
        if not self.problem.intercept:
            return 0
        return np.asarray(product(self.row_weights.T, values) / self.row_weights.sum())

    @functools.cached_property
    def centered(self) -> tuple[Array, Array | int]:
        """The rows W^1/2 (F - mean), and the mean."""
        cuts = list(bands(self.problem.size, _ENTRY_MULTIPLICATIONS * self.features.width))
        rows = np.vstack([self.features.rows(band, decimals) for band in cuts])
        mean = self.mean(rows)
        return np.vstack([(rows[band] - mean) * self.roots[band] for band in cuts]), mean

    @functools.cached_property
    def products(self) -> Array:
        rows, _ = self.centered
        return lower_gramian(rows.T if self.is_primal else rows)

    def at(
        self, alpha: float, n_targets: int, earlier: Stage | None = None
    ) -> "MultiprecisionStage":
        return MultiprecisionStage(self, alpha, n_targets)

    def rescaled(self, weights: Array, scales: Array) -> Array:
        with digits(self.digits):
            return np.asarray(weights * decimals(scales))

    def seconds(self, n_targets: int) -> float:
        fewer, more = sorted([self.problem.size, self.features.width])
        count = fewer * more * (fewer / 2 + 3 * n_targets + _ENTRY_MULTIPLICATIONS) + fewer**3 / 6
        return count * rates.DECIMAL_MULTIPLY * max(self.digits / _TIMED_DIGITS, 1) ** 2

    def nbytes(self, n_targets: int) -> float:
        count = _COPIES * self.problem.size * (self.features.width + n_targets)
        return count * NUMBER_BYTES * max(self.digits / _TIMED_DIGITS, 1)


class MultiprecisionStage(FeatureStage):
    def __init__(self, form: Multiprecision, alpha: float, n_targets: int) -> None:
        super().__init__(form.problem)
        self._form, self._n_targets = form, n_targets
        with digits(form.digits):
            self._alpha = decimals([alpha])[0]
            self._factor = Cholesky(form.products, self._alpha)

    @property
    def batch(self) -> int:
        return self._n_targets

    @property
    def nbytes(self) -> float:
        return self._form.nbytes(1)

    def solve(self, targets: Targets, report: Report = unreported) -> Solution:
        form, offset = self._form, np.zeros(len(targets.columns))
        with digits(form.digits):
            weights, residuals = self._fit(targets)
            coef = (residuals * form.row_weights / self._alpha).astype(float)
            if form.problem.intercept:
                offset[:] = decimals(targets.values[form.anchor]) - residuals[form.anchor]
        return Solution(coef, offset, weights, "multiprecision", 0, EPSILON, EPSILON)

    def feature_variances(self, features: Features) -> Array:
        with digits(self._form.digits):
            return self._variances(features).astype(float)

    def leave_one_out(self, targets: Targets) -> Array:
        """Each residual over 1 - its row's leverage."""
        form = self._form
        with digits(form.digits):
            leverages = form.row_weights * self._variances(form.features)[:, None] / self._alpha
            return np.asarray(self._fit(targets)[1] / (1 - leverages), float)

    def _fit(self, targets: Targets) -> tuple[Array, Array]:
        """The weights and the residuals."""
        form, values = self._form, decimals(targets.values)
        right, (rows, _) = form.roots * (values - form.mean(values)), form.centered
        if form.is_primal:
            weights = self._factor.solve(product(rows.T, right))
        else:
            weights = product(rows.T, self._factor.solve(right))
        return weights, (right - product(rows, weights)) / form.roots

    def _variances(self, features: Features) -> Array:
        form, parts = self._form, []
        rows, mean = form.centered
        for band in bands(features.count, _ENTRY_MULTIPLICATIONS * features.width):
            columns = (features.rows(band, decimals) - mean).T
            if form.is_primal:
                parts.append(self._alpha * self._factor.quadratic(columns))
            else:
                explained = self._factor.quadratic(product(rows, columns))
                parts.append((columns * columns).sum(axis=0) - explained)
        of_intercept = form.problem.intercept * self._alpha / form.row_weights.sum()
        return np.asarray(np.concatenate(parts) + of_intercept)
