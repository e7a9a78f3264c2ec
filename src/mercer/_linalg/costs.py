"""The cost model behind the choice of solver.

Costs are seconds on one thread, modelled and never clocked, so a fit takes the same path each run.
"""

import dataclasses
import math

from mercer._linalg.iterative.cg import BLOCK
from mercer._matrix.arrays import MULTIPLY_SECONDS, READ_SECONDS
from mercer._matrix.cholesky import factor_bytes
from mercer._matrix.gram import KernelMatrix

_MAX_HISTORY = 512
_PYTHON_SECONDS = 1.5e-3  # for each step
_KEEPING_SECONDS = 1e-8  # what keeping an entry must save to be worth its memory


@dataclasses.dataclass(frozen=True)
class Costs:
    """Of solving for `n_targets` columns within `budget` bytes."""

    matrix: KernelMatrix
    n_targets: int
    budget: float

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    @property
    def history(self) -> int:
        """How many search directions conjugate gradients may keep."""
        return int(min(_MAX_HISTORY, self.budget / 10 / (16 * self.size)))

    @property
    def room(self) -> float:
        """The bytes that the vectors leave."""
        return self.budget - 8 * self.size * (2 * self.history + 14 * (self.n_targets + BLOCK))

    def cholesky(self, itemsize: int) -> float:
        multiplications = self.size**2 * (self.size / 6 + 100 + self.n_targets)
        return 1.1 * multiplications * MULTIPLY_SECONDS * itemsize / 8 + self.matrix.product_seconds

    def single_cholesky(self, condition: float) -> float:
        """With the steps that it preconditions."""
        steps = 3 + math.sqrt(condition / 3e4)
        return self.cholesky(4) + steps * self.step(self.size**2 * 4, steps)

    def low_rank(self, rank: int, itemsize: int) -> float:
        each = rank * MULTIPLY_SECONDS * itemsize / 6 + self.matrix.source.entry_seconds + 3e-9
        return self.size * rank * each

    def step(self, preconditioner_reads: float, passes: float) -> float:
        """One step of `passes`, with a preconditioner that reads so many bytes."""
        width = self.n_targets + -self.n_targets % BLOCK
        kept = self.kept_share(passes, self.room - preconditioner_reads / 2)
        entries = (1 - kept) * self.matrix.product_seconds + kept * self.size**2 / 2 * READ_SECONDS
        product = entries + self.size**2 * width * MULTIPLY_SECONDS
        if self.matrix.has_own_products:
            product = width * self.matrix.product_seconds
        preconditioner = preconditioner_reads / 8 * (READ_SECONDS + width * MULTIPLY_SECONDS)
        return product + preconditioner + self.size * width * 2e-7 + _PYTHON_SECONDS

    def kept_share(self, passes: float, room: float) -> float:
        """The share of K's tiles to keep for that many passes."""
        share = min(room / factor_bytes(self.size), 1)
        saving = (passes - 1) * (self.matrix.source.entry_seconds - READ_SECONDS)
        return share if self.matrix.is_local and share > 0.2 and saving > _KEEPING_SECONDS else 0


def expected_steps(mean_eigenvalue: float) -> float:
    """From what a low-rank part leaves, over alpha. Both rules are fitted to observed runs."""
    return 2 + 13 * math.pow(mean_eigenvalue, 0.42)


def expected_steps_with_neighbours(steps: float) -> float:
    return min(steps, max(2.5 * math.sqrt(steps), steps / 3.5))
