"""Solves (K + alpha / weights) X = B exactly, by whichever means the cost model favours."""

import contextlib
import dataclasses
import functools
import math

import numpy as np

from mercer._linalg.costs import Costs
from mercer._linalg.dense.direct import solve_any
from mercer._linalg.iterative.cg import ConjugateGradients, NotConvergedError
from mercer._linalg.precondition.low_rank import Preconditioner, low_rank_preconditioner
from mercer._matrix.cholesky import Factor, factor_bytes, tile_side
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.execution import Report, progress, serial_blas
from mercer._runtime.memory import memory_budget, require_memory
from mercer._types import Array

# Root mean square residual, as a share of the targets' spread. Predictions then agree to 1e-6.
TOLERANCE = 3e-8
_ITERATE_FROM_SECONDS = 0.05  # a Cholesky cheaper than this is not worth avoiding
_CLIENT_SECONDS = 2.0  # a Cholesky dearer than this is never preferred to a cluster's products
_SINGLE_CONDITION = 6e6  # a float32 Cholesky preconditions up to this |K| / alpha
_MAX_STEPS = 5000


@dataclasses.dataclass
class Solution:
    values: Array
    constants: Array | float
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
        self._weights, self._shift, self._size = weights, alpha / weights, len(weights)
        self._costs = Costs(matrix, 1, math.inf)
        if solver == "cg" and not alpha:
            raise ValueError('solver="cg" needs alpha > 0.')
        if solver == "auto":
            fits = memory_budget(factor_bytes(self._size)) == factor_bytes(self._size)
            seconds = self._costs.cholesky(8) - matrix.product_seconds
            if alpha and not matrix.is_local and seconds > _CLIENT_SECONDS:
                solver = "cg"
            elif not alpha or (fits and (reused or seconds < _ITERATE_FROM_SECONDS)):
                solver = "cholesky"
        self._solver = solver
        self._factor: Factor | None = None
        self._preconditioner: Preconditioner | None = None
        self._n_iter, self._has_tried_single = 0, False

    def solve(self, targets: Array, bordered: bool = False) -> Solution:
        """With `bordered`, a free constant is added to each column, and X sums to 0."""
        # Unit columns keep squared norms in range, whatever the targets' scale.
        scales = np.abs(targets).max(axis=0)
        scales[scales == 0] = 1
        right = np.column_stack([targets / scales, np.ones((self._size, int(bordered)))])
        spread = self._rms(right if bordered else right - right.mean(axis=0))
        with serial_blas, progress("Ridge", self._costs.cholesky(8)) as report:
            values, residuals, solver = self._solve(right, np.maximum(spread, 1e-4), report)
        constants = 0.0
        if bordered:
            constants = values[:, :-1].sum(axis=0) / values[:, -1].sum()
            values, residuals = (a[:, :-1] - a[:, -1:] * constants for a in (values, residuals))
        sizes = np.maximum(self._rms(right[:, : len(scales)]), 1e-300)
        residual = float((self._rms(residuals) / sizes).max())
        return Solution(values * scales, constants * scales, solver, max(self._n_iter, 1), residual)

    def quadratic(self, columns: Array) -> Array:
        """The value b' A^-1 b for each column b."""
        if self._factor is None and self._solver == "cholesky":
            self.solve(columns[:, :1])
        if self._factor is None:
            return np.asarray(np.einsum("ij,ij->j", columns, self.solve(columns).values))
        white = self._factor.forward(columns)
        return np.asarray(np.einsum("ij,ij->j", white, white))

    def _solve(self, targets: Array, spread: Array, report: Report) -> tuple[Array, Array, str]:
        """The solution, its true residuals, and what found it."""
        if self._factor is not None or self._solver == "cholesky":
            return self._solve_directly(targets, report)
        self._costs = Costs(self._lazy, targets.shape[1], memory_budget(math.inf))
        for prepare in self._low_rank, self._single_cholesky:
            try:
                self._preconditioner = self._preconditioner or prepare()
                if self._preconditioner:
                    return *self._iterate(self._preconditioner, targets, spread, report), "cg"
            except np.linalg.LinAlgError as error:
                self._preconditioner, self._matrix = None, self._lazy
                if self._fallback_seconds() == math.inf:
                    raise type(error)(
                        f"Conjugate gradients failed: {error} Raise alpha, or use "
                        'solver="cholesky" with enough memory.'
                    ) from None
        return self._solve_directly(targets, report)

    @functools.cached_property
    def _diagonal(self) -> Array:
        if not self._entries_are_dear():
            return self._lazy.diagonal()
        rows = np.linspace(0, self._size - 1, 8).astype(np.intp)
        return np.resize(self._lazy.block(rows, rows).diagonal(), self._size)  # only a scale

    def _entries_are_dear(self) -> bool:
        """Whether even the diagonal costs more than many products."""
        return self._lazy.has_own_products and self._size > 1000

    def _multiply(self, columns: Array) -> Array:
        return self._matrix @ columns + self._shift[:, None] * columns

    def _rms(self, columns: Array) -> Array:
        return np.asarray(np.sqrt(self._weights @ columns**2 / self._weights.sum()))

    def _keep_tiles(self, passes: float, room: float, side: int = 0) -> None:
        if self._costs.kept_share(passes, room):
            self._matrix = self._lazy.stored(room, side)

    def _solve_directly(self, targets: Array, report: Report) -> tuple[Array, Array, str]:
        size = factor_bytes(self._size)
        with contextlib.suppress(np.linalg.LinAlgError):
            if self._factor is None:
                require_memory(
                    size,
                    f"A Cholesky factor of {self._size} rows",
                    'solver="cg" with alpha > 0 needs far less.',
                )
                self._keep_tiles(2, memory_budget(2 * size) - size, tile_side(self._size))
                self._factor = Factor(self._matrix.source, self._shift, report=report)
            values = self._factor.solve(targets)
            residuals = targets - self._multiply(values)
            # Where rounding swallows the shift, Cholesky can succeed on a singular matrix.
            if (self._rms(residuals) <= 1e-6 * self._rms(targets)).all() or (
                self._shift >= 16 * np.finfo(float).eps * self._diagonal
            ).all():
                return values, residuals, "cholesky"
        self._factor, self._matrix = None, self._lazy
        values = solve_any(self._matrix, self._shift, self._weights, targets)
        return values, targets - self._multiply(values), "dense"

    def _iterate(
        self, preconditioner: Preconditioner, targets: Array, spread: Array, report: Report
    ) -> tuple[Array, Array]:
        # An error of A-norm e can move a prediction by e sqrt(k(x, x)), which small alphas amplify.
        reach = math.sqrt(max(np.median(self._diagonal), 0) / self._size) / 3
        cg = ConjugateGradients(self._multiply, preconditioner.apply, targets, self._costs.history)
        errors: list[float] = []
        checked = math.inf
        while True:
            error = (np.maximum(self._rms(cg.residuals), reach * cg.energies) / spread).max()
            errors.append(float(error))
            if error <= TOLERANCE:
                residuals = targets - self._multiply(cg.solution)
                true_error = (self._rms(residuals) / spread).max()
                # No solver can go below the rounding of the product itself.
                terms = self._diagonal.max() * np.linalg.norm(cg.solution, axis=0) / spread
                floor = 100 * np.finfo(float).eps * terms.max()
                if true_error <= 2 * TOLERANCE or checked / 2 < true_error < floor:
                    return cg.solution, residuals
                checked = true_error
                cg.correct(residuals)
            report(math.log(max(error, TOLERANCE)) / math.log(TOLERANCE))
            self._check_progress(
                errors, self._costs.step(preconditioner.reads, preconditioner.steps)
            )
            cg.step()
            self._n_iter += 1

    def _check_progress(self, errors: list[float], step_seconds: float) -> None:
        window = max(len(errors) // 2, 4)
        if not math.isfinite(errors[-1]):
            raise NotConvergedError("The residual overflowed.")
        if len(errors) < 2 * window:
            return
        rate = math.log(min(errors[:-window]) / max(min(errors[-window:]), 1e-300)) / window
        left = math.log(max(errors[-1] / TOLERANCE, 2)) / max(rate, 1e-9)
        # Convergence speeds up as it goes, so the estimate is halved.
        too_slow = min(left / 2, 3 * len(errors)) * step_seconds > self._fallback_seconds()
        if too_slow or len(errors) > _MAX_STEPS or (len(errors) > 300 and rate < 1e-4):
            raise NotConvergedError(f"The residual is {errors[-1]:.1e} after {len(errors)} steps.")

    def _low_rank(self) -> Preconditioner | None:
        if self._entries_are_dear():
            return Preconditioner(lambda columns: columns / self._shift[:, None], 100, 0, 0)
        found = low_rank_preconditioner(
            self._costs, self._shift, self._condition, self._fallback_seconds()
        )
        if found:
            self._keep_tiles(found.steps, self._costs.room - found.nbytes)
        return found

    def _single_cholesky(self) -> Preconditioner | None:
        if not self._single_cholesky_pays():
            return None
        self._has_tried_single = True
        size = factor_bytes(self._size, 4)
        self._keep_tiles(5, self._costs.room - size, tile_side(self._size))
        factor = Factor(self._matrix.source, self._shift, itemsize=4)
        return Preconditioner(factor.solve, steps=4, nbytes=size, reads=2 * size)

    @functools.cached_property
    def _condition(self) -> float:
        """About |K| / alpha, from a sample. Infinity if the values do not suit float32."""
        if self._shift.min() < 1e-12 or max(self._diagonal.max(), self._shift.max()) > 1e12:
            return math.inf
        rows = np.random.default_rng(0).permutation(self._size)[
            : 8 if self._entries_are_dear() else 128
        ]
        block = self._lazy.block(rows, rows).toarray()
        np.fill_diagonal(block, 0)
        inverse = 1 / self._shift
        frobenius = math.sqrt(inverse[rows] @ block**2 @ inverse[rows]) * self._size / len(rows)
        return float(frobenius + (self._diagonal * inverse).max())

    def _single_cholesky_pays(self) -> bool:
        costs = self._costs
        if self._has_tried_single or self._condition > _SINGLE_CONDITION:
            return False
        is_faster = costs.single_cholesky(self._condition) < costs.cholesky(8)
        return factor_bytes(self._size, 4) < costs.room and (
            is_faster or factor_bytes(self._size) > costs.budget
        )

    def _fallback_seconds(self) -> float:
        """What it would cost to give up the present course."""
        if self._solver == "cg":
            return math.inf
        if self._single_cholesky_pays():
            return self._costs.single_cholesky(self._condition)
        fits = factor_bytes(self._size) <= self._costs.budget
        return self._costs.cholesky(8) if fits else math.inf
