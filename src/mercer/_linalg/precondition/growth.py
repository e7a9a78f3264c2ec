"""Grows a low-rank preconditioner for as long as that saves more steps than it costs."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from mercer._linalg.costs import Costs, expected_steps, expected_steps_with_neighbours
from mercer._linalg.precondition import neighbours
from mercer._linalg.precondition.base import Preconditioner
from mercer._linalg.precondition.low_rank import LowRankAndDiagonal, LowRankAndNeighbours
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.operator import Operator
from mercer._types import Array

_SINGLE_CONDITION = 4e5  # float32 will do up to this |K| / alpha
_LEAST_SHIFT = 1e-11  # of a row's diagonal entry
_MAX_RANK = 8192
_MODEST_BYTES = 2e9  # a factor that is larger takes only a share of the room
_LARGE_SHARE = 0.4
_GROWTH_OVERHEAD = 1.4  # the factor is copied as it grows
_CORE_BYTES = 24  # for each entry of the rank x rank matrices of Woodbury's identity
_LEAST_PROPOSALS, _MOST_PROPOSALS = 64, 256
# The factor stops growing once it has cost this share of the work that is left. Neighbours cost
# more as the rank grows, so with them it stops sooner.
_BALANCE, _BALANCE_WITH_NEIGHBOURS = 1 / 3, 1 / 7
_TRIAL_SHARE = 1 / 8  # of another method's time, that may go into a factor that then loses to it


class Outlook(NamedTuple):
    """What is left to spend at the present rank, and whether that assumes neighbours."""

    seconds: float
    steps: float
    with_neighbours: bool


def grow_preconditioner(
    matrix: Operator, shift: Array, costs: Costs, condition: float, rival_seconds: float
) -> tuple[Preconditioner, float]:
    """With the steps that it should need. Raises LinAlgError if those exceed `rival_seconds`."""
    # Woodbury's identity would cancel all its digits under a shift that is lost in the rounding.
    if condition * _LEAST_SHIFT > 1:
        shift = np.maximum(shift, _LEAST_SHIFT * matrix.diagonal())
    if condition < _SINGLE_CONDITION:
        with contextlib.suppress(_NotDefiniteError):
            return _grow(matrix, shift, costs, 4, rival_seconds)
    return _grow(matrix, shift, costs, 8, rival_seconds)


class _NotDefiniteError(np.linalg.LinAlgError):
    pass


def _grow(
    matrix: Operator, shift: Array, costs: Costs, itemsize: int, rival_seconds: float
) -> tuple[Preconditioner, float]:
    size = costs.size
    room = min(costs.room, max(_MODEST_BYTES, _LARGE_SHARE * costs.room))
    # The rank r at which the factor's r columns and the core's r^2 entries fill the room.
    half = _GROWTH_OVERHEAD * size * itemsize / _CORE_BYTES / 2
    fitting = math.sqrt(half**2 + max(room, 0) / _CORE_BYTES) - half
    max_rank = int(max(1, min(_MAX_RANK, size / 3, fitting)))
    low_rank = PivotedCholesky(
        matrix, max_rank, np.random.default_rng(0), 1 / shift, f"f{itemsize}"
    )

    def outlook() -> Outlook:
        steps, reads = expected_steps(low_rank.mean_eigenvalue), 2 * low_rank.factor.nbytes
        plain = Outlook(steps * costs.step(reads, steps), steps, False)
        if low_rank.nbytes + neighbours.build_bytes(size, low_rank.rank, itemsize) > room:
            return plain
        steps = expected_steps_with_neighbours(steps)
        reads += int(4 * neighbours.build_bytes(size, 0, itemsize))
        build = neighbours.build_seconds(matrix, low_rank.rank, itemsize)
        return min(plain, Outlook(build + steps * costs.step(reads, steps), steps, True))

    most = min(_MOST_PROPOSALS, max_rank // 6 + 8)  # so that even a small factor takes a few looks
    while low_rank.grow(min(max(_LEAST_PROPOSALS, low_rank.rank // 2), most)):
        spent, left = costs.low_rank(low_rank.rank, itemsize), outlook()
        balance = _BALANCE_WITH_NEIGHBOURS if left.with_neighbours else _BALANCE
        is_losing = spent > _TRIAL_SHARE * rival_seconds and left.seconds > rival_seconds
        if spent > balance * left.seconds or is_losing:
            break

    if (left := outlook()).seconds > rival_seconds:
        raise np.linalg.LinAlgError("Iteration would take longer than a factorisation.")
    try:
        if left.with_neighbours:
            return LowRankAndNeighbours(matrix, low_rank.factor, shift), left.steps
        return LowRankAndDiagonal(low_rank.factor, low_rank.remainder, shift), left.steps
    except np.linalg.LinAlgError as error:
        raise _NotDefiniteError(*error.args) from None
