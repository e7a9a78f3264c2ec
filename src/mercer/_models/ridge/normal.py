"""The primal form by its normal equations: quick, and exact unless features nearly coincide."""

import functools
import math

import numpy as np

from mercer._linalg.costs import Costs
from mercer._linalg.plan import likely_seconds
from mercer._linalg.solver import Solver, norms, relative_tolerance, unreported
from mercer._linalg.system import DEFINITE_METHODS, System
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.normal import Normal
from mercer._matrix.scaled import scaled
from mercer._models.ridge import accuracy
from mercer._models.ridge.accuracy import InaccurateError, Verdict, normal_numbers
from mercer._models.ridge.primal import Primal, PrimalStage
from mercer._models.ridge.problem import Problem, Stage, Targets
from mercer._runtime.execution import Report
from mercer._types import EPSILON, Array

_ALWAYS_FACTORED = 100  # features
_MAX_CORRECTIONS = 4
_FIRST_TOLERANCE = 1e-10
# Divided by the root of the number of features, so that every direction of a probe is seen.
_CORRECTION_TOLERANCE = 0.03


class NormalEquations(Primal):
    """Its fits are always tentative. No iteration goes on for more than `rival_seconds`."""

    def __init__(
        self,
        problem: Problem,
        features: FeatureMatrix,
        solver: str = "auto",
        rival_seconds: float = math.inf,
        is_reused: bool = False,
    ) -> None:
        super().__init__(problem, features)
        self._solver, self._rival_seconds, self._is_reused = solver, rival_seconds, is_reused
        self._matrix = Normal(problem.gram.kernel, self.features, self.row_weights)

    @functools.cached_property
    def column_norms(self) -> Array:
        """Weighted, and before centering: the sizes to which the gradient is rounded."""
        return np.asarray(np.sqrt(self.raw.column_squares(self.row_weights)))

    def at(self, alpha: float, n_targets: int, earlier: Stage | None = None) -> PrimalStage:
        scales = np.ones(self._matrix.shape[0])
        if is_scaled := self._solver == "cg" or len(scales) > _ALWAYS_FACTORED:
            # Columns of equal size make iteration blind to the features' units, as Cholesky is.
            sizes = np.hypot(self.column_norms, math.sqrt(alpha / self.unit))
            np.divide(1, sizes, out=scales, where=sizes > 0)
        system = System(
            scaled(self._matrix, scales),
            alpha / self.unit * scales * scales,
            n_targets + 1,
            self._solver if is_scaled else "cholesky",
            is_reused=self._is_reused,
            methods=DEFINITE_METHODS,
            rival_seconds=self._rival_seconds,
        )
        return _NormalStage(self, alpha, system, scales[:, None])

    def seconds(self, n_targets: int) -> float:
        return likely_seconds(Costs(self._matrix.cost, self._matrix.shape[0], n_targets, math.inf))


class _NormalStage(PrimalStage):
    def __init__(
        self, primal: NormalEquations, alpha: float, system: System, scales: Array
    ) -> None:
        super().__init__(primal, alpha, system.costs.n_targets)
        self._system, self._scales, self._column_norms = (
            system,
            scales,
            primal.column_norms[:, None],
        )

    @property
    def batch(self) -> int:
        return min(super().batch, self._system.batch)

    @property
    def nbytes(self) -> float:
        return self._system.nbytes

    @property
    def _solver(self) -> tuple[str, int]:
        return self._system.apply(lambda solver: (solver.name, solver.n_steps))

    def _inverse(
        self, gradients: Array, tolerance: float = 0, report: Report | None = None
    ) -> Array:
        right = self._scales * gradients
        allowed = relative_tolerance(
            right, tolerance or _CORRECTION_TOLERANCE / math.sqrt(len(right))
        )

        def solve(solver: Solver) -> Array:
            return solver.solve(right, tolerance=allowed, report=report or unreported)

        return np.asarray(self._scales * self._system.apply(solve, report or unreported))

    def feature_weights(self, targets: Targets, report: Report) -> tuple[Array, Verdict]:
        primal = self._primal
        right = primal.features.transposed_product(primal.row_weights[:, None] * targets.values)
        weights = self._inverse(right, _FIRST_TOLERANCE, report)
        sizes = np.sqrt(primal.row_weights @ targets.values**2)
        for _ in range(_MAX_CORRECTIONS):
            residuals = targets.values - primal.features @ weights
            residuals *= primal.row_weights[:, None]
            gradients = primal.features.transposed_product(residuals) - self.alpha * weights
            changes = self._inverse(np.hstack([gradients, self._probe]))
            doubt = EPSILON * sizes * norms(primal.raw.extents[:, None] * changes[:, -1:])
            verdict = self._judge(targets, weights, changes[:, :-1], doubt)
            weights += changes[:, :-1]
            if verdict.is_exact:
                return weights, verdict
            if verdict.is_final:
                break
        raise InaccurateError("The features are too nearly dependent for the normal equations.")

    @functools.cached_property
    def has_exact_variances(self) -> bool:
        """No correction improves those, so the matrix's own condition must be good enough."""
        condition = norms(self._column_norms * self._inverse(self._probe))[0]
        return bool(EPSILON * condition < accuracy.TYPICAL_TOLERANCE)

    @property
    def _probe(self) -> Array:
        """Stands for the rounding of a gradient, which no correction removes."""
        return self._column_norms * normal_numbers(len(self._column_norms))

    def _at_anchor(self, targets: Targets, fitted: Array) -> Array:
        weights = self._primal.row_weights
        return np.asarray(weights @ (targets.values - fitted) / weights.sum())

    def _centered_variances(self, rows: Array) -> Array:
        mean = self._primal.features.mean
        columns = self._scales * (rows if mean is None else rows - mean).T
        return self.alpha * self._system.apply(lambda solver: solver.quadratic(columns))
