"""Follows a plan: builds each solver in turn, until the caller accepts one's work."""

import copy
import functools
import math
from collections.abc import Callable, Collection
from typing import Self, TypeVar

import numpy as np

from mercer._linalg.costs import DIAGONAL_STEPS, Costs, single_cholesky_steps
from mercer._linalg.dense.solvers import CholeskySolver, EliminationSolver, SpectralSolver
from mercer._linalg.iterative.solver import IterativeSolver
from mercer._linalg.plan import Attempt, Method, plan
from mercer._linalg.precondition.base import Diagonal, Preconditioner, SingleCholesky
from mercer._linalg.precondition.growth import grow_preconditioner
from mercer._linalg.solver import Solver, unreported
from mercer._matrix.cholesky import factor_bytes, tile_side
from mercer._matrix.operator import Operator
from mercer._runtime.execution import Report
from mercer._runtime.memory import fits_if_needed, holding, memory_allowance, memory_budget
from mercer._types import Array

T = TypeVar("T")

ALL_METHODS = frozenset(Method)
DEFINITE_METHODS = ALL_METHODS - {Method.ELIMINATION, Method.SPECTRAL}
_ITERATIONS = frozenset({Method.DIAGONAL_CG, Method.LOW_RANK_CG, Method.SINGLE_CHOLESKY_CG})

_CONDITION_ROWS = 128
_DIAGONAL_ROWS = 8  # of a diagonal that costs more than many products
_COSTLY_DIAGONAL_PRODUCTS = 20
_SINGLE_RANGE = 1e12  # values within this factor of 1 suit float32
_SMALL_BYTES = 2**25  # a system that needs less does not ask how much memory is free
_SAME_RANK_RATIO = 10  # shifts within this factor are served by one low-rank factor


class System:
    """The matrix plus diag(shift), with the solver that is now in use.

    `solver` and `is_reused` are as for `plan`, and only the given `methods` are tried. No iteration
    goes on if it will take more than `rival_seconds`. `weights` say which least-squares solution a
    singular system gets.
    """

    def __init__(
        self,
        matrix: Operator,
        shift: Array,
        n_targets: int,
        solver: str = "auto",
        *,
        weights: Array | None = None,
        is_reused: bool = False,
        methods: Collection[Method] = ALL_METHODS,
        rival_seconds: float = math.inf,
    ) -> None:
        self._matrix, self._wanted, self._is_reused = matrix, solver, is_reused
        self._weights = np.ones(len(shift)) if weights is None else weights
        self._methods, self._rival_seconds = methods, rival_seconds
        self._start(shift, n_targets)

    def _start(self, shift: Array, n_targets: int) -> None:
        size = len(shift)
        is_small = 32 * size * (size + 32 * n_targets) < _SMALL_BYTES
        with holding(self._matrix.nbytes):
            budget = memory_budget(_SMALL_BYTES if is_small else math.inf)
            can_overdraw = factor_bytes(size) > budget and fits_if_needed(factor_bytes(size))
        self.costs = Costs(
            self._matrix.cost, size, n_targets, budget, memory_allowance(), can_overdraw
        )
        self._shift = shift
        self._condition = functools.cache(functools.partial(condition, self._matrix, shift))
        attempts = plan(
            self.costs, self._wanted, bool(shift.all()), self._is_reused, self._condition
        )
        self._attempts = [attempt for attempt in attempts if attempt.method in self._methods]
        self._solver: Solver | None = None

    def with_shift(self, shift: Array, n_targets: int) -> Self:
        """The system for another shift. One that is a little larger shares the preconditioner."""
        twin, solver = copy.copy(self), self._solver
        twin._start(shift, n_targets)
        ratios = shift / np.maximum(self._shift, np.finfo(float).tiny)
        is_near = ratios.min() >= 1 and ratios.max() <= _SAME_RANK_RATIO
        if isinstance(solver, IterativeSolver) and is_near and solver.preconditioner.is_shiftable:
            twin._attempts, twin._solver = self._attempts.copy(), solver.with_shift(shift)
        return twin

    @property
    def nbytes(self) -> float:
        """The memory of the present solver and of the tiles that it keeps."""
        return 0 if self._solver is None else self._solver.nbytes + self._solver.matrix.nbytes

    @property
    def batch(self) -> int:
        """How many targets to give the solver at a time."""
        return self.costs.batch(iterates=self._attempts[0].method in _ITERATIONS)

    def apply(self, work: Callable[[Solver], T], report: Report = unreported) -> T:
        """``work(solver)``. On a LinAlgError, the plan's next solver takes over for good."""
        while True:
            try:
                self._solver = self._solver or self._build(self._attempts[0], report)
                return work(self._solver)
            except np.linalg.LinAlgError as error:
                self._solver = None
                if len(self._attempts) > 1:
                    del self._attempts[0]
                elif self._attempts[0].method in _ITERATIONS:
                    raise type(error)(
                        f"Conjugate gradients failed: {error} Raise alpha, or use "
                        'solver="cholesky" with enough memory.'
                    ) from None
                else:
                    raise

    def _build(self, attempt: Attempt, report: Report) -> Solver:
        if attempt.method is Method.CHOLESKY:
            # The check of the result is a second pass over the entries.
            room = self.costs.room - factor_bytes(self.costs.size)
            passes = 1 if self._is_reused else 2
            factoring = self.costs.cholesky(8) - self.costs.entries
            matrix = self._cached(passes, room, factoring, for_factor=True)
            return CholeskySolver(matrix, self._shift, report)
        if attempt.method in _ITERATIONS:
            return self._iterative(attempt)
        kind = EliminationSolver if attempt.method is Method.ELIMINATION else SpectralSolver
        return kind(self._matrix, self._shift, self._weights)

    def _iterative(self, attempt: Attempt) -> Solver:
        costs, matrix, shift = self.costs, self._matrix, self._shift
        rival = min(attempt.rival_seconds, self._rival_seconds)
        preconditioner: Preconditioner
        if attempt.method is Method.SINGLE_CHOLESKY_CG:
            steps = single_cholesky_steps(self._condition())
            nbytes = factor_bytes(costs.size, 4)
            rest = costs.cholesky(4) - costs.entries + steps * costs.rest_of_step(2 * nbytes)
            matrix = self._cached(steps + 1, costs.room - nbytes, rest, for_factor=True)
            preconditioner = SingleCholesky(matrix, shift)
        else:
            if attempt.method is Method.LOW_RANK_CG:
                preconditioner, steps = grow_preconditioner(
                    matrix, shift, costs, self._condition(), rival
                )
            else:
                preconditioner, steps = (
                    Diagonal(rough_diagonal(matrix), shift),
                    DIAGONAL_STEPS,
                )
            rest = steps * costs.rest_of_step(preconditioner.read_bytes)
            matrix = self._cached(steps, costs.room - preconditioner.nbytes, rest)
        patience = rival / costs.step(preconditioner.read_bytes, steps)
        return IterativeSolver(matrix, shift, preconditioner, costs.history, patience)

    def _cached(
        self, passes: float, room: float, other_seconds: float, for_factor: bool = False
    ) -> Operator:
        """The matrix, keeping its tiles if that pays. A factor reads them on its own grid."""
        if not self.costs.kept_share(passes, room, other_seconds):
            return self._matrix
        return self._matrix.cached(room, tile_side(self.costs.size) if for_factor else 0)


def rough_diagonal(matrix: Operator) -> Array:
    """The diagonal; or if that costs more than many products, the mean of a few of its entries."""
    size, cost = matrix.shape[0], matrix.cost
    if cost.diagonal <= _COSTLY_DIAGONAL_PRODUCTS * cost.product():
        return matrix.diagonal()
    rows = np.linspace(0, size - 1, _DIAGONAL_ROWS).astype(np.intp)
    return np.full(size, matrix.block(rows, rows).diagonal().mean())


def condition(matrix: Operator, shift: Array) -> float:
    """About |K| / alpha, from a sample. Infinity if the values do not suit float32."""
    diagonal = matrix.diagonal()
    if shift.min() < 1 / _SINGLE_RANGE or max(diagonal.max(), shift.max()) > _SINGLE_RANGE:
        return math.inf
    rows = np.random.default_rng(0).permutation(len(shift))[:_CONDITION_ROWS]
    block = matrix.block(rows, rows).toarray()
    np.fill_diagonal(block, 0)
    inverse = 1 / shift
    frobenius = math.sqrt(inverse[rows] @ block**2 @ inverse[rows]) * len(shift) / len(rows)
    return float(frobenius + (diagonal * inverse).max())
