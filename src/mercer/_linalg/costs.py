"""What each way of solving a system would cost, in seconds on one thread and in bytes."""

import dataclasses
import math

from mercer._linalg.solver import BLOCK
from mercer._matrix.cached import is_worth_keeping
from mercer._matrix.cholesky import factor_bytes
from mercer._matrix.operator import Cost
from mercer._runtime import rates
from mercer._runtime.memory import MODEST_BYTES

# Guesses before any work is done, which the iteration corrects as it goes.
DIAGONAL_STEPS = 200
LOW_RANK_STEPS = 20  # with the building of the preconditioner counted in

_MAX_HISTORY = 512
_HISTORY_SHARE = 0.1  # of the budget
_VECTORS_SHARE = 0.4
_VECTORS_PER_TARGET = 20  # that iteration and its caller hold at once
_MAX_BATCH = 256  # targets that iterate together. Their work grows with the square of this
_MAX_BATCH_ENTRIES = 2**22  # NumPy's passes over a batch then stay short enough for Ctrl-C
_CHOLESKY_OVERHEAD = 1.1  # over one large product
_SMALL_TILE_MULTIPLICATIONS = 100  # what the slower calls on the diagonal add for each entry
_STEP_SECONDS = 150 * rates.PYTHON_CALL
_VECTOR_ENTRY_SECONDS = 100 * rates.ARRAY_PASS  # of a step's work on its own vectors
_KEEPING_SECONDS = 12.5 * rates.READ  # what keeping an entry must save to be worth its memory
_SINGLE_STEP_CONDITION = 3e4  # from here on, a float32 factor leaves more than three steps


@dataclasses.dataclass(frozen=True)
class Costs:
    """Of solving a system of `size` rows for `n_targets` columns, within `budget` bytes."""

    matrix: Cost
    size: int
    n_targets: int
    budget: float
    allowance: float = MODEST_BYTES  # as `memory_allowance` gives it
    can_overdraw: bool = False  # a factor beyond the budget can be had, if nothing else works

    @property
    def history(self) -> int:
        """How many search directions conjugate gradients may keep."""
        return int(min(_MAX_HISTORY, _HISTORY_SHARE * self.budget / (16 * self.size)))

    def batch(self, iterates: bool) -> int:
        """How many targets to solve for at a time."""
        within_budget = _VECTORS_SHARE * self.budget / (8 * _VECTORS_PER_TARGET * self.size)
        most = min(
            within_budget, _MAX_BATCH_ENTRIES / self.size, _MAX_BATCH if iterates else math.inf
        )
        return min(self.n_targets, max(BLOCK, int(most) // BLOCK * BLOCK))

    @property
    def room(self) -> float:
        """The bytes that the vectors of the iteration leave."""
        vectors = 2 * self.history + _VECTORS_PER_TARGET * (self.batch(iterates=True) + BLOCK)
        return self.budget - 8 * self.size * vectors

    @property
    def entries(self) -> float:
        return self.matrix.entry * self.size**2 / 2

    def cholesky(self, itemsize: int) -> float:
        each = self.size / 6 + _SMALL_TILE_MULTIPLICATIONS + self.n_targets
        return (
            _CHOLESKY_OVERHEAD * self.size**2 * each * rates.MULTIPLY * itemsize / 8 + self.entries
        )

    def single_cholesky(self, condition: float) -> float:
        """With the steps that it preconditions."""
        steps = single_cholesky_steps(condition)
        return self.cholesky(4) + steps * self.step(2 * factor_bytes(self.size, 4), steps)

    def low_rank(self, rank: int, itemsize: int) -> float:
        each = rank * rates.MULTIPLY * itemsize / 6 + self.matrix.entry + 1.5 * rates.ARRAY_PASS
        return self.size * rank * each

    def step(self, preconditioner_reads: float, passes: float) -> float:
        """One step of `passes` for all targets, with a preconditioner that reads so many bytes."""
        rest = self.rest_of_step(preconditioner_reads)
        kept = self.kept_share(passes, self.room - preconditioner_reads / 2, passes * rest)
        sweep = (1 - kept) * self.matrix.sweep + kept * self.size**2 / 2 * rates.READ
        return self._n_batches * sweep + rest

    def rest_of_step(self, preconditioner_reads: float) -> float:
        """What a step takes besides getting K's entries."""
        batch = self.batch(iterates=True)
        width = batch + -batch % BLOCK
        preconditioner = preconditioner_reads / 8 * (rates.READ + width * rates.MULTIPLY)
        vectors = width * (self.matrix.column + self.size * _VECTOR_ENTRY_SECONDS)
        return self._n_batches * (preconditioner + vectors + _STEP_SECONDS)

    def kept_share(self, passes: float, room: float, other_seconds: float) -> float:
        """The share of K's tiles to keep, if each batch makes that many passes."""
        passes *= self._n_batches
        saving = (passes - 1) * (2 * self.matrix.sweep / self.size**2 - rates.READ)
        pays = saving > _KEEPING_SECONDS and is_worth_keeping(
            self.matrix, self.size, passes, other_seconds, room, self.allowance
        )
        return min(room / factor_bytes(self.size), 1) if pays else 0

    @property
    def _n_batches(self) -> int:
        return math.ceil(self.n_targets / self.batch(iterates=True))


def single_cholesky_steps(condition: float) -> float:
    return 3 + math.sqrt(condition / _SINGLE_STEP_CONDITION)


def expected_steps(mean_eigenvalue: float) -> float:
    """From what a low-rank part leaves, over alpha. Both rules are fitted to observed runs."""
    return 2 + 13 * math.pow(mean_eigenvalue, 0.42)


def expected_steps_with_neighbours(steps: float) -> float:
    return min(steps, max(2.5 * math.sqrt(steps), steps / 3.5))
