"""What the permutation tests share."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from mercer._formula.separation import ROUNDING
from mercer._runtime.execution import progress
from mercer._runtime.formats import by_public_name
from mercer._runtime.memory import memory_budget, require_memory
from mercer._types import Array, Indices

_TIE = 1e-12


class PermutationTest(NamedTuple):
    """The result of a permutation test.

    Attributes
    ----------
    statistic : float
    pvalue : float
        (1 + the number of permutations that reach the statistic) / (1 + n_permutations).
    null_distribution : ndarray of shape (n_permutations,)
    """

    statistic: float
    pvalue: float
    null_distribution: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return by_public_name(type(self), *self)


def permutation_test(
    statistics: Callable[[list[Indices]], Array],
    size: int,
    n_permutations: int,
    random_state: Any,
    *,
    bytes_each: float,
    seconds_each: float,
    scale: float,
    reserved: float = 0,
) -> PermutationTest:
    """`statistics` gets as many orders at once as fit, and sums terms of about the size `scale`."""
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    random, count = check_random_state(random_state), n_permutations + 1
    require_memory(bytes_each, f"A permutation of {size} samples", "Test fewer samples.")
    batch = max(1, int((memory_budget(reserved + count * bytes_each) - reserved) // bytes_each))
    values = np.empty(count)
    # A single pass shows its own bar.
    with progress("Permutations", 0 if batch >= count else count * seconds_each) as report:
        for first in range(0, count, batch):
            places = range(first, min(first + batch, count))
            orders = [random.permutation(size) if k else np.arange(size) for k in places]
            values[first : places.stop] = statistics(orders)
            report(places.stop / count)
    # An order that ties with the data must count, on whichever side its rounding falls.
    slack = _TIE * np.abs(values).max() + 4 * ROUNDING * scale
    pvalue = np.count_nonzero(values >= values[0] - slack) / count
    return PermutationTest(float(values[0]), float(pvalue), values[1:])
