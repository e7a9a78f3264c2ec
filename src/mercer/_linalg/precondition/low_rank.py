"""The inverse of F F' + S, where S is the shift or also holds what F F' misses nearby."""

import contextlib
from typing import NamedTuple

import numpy as np

from mercer._linalg.costs import Costs, expected_steps, expected_steps_with_neighbours
from mercer._linalg.iterative.cg import Map
from mercer._linalg.precondition import neighbours
from mercer._linalg.precondition.neighbours import NeighbourWhitener
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.arrays import gramian, matmul
from mercer._matrix.cholesky import Factor
from mercer._types import Array

_SINGLE_CONDITION = 4e5  # float32 will do up to this |K| / alpha
_MAX_RANK = 8192
_FEWEST_STEPS = 2


class Preconditioner(NamedTuple):
    """It holds `nbytes`, `reads` so many at each use, and should need about so many `steps`."""

    apply: Map
    steps: float
    nbytes: float
    reads: float


def low_rank_preconditioner(
    costs: Costs, shift: Array, condition: float, rival_seconds: float
) -> Preconditioner | None:
    """None if the solution would take longer than `rival_seconds`."""
    if _FEWEST_STEPS * costs.step(0, _FEWEST_STEPS) > rival_seconds:
        return None
    if condition < _SINGLE_CONDITION:
        with contextlib.suppress(np.linalg.LinAlgError):
            return _build(costs, shift, 4, rival_seconds)
    return _build(costs, shift, 8, rival_seconds)


def _build(
    costs: Costs, shift: Array, itemsize: int, rival_seconds: float
) -> Preconditioner | None:
    matrix, size = costs.matrix, costs.size
    # Past 2 GB it leaves most of the room. Growing holds a quarter more for a while.
    room = min(costs.room, max(2e9, costs.room / 2.5))
    max_rank = int(max(1, min(_MAX_RANK, size / 3, room / (1.4 * size * itemsize + 2e5))))
    low_rank = PivotedCholesky(
        matrix, max_rank, np.random.default_rng(0), 1 / shift, f"f{itemsize}"
    )

    def outlook() -> tuple[float, float, bool]:
        """The seconds still to spend, the steps, and whether those assume neighbours."""
        steps, reads = expected_steps(low_rank.mean_eigenvalue), 2 * low_rank.factor.nbytes
        plain = steps * costs.step(reads, steps), steps, False
        if low_rank.nbytes + neighbours.build_bytes(size, low_rank.rank, itemsize) > room:
            return plain
        steps = expected_steps_with_neighbours(steps)
        reads += int(4 * neighbours.build_bytes(size, 0, itemsize))
        build = neighbours.build_seconds(matrix, low_rank.rank, itemsize)
        return min(plain, (build + steps * costs.step(reads, steps), steps, True))

    while low_rank.grow(min(max(64, low_rank.rank // 2), 256, max_rank // 6 + 8)):
        spent, (left, _, with_neighbours) = costs.low_rank(low_rank.rank, itemsize), outlook()
        # These ratios balance building against iterating. Neighbours cost more as the rank grows.
        if spent > left / (7 if with_neighbours else 3) or (
            spent > rival_seconds / 8 and left > rival_seconds
        ):
            break

    seconds, steps, with_neighbours = outlook()
    if seconds > rival_seconds:
        return None
    core_bytes, reads = 8 * low_rank.rank**2, 2 * low_rank.factor.nbytes
    if with_neighbours:
        inverse = LowRankInverse(NeighbourWhitener(matrix, shift, low_rank.factor))
        held = neighbours.build_bytes(size, low_rank.rank, itemsize)
        return Preconditioner(inverse, steps, held + core_bytes, 2 * held)
    inverse = LowRankInverse(DiagonalWhitener(shift + low_rank.remainder, low_rank.factor))
    return Preconditioner(inverse, steps, low_rank.nbytes + core_bytes, reads)


class DiagonalWhitener:
    """G = diag(variances)^-1/2. It overwrites `factor` with G F."""

    def __init__(self, variances: Array, factor: Array) -> None:
        self._scales = (1 / np.sqrt(variances))[:, None]
        factor *= self._scales.astype(factor.dtype)
        self.whitened = factor

    def forward(self, columns: Array) -> Array:
        return columns * self._scales

    backward = forward


class LowRankInverse:
    """With S^-1 = G'G and H = G F, Woodbury's identity gives G' (I - H (I + H'H)^-1 H') G."""

    def __init__(self, whitener: DiagonalWhitener | NeighbourWhitener) -> None:
        self._whitener = whitener
        self._core = Factor(gramian(whitener.whitened), 1.0)

    def __call__(self, columns: Array) -> Array:
        h = self._whitener.whitened
        white = self._whitener.forward(columns)
        white -= matmul(h, self._core.solve(matmul(h.T, white)))
        return self._whitener.backward(white).astype(float, copy=False)
