"""Solves (K + alpha / weights) X = B exactly, by whichever means a cost model favours.

Costs are modelled, in seconds on one thread, and never clocked: a fit takes the same path each run.
"""

import contextlib
import dataclasses
import math

import numpy as np

from mercer._execution import Report, progress, serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import memory_budget, require_memory
from mercer._types import Array
from mercer.solvers import neighbours
from mercer.solvers.cg import BLOCK, ConjugateGradients, Map
from mercer.solvers.cholesky import Factor, factor_bytes
from mercer.solvers.dense import MULTIPLY_SECONDS, READ_SECONDS
from mercer.solvers.direct import solve_any
from mercer.solvers.low_rank import PivotedCholesky
from mercer.solvers.preconditioner import DiagonalWhitener, LowRankInverse

# Root mean square residual, as a share of the targets' spread. Predictions then agree to 1e-6.
TOLERANCE = 3e-8
_ITERATE_FROM_SECONDS = 0.05  # a Cholesky cheaper than this is not worth avoiding
_CLIENT_SECONDS = 2.0  # a Cholesky dearer than this is never preferred to a cluster's products
_SINGLE_CONDITION = 2e7  # float32 preconditioners work up to this trace / alpha
_MAX_RANK = 8192
_MAX_HISTORY = 512
_MAX_STEPS = 5000
_STEP_SECONDS = 1e-3  # Python's share of a step


class NotConvergedError(np.linalg.LinAlgError):
    pass


@dataclasses.dataclass
class Solution:
    values: Array
    solver: str
    n_iter: int
    residual: float


class System:
    """`solver` is "auto", "cholesky" or "cg". Later calls reuse what the first built.

    A system that is `reused` is factored whenever the factor fits in memory.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        alpha: float,
        weights: Array,
        solver: str = "auto",
        reused: bool = False,
    ) -> None:
        self._matrix = self._lazy = matrix
        self._weights, self._shift, self._solver = weights, alpha / weights, solver
        self._size = len(weights)
        if reused and memory_budget(factor_bytes(self._size)) >= factor_bytes(self._size):
            self._solver = "cholesky"
        self._factor: Factor | None = None
        self._precondition: Map | None = None
        self._n_iter, self._width = 0, 1
        self._apply_seconds = 0.0
        if not matrix.is_local and self._solver == "auto" and alpha > 0:
            self._solver = "cg" if self._cholesky_seconds(8) > _CLIENT_SECONDS else "auto"

    def solve(self, targets: Array) -> Solution:
        # Unit columns keep squared norms in range, whatever the targets' scale.
        scales = np.abs(targets).max(axis=0)
        scales[scales == 0] = 1
        self._width = targets.shape[1]
        with serial_blas, progress("Ridge", self._cholesky_seconds(8)) as report:
            solution = self._solve(targets / scales, report)
        solution.values = solution.values * scales
        return solution

    def quadratic(self, columns: Array) -> Array:
        """b' A^-1 b for each column b."""
        if self._factor is None and self._solver == "cholesky":
            self.solve(columns[:, :1])
        if self._factor is None:
            return np.asarray(np.einsum("ij,ij->j", columns, self.solve(columns).values))
        white = self._factor.forward(columns)
        return np.asarray(np.einsum("ij,ij->j", white, white))

    def _solve(self, targets: Array, report: Report) -> Solution:
        if self._factor is None and self._should_iterate():
            self._budget = memory_budget(math.inf)
            self._diagonal = self._lazy.diagonal()
            attempts = [self._low_rank_preconditioner, self._single_cholesky_preconditioner]
            for attempt in attempts[: 1 if self._solver == "cg" else 2]:
                try:
                    self._precondition = self._precondition or attempt()
                    if self._precondition:
                        return self._iterate(targets, report)
                except np.linalg.LinAlgError as error:
                    self._precondition, self._matrix = None, self._lazy
                    if self._solver == "cg" or not self._fits(8, 4):
                        raise type(error)(
                            f"Conjugate gradients failed: {error} Raise alpha, or use "
                            'solver="cholesky" with enough memory.'
                        ) from None
        return self._solve_directly(targets, report)

    def _should_iterate(self) -> bool:
        if self._solver == "cg" and not self._shift.all():
            raise ValueError('solver="cg" needs alpha > 0.')
        if self._solver != "auto" or not self._shift.all():
            return self._solver == "cg"
        size = factor_bytes(self._size)
        return self._cholesky_seconds(8) > _ITERATE_FROM_SECONDS or memory_budget(size) < size

    # Direct solution

    def _solve_directly(self, targets: Array, report: Report) -> Solution:
        with contextlib.suppress(np.linalg.LinAlgError):
            if self._factor is None:
                require_memory(
                    factor_bytes(self._size),
                    f"A Cholesky factor of {self._size} rows",
                    'solver="cg" with alpha > 0 needs far less.',
                )
                self._keep_tiles(2, memory_budget(math.inf) - factor_bytes(self._size), 2e-8)
                self._factor = Factor(self._matrix.source, self._shift, report=report)
            solution = self._finish(self._factor.solve(targets), targets, "cholesky")
            if solution.residual < 1e-6 or not self._shift_is_lost():
                return solution
        self._factor = None
        values = solve_any(self._matrix, self._shift, self._weights, targets)
        return self._finish(values, targets, "dense")

    def _shift_is_lost(self) -> bool:
        """Cholesky may then succeed on a singular matrix by rounding alone."""
        return bool((self._shift < 16 * np.finfo(float).eps * self._lazy.diagonal()).any())

    def _finish(
        self, values: Array, targets: Array, solver: str, residuals: Array | None = None
    ) -> Solution:
        residuals = targets - self._multiply(values) if residuals is None else residuals
        worst = (self._rms(residuals) / np.maximum(self._rms(targets), 1e-300)).max()
        return Solution(values, solver, max(self._n_iter, 1), float(worst))

    # Iteration

    def _multiply(self, columns: Array) -> Array:
        return self._matrix @ columns + self._shift[:, None] * columns

    def _rms(self, columns: Array) -> Array:
        return np.sqrt(self._weights @ columns**2 / self._weights.sum())

    def _iterate(self, targets: Array, report: Report) -> Solution:
        assert self._precondition is not None
        spread = np.maximum(self._rms(targets - targets.mean(axis=0)), 1e-4)
        # An error of A-norm e can move a prediction by e sqrt(k(x, x)), which small alphas amplify.
        reach = math.sqrt(max(np.median(self._diagonal), 0) / self._size) / 3
        cg = ConjugateGradients(self._multiply, self._precondition, targets, self._history())
        errors: list[float] = []
        checked = math.inf
        while True:
            error = (np.maximum(self._rms(cg.residuals), reach * cg.energies) / spread).max()
            errors.append(float(error))
            if error <= TOLERANCE:
                residuals = targets - self._multiply(cg.solution)
                true_error = (self._rms(residuals) / spread).max()
                # No solver can go below the rounding of the product itself.
                if true_error <= 2 * TOLERANCE or checked / 2 < true_error < self._floor(
                    cg, spread
                ):
                    return self._finish(cg.solution, targets, "cg", residuals)
                checked = true_error
                cg.correct(residuals)
            report(math.log(max(error, TOLERANCE)) / math.log(TOLERANCE))
            self._check_progress(errors)
            cg.step()
            self._n_iter += 1

    def _floor(self, cg: ConjugateGradients, spread: Array) -> float:
        terms = self._diagonal.max() * np.linalg.norm(cg.solution, axis=0) / spread
        return float(100 * np.finfo(float).eps * terms.max())

    def _check_progress(self, errors: list[float]) -> None:
        window = max(len(errors) // 2, 4)
        if not math.isfinite(errors[-1]):
            raise NotConvergedError("The residual overflowed.")
        if len(errors) < 2 * window:
            return
        rate = math.log(min(errors[:-window]) / max(min(errors[-window:]), 1e-300)) / window
        left = math.log(max(errors[-1] / TOLERANCE, 2)) / max(rate, 1e-9)
        # Convergence speeds up as it goes, so the estimate is halved.
        too_slow = min(left / 2, 3 * len(errors)) * self._step_seconds() > self._fallback_seconds()
        if too_slow or len(errors) > _MAX_STEPS or (len(errors) > 300 and rate < 1e-4):
            raise NotConvergedError(f"The residual is {errors[-1]:.1e} after {len(errors)} steps.")

    # Preconditioners. Each returns None if it expects a factorisation to be cheaper.

    def _low_rank_preconditioner(self) -> Map | None:
        for itemsize in (4, 8) if self._suits_single(10) else (8,):
            try:
                return self._build_low_rank(itemsize)
            except np.linalg.LinAlgError:
                if itemsize == 8:
                    raise
        return None

    def _build_low_rank(self, itemsize: int) -> Map | None:
        size, room = self._size, self._budget - self._vector_bytes()
        # Growing the factor holds a quarter more for a while, and the core is rank x rank.
        max_rank = int(min(_MAX_RANK, size / 3 + 1, room / (1.4 * size * itemsize + 2e5)))
        low_rank = PivotedCholesky(
            self._lazy, max(max_rank, 1), np.random.default_rng(0), 1 / self._shift, f"f{itemsize}"
        )
        build_seconds = 0.0
        while low_rank.grow(min(max(64, low_rank.rank // 2), 256, max_rank // 6 + 8)):
            rank = low_rank.rank
            build_seconds = (
                size
                * rank
                * (rank * MULTIPLY_SECONDS * itemsize / 6 + self._lazy.source.entry_seconds)
            )
            self._apply_seconds = size * rank * READ_SECONDS * itemsize / 4
            steps = _expected_steps(low_rank.mean_eigenvalue)
            iterate_seconds = min(steps, 40) * self._step_seconds(steps)
            if build_seconds > min(iterate_seconds / 3, self._fallback_seconds() / 10):
                break

        steps, held = _expected_steps(low_rank.mean_eigenvalue), low_rank.nbytes
        local_seconds = neighbours.build_seconds(self._lazy, low_rank.rank, itemsize)
        local_bytes = neighbours.build_bytes(size, low_rank.rank, itemsize)
        local_steps = _expected_steps_with_neighbours(steps)
        saving = (steps - local_steps) * self._step_seconds(steps)
        goes_local = saving > local_seconds and held + local_bytes < room
        if goes_local:
            steps, held = local_steps, local_bytes
        if (
            steps * self._step_seconds(steps) + goes_local * local_seconds
            > self._fallback_seconds()
        ):
            return None
        if goes_local:
            local = neighbours.NeighbourWhitener(self._lazy, self._shift, low_rank.factor)
            inverse = LowRankInverse(local)
        else:
            variances = self._shift + low_rank.remainder
            inverse = LowRankInverse(DiagonalWhitener(variances, low_rank.factor))
        self._keep_tiles(steps, room - held - 8 * low_rank.rank**2)
        return inverse

    def _single_cholesky_preconditioner(self) -> Map | None:
        if not self._single_cholesky_pays():
            return None
        self._has_tried_single = True
        self._keep_tiles(5, self._budget - self._vector_bytes() - factor_bytes(self._size, 4))
        self._apply_seconds = self._size**2 * READ_SECONDS
        return Factor(self._matrix.source, self._shift, itemsize=4).solve

    def _suits_single(self, margin: float = 1) -> bool:
        in_range = 1e-12 < self._shift.min() and max(self._diagonal.max(), self._shift.max()) < 1e12
        return bool(
            in_range and self._diagonal @ (1 / self._shift) < _SINGLE_CONDITION / margin * 3
        )

    def _keep_tiles(self, passes: float, room: float, least_saving: float = 1.2e-8) -> None:
        if passes * (self._lazy.source.entry_seconds - READ_SECONDS) > least_saving and room > 0:
            self._matrix = self._lazy.stored(room)

    # The cost model

    _has_tried_single = False

    def _history(self) -> int:
        return int(min(_MAX_HISTORY, self._budget / 10 / (16 * self._size)))

    def _vector_bytes(self) -> float:
        return 8 * self._size * (2 * self._history() + 14 * (self._width + BLOCK))

    def _fits(self, *itemsizes: int) -> bool:
        return factor_bytes(self._size, min(itemsizes)) + self._vector_bytes() < self._budget

    def _cholesky_seconds(self, itemsize: int) -> float:
        work = self._size**2 * (self._size / 6 + self._width) * MULTIPLY_SECONDS * itemsize / 8
        return 1.15 * work + 2 * self._lazy.product_seconds

    def _step_seconds(self, passes: float = 10) -> float:
        size, width = self._size, self._width + -self._width % BLOCK
        entry = self._lazy.source.entry_seconds
        stored_share = min(self._budget * 0.8 / factor_bytes(size), 1) if passes > 5 else 0
        entry -= self._lazy.is_local * stored_share * max(entry - 2 * READ_SECONDS, 0)
        product = size * size * (entry / 2 + width * MULTIPLY_SECONDS)
        return (
            product + self._apply_seconds * max(width / 16, 1) + size * width * 2e-7 + _STEP_SECONDS
        )

    def _single_cholesky_seconds(self) -> float:
        return self._cholesky_seconds(4) + 4 * self._step_seconds()

    def _single_cholesky_pays(self) -> bool:
        is_possible = self._fits(4) and self._suits_single() and not self._has_tried_single
        is_faster = self._single_cholesky_seconds() < self._cholesky_seconds(8)
        return is_possible and (is_faster or not self._fits(8))

    def _fallback_seconds(self) -> float:
        """What it would cost to give up the present course."""
        if self._solver == "cg":
            return math.inf
        if self._single_cholesky_pays():
            return self._single_cholesky_seconds()
        return self._cholesky_seconds(8) if self._fits(8) else math.inf


def _expected_steps(mean_eigenvalue: float) -> float:
    """From the remainder's mean eigenvalue over alpha. Fitted to observed runs."""
    return 2 + 13 * math.pow(mean_eigenvalue, 0.42)


def _expected_steps_with_neighbours(steps: float) -> float:
    return min(steps, 2.5 * steps**0.5)
