"""The dual equations (K + alpha / weights) a + b = y, with sum a = 0 if there is an intercept."""

import functools
import math

import numpy as np

from mercer._linalg.costs import Costs
from mercer._linalg.dense.solvers import EliminationSolver
from mercer._linalg.plan import likely_seconds
from mercer._linalg.solver import Iterate, Solver, Tolerance, norms, relative_tolerance, unreported
from mercer._linalg.system import ALL_METHODS, DEFINITE_METHODS, System, rough_diagonal
from mercer._matrix.centering import Center
from mercer._matrix.distances import non_negative
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Form, Gram
from mercer._matrix.offset import Offset
from mercer._models.ridge import accuracy
from mercer._models.ridge.accuracy import InaccurateError, Verdict
from mercer._models.ridge.problem import Formulation, Problem, Solution, Stage, Targets
from mercer._runtime.execution import Report
from mercer._types import EPSILON, Array

# Iteration aims below the test's bar, which leaves room for the drift of its recurrences.
ITERATION_TOLERANCE = 0.4 * accuracy.TYPICAL_TOLERANCE
_LEAST_ITERATION_SPREAD = 1e-7  # of the largest target, so that the aim stays above rounding
_ENERGY_MARGIN = 3  # by which that error stays below its bound, in observed runs
_MAX_CORRECTIONS = 4
_FEWEST_CENTRAL, _MOST_CENTRAL = 16, 256  # samples whose mean is the centre
_CENTERING_SHARE = 1 / 8  # of a product
_WORTH_MEASURING = 1e-4  # a bound on the rounding seldom exceeds it a thousandfold
_BORDER_TOLERANCE = 1e-11
_CANCELLED = 1e-7  # a variance below this share of its prior has too few digits left
_SAFE_ALPHA = 1000  # times the eigenvalues' rounding: below it, alpha may be what was lost
# A solution by factors whose rounding exceeds this gives way to least squares.
_NOISY = 0.1
_SLIGHTLY_NOISY = 1e-4  # noise in the targets would leave a greater error


class Dual(Formulation):
    """A `tentative` one raises unless its fit is exact. Otherwise it gives the best that K allows.

    Any centre in feature space makes a conditionally positive matrix positive, and the intercept
    absorbs the choice. So the centre is the mean of a few samples, which saves a pass over K.
    """

    def __init__(
        self,
        problem: Problem,
        solver: str = "auto",
        tentative: bool = False,
        is_reused: bool = False,
    ) -> None:
        super().__init__(problem)
        self.solver, self.tentative, self._is_reused = solver, tentative, is_reused
        self.form = Form.FOR_CENTERING if problem.intercept else Form.PLAIN
        self.matrix, self.offsets = problem.gram.operator(self.form), np.zeros(problem.size)
        if problem.intercept:
            cost = self.matrix.cost
            count = min(
                max(_CENTERING_SHARE * cost.product() / cost.row, _FEWEST_CENTRAL), _MOST_CENTRAL
            )
            self._central = problem.gram.typical_samples(problem.weights, int(count))
            self._center = Center(problem.gram, self._central)
            offsets = self._center.offsets(problem.gram.y)
            # Centering leaves an eigenvalue of 0. A constant lifts it, and changes no solution.
            self._lift = float(np.abs(offsets[self._central]).mean()) / len(self._central)
            self.offsets = offsets - self._lift
            self.matrix = Offset(self.matrix, self.offsets)

    def at(self, alpha: float, n_targets: int, earlier: Stage | None = None) -> Stage:
        weights, n_columns = self.problem.weights, n_targets + self.problem.intercept
        if isinstance(earlier, _DualStage):
            return _DualStage(self, alpha, earlier.system.with_shift(alpha / weights, n_columns))
        system = System(
            self.matrix,
            alpha / weights,
            n_columns,
            self.solver,
            weights=weights,
            is_reused=self._is_reused,
            methods=DEFINITE_METHODS if self.tentative else ALL_METHODS,
        )
        return _DualStage(self, alpha, system)

    def expansion(self, coef: Array, offset: Array, weights: Array | None) -> Expansion:
        whole = self.problem.whole
        if not self.problem.intercept:
            return Expansion(whole.kernel, whole.y, coef)
        return Expansion.centered(whole, coef, offset, self.problem.position(self._central[0]))

    def seconds(self, n_targets: int) -> float:
        return likely_seconds(Costs(self.matrix.cost, self.problem.size, n_targets, math.inf))

    @functools.cached_property
    def entry_scales(self) -> Array:
        """Numbers s such that each entry is rounded as a number of about the size s_i s_j."""
        if self.problem.gram.kernel.unit_diagonal:
            return np.ones(self.problem.size)
        return np.asarray(np.sqrt(np.abs(rough_diagonal(self.matrix)) + 2 * np.abs(self.offsets)))

    @functools.cached_property
    def typical_scale(self) -> float:
        if self.problem.gram.kernel.unit_diagonal:
            return 1
        return float(accuracy.typical_sizes(self.entry_scales[:, None])[0])

    @functools.cached_property
    def error_per_energy(self) -> float:
        """How far an error of A-norm 1, spread over all n directions, moves a new prediction."""
        return float(np.median(self.entry_scales)) / math.sqrt(self.problem.size) / _ENERGY_MARGIN

    def query_columns(self, queries: Gram) -> tuple[Array, Array]:
        """The matrix's column for each query, and the query's entry with itself."""
        cross = Gram(queries.kernel, queries.x, self.problem.gram.y).tiles(self.form)
        own = Gram(queries.kernel, queries.x).tiles(self.form)
        if not self.problem.intercept:
            return cross.toarray().T, own.diagonal()
        left = self._center.offsets(queries.x) - self._lift
        return Offset(cross, left, self.offsets).toarray().T, own.diagonal() - 2 * left


class _DualStage(Stage):
    def __init__(self, dual: Dual, alpha: float, system: System) -> None:
        self._dual, self._alpha, self.system = dual, alpha, system
        self._intercept = dual.problem.intercept

    @property
    def batch(self) -> int:
        return max(self.system.batch - self._intercept, 1)

    @property
    def nbytes(self) -> float:
        return self.system.nbytes

    def solve(self, targets: Targets, report: Report = unreported) -> Solution:
        noisy: list[Solution] = []

        def attempt(solver: Solver) -> Solution:
            solution = self._solution(solver, targets, report)
            is_usable = solution.error <= self._noisy_from and not self._may_be_luck(solution)
            if solver.resolution or self._dual.tentative or is_usable:
                return solution
            noisy.append(solution)
            raise InaccurateError("Rounding has turned the solution into noise.")

        try:
            solution = self.system.apply(attempt, report)
        except MemoryError:
            if not (noisy and self._may_be_luck(noisy[-1])):
                raise
            return noisy[-1]
        if self._dual.tentative and solution.error > accuracy.TYPICAL_TOLERANCE:
            raise InaccurateError("The rounding of K spoils the fit.")
        if noisy and self._alpha:
            solution = self._more_credible(
                solution, min(noisy, key=lambda each: each.error), targets
            )
        if solution.error > accuracy.NOISE:
            raise accuracy.lost_in_rounding(self._alpha)
        return solution

    def _more_credible(self, truncated: Solution, noisy: Solution, targets: Targets) -> Solution:
        """Least squares has no noise, but may have dropped an eigenvalue that was real."""
        if not noisy.error <= accuracy.NOISE:
            return truncated
        if noisy.error <= _NOISY:
            return min(truncated, noisy, key=lambda each: max(each.error, each.residual))
        gaps = self._dual.matrix.multiply(truncated.coef - noisy.coef)
        gaps -= self._dual.problem.intercept * gaps.mean(axis=0)
        gap = float((accuracy.typical_sizes(gaps) / targets.spread).max())
        if gap > 2 * noisy.error:
            return noisy
        truncated.error = min(truncated.error, gap + noisy.error, accuracy.NOISE)
        return truncated

    def _may_be_luck(self, solution: Solution) -> bool:
        """Elimination magnifies whichever eigenvalue rounding happens to put nearest to 0.

        On targets without noise, least squares then does better.
        """
        is_slightly_off = accuracy.TYPICAL_TOLERANCE < solution.error < _SLIGHTLY_NOISY
        is_eliminated = solution.solver == EliminationSolver.name
        return (
            is_slightly_off and is_eliminated and self._dual.problem.gram.definiteness == "positive"
        )

    @property
    def _noisy_from(self) -> float:
        """The error from which least squares takes over. With no alpha, that is what is meant."""
        return _NOISY if self._alpha else accuracy.TYPICAL_TOLERANCE

    def _solution(self, solver: Solver, targets: Targets, report: Report) -> Solution:
        coef, constants, residuals, verdict = self._refined(solver, targets, report)
        error = verdict.error
        if self._dual.tentative:
            error = verdict.residual + verdict.rounding * self._extrapolation(solver)
            if error > accuracy.TYPICAL_TOLERANCE and verdict.error < _WORTH_MEASURING:
                coef, constants, residuals, verdict = self._by_features(solver, targets, coef)
                error = verdict.error
        elif solver.resolution and not 0 < self._alpha < _SAFE_ALPHA * solver.resolution:
            # Least squares leaves a residual. That is an error only if rounding has hidden alpha,
            # when the exact model might have fitted any of it.
            error = verdict.rounding
        sizes = np.maximum(norms(targets.values), EPSILON**2)
        offset, residual = (
            constants - self._dual.offsets @ coef,
            float((norms(residuals) / sizes).max()),
        )
        return Solution(coef, offset, None, solver.name, solver.n_steps, residual, error)

    def _refined(
        self, solver: Solver, targets: Targets, report: Report
    ) -> tuple[Array, Array, Array, Verdict]:
        """The coefficients, constants and true residuals, corrected for as long as that helps."""
        values, count = targets.values, len(targets.columns)
        right, spread = values, targets.spread
        if self._intercept:
            right, spread = np.column_stack([values, np.ones(len(values))]), np.append(spread, 1)
        first = solver.solve(right, tolerance=self._tolerance(spread), report=report)
        coef, border, constants = first[:, :count], first[:, count:], np.zeros(count)
        best = None
        for _ in range(1 + _MAX_CORRECTIONS):
            if self._intercept:
                change = coef.sum(axis=0) / border.sum()
                coef, constants = coef - border * change, constants + change
            residuals = values - solver.multiply(coef)
            residuals -= constants
            verdict = self._judge(coef, residuals, targets.spread)
            has_stalled = best is not None and not verdict.error < best[-1].error / 2
            if best is None or verdict.error < best[-1].error:
                best = coef, constants, residuals, verdict
            if verdict.is_final or has_stalled:
                break
            coef = coef + solver.solve(residuals, tolerance=self._tolerance(targets.spread))
        assert best is not None
        return best

    def _by_features(
        self, solver: Solver, targets: Targets, coef: Array
    ) -> tuple[Array, Array, Array, Verdict]:
        """As `_refined`, but on residuals from the features, which are free of K's rounding.

        That removes the error which new points magnify. What the entries then leave in the
        residuals is the rounding of a prediction, as measured and no longer as bounded.
        """
        features, intercept = self._dual.problem.features, self._intercept
        assert features is not None
        ones, spread = (
            np.ones((len(coef), int(intercept))),
            np.append(targets.spread, [1] * intercept),
        )
        for remaining in reversed(range(_MAX_CORRECTIONS)):
            true = targets.values - features.kernel_product(features, coef)
            true -= solver.shift[:, None] * coef
            true -= intercept * true.mean(axis=0)
            moves = self._dual.error_per_energy * solver.energies(true)
            if not remaining or (moves <= ITERATION_TOLERANCE * targets.spread).all():
                break
            change = solver.solve(np.hstack([true, ones]), tolerance=self._tolerance(spread))
            coef = coef + change[:, : coef.shape[1]]
            if intercept:
                coef -= change[:, -1:] * coef.sum(axis=0) / change[:, -1].sum()
        residuals = targets.values - solver.multiply(coef)
        residuals -= (constants := intercept * residuals.mean(axis=0))
        return (
            coef,
            constants,
            residuals,
            accuracy.judge(moves, accuracy.typical_sizes(residuals), targets.spread),
        )

    @np.errstate(over="ignore", invalid="ignore")
    def _judge(self, coef: Array, residuals: Array, spread: Array) -> Verdict:
        dual = self._dual
        # A prediction adds up the independent roundings of its n terms.
        rounding = EPSILON / 2 * dual.typical_scale * norms(dual.entry_scales[:, None] * coef)
        return accuracy.judge(accuracy.typical_sizes(residuals), rounding, spread)

    def _extrapolation(self, solver: Solver) -> float:
        """How much further an error in the equations may move a prediction at a new point.

        An error of A-norm e can move it by e sqrt(k(x, x)).
        """
        scales = self._dual.entry_scales[:, None]
        probe = scales * accuracy.normal_numbers(len(scales))
        return max(1, float(solver.energies(probe)[0]) / math.sqrt(len(scales)))

    def _tolerance(self, spread: Array) -> Tolerance:
        def excess(iterate: Iterate) -> float:
            allowed = ITERATION_TOLERANCE * np.maximum(spread, _LEAST_ITERATION_SPREAD)
            at_new_points = self._dual.error_per_energy * iterate.energies
            return float(
                (
                    np.maximum(accuracy.typical_sizes(iterate.residuals), at_new_points) / allowed
                ).max()
            )

        return excess

    @functools.cached_property
    def _border(self) -> Array:
        """A^-1 1."""
        ones = np.ones((self._dual.problem.size, 1))
        tolerance = relative_tolerance(ones, _BORDER_TOLERANCE)
        return self.system.apply(lambda solver: solver.solve(ones, tolerance=tolerance))[:, 0]

    def variances(self, queries: Gram) -> Array:
        columns, prior = self._dual.query_columns(queries)
        if self._intercept:
            prior += (1 - self._border @ columns) ** 2 / self._border.sum()
        explained = self.system.apply(lambda solver: solver.quadratic(columns, prior))
        if self._dual.tentative and (prior - explained < _CANCELLED * np.abs(prior)).any():
            raise InaccurateError("The rounding of K spoils the variances.")
        return non_negative(prior - explained, queries, self._dual.form, np.abs(prior).max())
