"""The maximum mean discrepancy between two samples."""

from typing import Any

import numpy as np

from mercer._matrix.gram import Gram
from mercer._runtime import rates
from mercer._types import Array, Indices
from mercer.geometry._common import centering_form, squared_norms
from mercer.geometry._permutations import PermutationTest, permutation_test
from mercer.kernels._door import admit


def squared_mmd(X: Any, Y: Any, *, kernel: Any, unbiased: bool = False, **params: Any) -> float:
    """Compute MMD^2 = mean k(x, x') + mean k(y, y') - 2 mean k(x, y), in linear memory.

    It is the squared distance between the two centres of mass.

    Parameters
    ----------
    X, Y : samples
    kernel : Kernel, str or callable
    unbiased : bool
        Leave each sample's pair with itself out of the first two means. The result may then be
        negative.
    **params
        Parameters for a name or a function. A rule for gamma reads the pooled samples.

    Returns
    -------
    float
    """
    kernel, (x, y) = admit(kernel, params, {"X": X, "Y": Y}, at_least=1 + unbiased, pooled=True)
    across, form = Gram(kernel, x, y), centering_form(kernel, [x, y])
    means = [np.full((len(side), 1), 1 / len(side)) for side in (x, y)]
    total = -2 * across.operator(form).forms(*means)[0]
    for side, mean in zip((x, y), means, strict=True):
        within = Gram(kernel, side).operator(form)
        square = within.forms(mean, mean)[0]
        total += square + ((square - within.diagonal().mean()) / (len(side) - 1) if unbiased else 0)
    return float(total if unbiased or across.definiteness == "indefinite" else max(total, 0))


def mmd_test(
    X: Any,
    Y: Any,
    *,
    kernel: Any,
    n_permutations: int = 999,
    random_state: Any = None,
    **params: Any,
) -> PermutationTest:
    """Test whether two samples come from one distribution, by dealing them out anew.

    The statistic is the biased `squared_mmd`. All permutations that fit in memory share one pass
    over the kernel's values.

    Parameters
    ----------
    X, Y : samples
    kernel : Kernel, str or callable
    n_permutations : int
    random_state : int or RandomState, optional
    **params
        Parameters for a name or a function. A rule for gamma reads the pooled samples.

    Returns
    -------
    PermutationTest
    """
    kernel, (x, y) = admit(kernel, params, {"X": X, "Y": Y}, at_least=1, pooled=True)
    n, size, form = len(x), len(x) + len(y), centering_form(kernel, [x, y])

    def statistics(orders: list[Indices]) -> Array:
        in_x = np.array([order < n for order in orders]).T.copy()
        contrasts = np.where(in_x, 1 / n, -1 / len(y))
        return squared_norms(kernel, [(x, contrasts[:n]), (y, contrasts[n:])], form)

    diagonals = [Gram(kernel, side).tiles(form).diagonal() for side in (x, y)]
    first_row = Gram(kernel, x.take(np.arange(1)), y).tiles(form).toarray()
    return permutation_test(
        statistics,
        size,
        n_permutations,
        random_state,
        bytes_each=18 * size,
        seconds_each=rates.MULTIPLY * size**2 / 2,
        scale=max(np.abs(np.concatenate(diagonals)).mean(), np.abs(first_row).mean()),
    )
