"""Which methods to try on a system, and in what order. It computes nothing but costs."""

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

from mercer._linalg.costs import DIAGONAL_STEPS, LOW_RANK_STEPS, Costs
from mercer._matrix.cholesky import factor_bytes

_ITERATE_FROM_SECONDS = 0.05  # a Cholesky cheaper than this is not worth avoiding
_CLIENT_SECONDS = 2.0  # a Cholesky costlier than this is never preferred to a cluster's products
_SINGLE_CONDITION = 6e6  # a float32 Cholesky preconditions up to this |K| / alpha
_FEWEST_STEPS = 2
_ROWS_PER_PRODUCT = 8  # if a product costs fewer rows, no factor can be built from rows


class Method(enum.Enum):
    DIAGONAL_CG = enum.auto()
    LOW_RANK_CG = enum.auto()
    SINGLE_CHOLESKY_CG = enum.auto()
    CHOLESKY = enum.auto()
    ELIMINATION = enum.auto()
    SPECTRAL = enum.auto()


class Attempt(NamedTuple):
    """An iteration is given up if it will take more than `rival_seconds`, the next attempt's."""

    method: Method
    rival_seconds: float = math.inf


DIRECT = (Attempt(Method.CHOLESKY), Attempt(Method.ELIMINATION), Attempt(Method.SPECTRAL))


def plan(
    costs: Costs, solver: str, has_shift: bool, is_reused: bool, condition: Callable[[], float]
) -> tuple[Attempt, ...]:
    """`solver` is "auto", "cholesky" or "cg". ``condition()`` gives about |K| / alpha, if needed.

    A system that `is_reused` is factored whenever the factor fits in memory.
    """
    if solver == "cholesky" or not has_shift:
        return DIRECT
    iteration = Method.LOW_RANK_CG if has_quick_rows(costs) else Method.DIAGONAL_CG
    extra_seconds = costs.cholesky(8) - costs.matrix.sweep
    if solver == "cg":
        return (Attempt(iteration),)
    fits = factor_bytes(costs.size) <= costs.budget
    # Only these solve an indefinite system, so they come last even where they are never preferred.
    attempts: tuple[Attempt, ...] = DIRECT if fits or costs.can_overdraw else ()
    if not costs.matrix.is_local and extra_seconds > _CLIENT_SECONDS:
        return (Attempt(iteration), *attempts)
    if fits and (is_reused or extra_seconds < _ITERATE_FROM_SECONDS):
        return DIRECT

    rival = costs.cholesky(8) if fits else math.inf
    if factor_bytes(costs.size, 4) < costs.room and has_quick_rows(costs):
        seconds = costs.single_cholesky(min(condition(), _SINGLE_CONDITION))
        if condition() <= _SINGLE_CONDITION and seconds < rival:
            attempts, rival = (Attempt(Method.SINGLE_CHOLESKY_CG, rival), *attempts), seconds
    steps = _FEWEST_STEPS if iteration is Method.LOW_RANK_CG else DIAGONAL_STEPS
    return (
        attempts if steps * costs.step(0, steps) > rival else (Attempt(iteration, rival), *attempts)
    )


def has_quick_rows(costs: Costs) -> bool:
    """Whether single rows cost far less than a product, as they do not for `Diffusion`."""
    return costs.matrix.row * min(_ROWS_PER_PRODUCT, costs.size / 2) <= costs.matrix.product()


def likely_seconds(costs: Costs) -> float:
    """A rough cost of the whole solution, to compare two systems that give the same model."""
    direct = costs.cholesky(8) if factor_bytes(costs.size) <= costs.budget else math.inf
    if direct < _ITERATE_FROM_SECONDS:
        return direct
    steps = LOW_RANK_STEPS if has_quick_rows(costs) else DIAGONAL_STEPS
    return min(steps * costs.step(0, steps), direct)
