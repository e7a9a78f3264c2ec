"""Dependence between paired samples.

HSIC is by Gretton et al. (2005), its unbiased form by Song et al. (2012), and centred alignment by
Cortes, Mohri and Rostamizadeh (2012).
"""

import functools
import math
from typing import Any

import numpy as np

from mercer._formula.separation import ROUNDING
from mercer._matrix.cached import WORTH_STORING_SECONDS
from mercer._matrix.centering import Center
from mercer._matrix.factored import Factored
from mercer._matrix.gram import Gram
from mercer._matrix.operator import Operator
from mercer._matrix.scaled import Scaled
from mercer._matrix.stored import StoredMatrix
from mercer._runtime.memory import fits_in_memory
from mercer._types import Array, Indices
from mercer.geometry._permutations import PermutationTest, permutation_test
from mercer.kernels._door import admit

# Reading a stored matrix in a permuted order beats computing it, if it is costly or stays in cache.
_CACHE_BYTES = 16e6
_UNBIASED_PAIRS = 4
_LEAST_SCALABLE = 1e-300  # smaller entries have lost their digits already
_SQUARABLE = 1e100  # entries within this factor of 1 have squares whose sums stay in float64


def hsic(
    X: Any, Y: Any, *, kernel: Any, kernel_y: Any = None, unbiased: bool = False, **params: Any
) -> float:
    """Compute the Hilbert-Schmidt independence criterion, <Kc, Lc> / n^2, in linear memory.

    Kc and Lc are the centred kernel matrices of `X` and `Y`, and <,> sums their entries' products.

    Parameters
    ----------
    X, Y : samples
        Equally many, in pairs.
    kernel : Kernel, str or callable
    kernel_y : Kernel, str or callable, optional
        The kernel on `Y`, if it is not `kernel`.
    unbiased : bool
        Use the U-statistic, which needs 4 pairs and may be negative.
    **params
        Parameters for `kernel`, if it is a name or a function. A rule for gamma is applied to `X`
        and to `Y` apart.

    Returns
    -------
    float
    """
    K, L = _centered(X, Y, kernel, kernel_y, params, unbiased)
    n, (total,) = K.size, K.inner_products([L], unbiased)
    return float(total / (n * (n - 3) if unbiased else n**2))


def alignment(
    X: Any, Y: Any, *, kernel: Any, kernel_y: Any = None, unbiased: bool = False, **params: Any
) -> float:
    """Compute the centred alignment, <Kc, Lc> / sqrt(<Kc, Kc> <Lc, Lc>), in linear memory.

    It is also known as CKA. With explicit features, as under the linear kernel, it takes linear
    time too. It is 0 if either set of samples is a single point in feature space.

    Parameters
    ----------
    X, Y, kernel, kernel_y, **params
        As for `hsic`.
    unbiased : bool
        Use the unbiased `hsic` for each of the three terms. Unrelated samples then score about 0,
        even with many features, and the result may be negative. It needs 4 pairs.

    Returns
    -------
    float
    """
    K, L = (M.of_unit_size() for M in _centered(X, Y, kernel, kernel_y, params, unbiased))
    shared, square = K.inner_products([L, K], unbiased)
    (other_square,) = L.inner_products([L], unbiased)
    value = shared * K.inverse_norm(square, unbiased) * L.inverse_norm(other_square, unbiased)
    return float(np.clip(value, -1, 1))


def hsic_test(
    X: Any,
    Y: Any,
    *,
    kernel: Any,
    kernel_y: Any = None,
    n_permutations: int = 999,
    random_state: Any = None,
    **params: Any,
) -> PermutationTest:
    """Test whether paired samples are independent, by pairing them anew.

    The statistic is the biased `hsic`. All permutations that fit in memory share one pass over
    the costlier of the two kernels.

    Parameters
    ----------
    X, Y, kernel, kernel_y, **params
        As for `hsic`.
    n_permutations : int
    random_state : int or RandomState, optional

    Returns
    -------
    PermutationTest
    """
    K, L = _centered(X, Y, kernel, kernel_y, params)
    return _test(K, L, 1 / K.size**2, n_permutations, random_state)


def alignment_test(
    X: Any,
    Y: Any,
    *,
    kernel: Any,
    kernel_y: Any = None,
    n_permutations: int = 999,
    random_state: Any = None,
    **params: Any,
) -> PermutationTest:
    """Do `hsic_test` with the centred `alignment` as its statistic. The p-value is the same.

    Parameters
    ----------
    X, Y, kernel, kernel_y, n_permutations, random_state, **params
        As for `hsic_test`.

    Returns
    -------
    PermutationTest
    """
    K, L = (M.of_unit_size() for M in _centered(X, Y, kernel, kernel_y, params))
    factor = math.prod(M.inverse_norm(*M.inner_products([M])) for M in (K, L))
    return _test(K, L, factor, n_permutations, random_state)


class _Centered:
    """A centred matrix. `removed` is the size of what centering took off each entry."""

    def __init__(self, gram: Gram, matrix: Operator, removed: float) -> None:
        self.gram, self.matrix, self.removed, self.size = gram, matrix, removed, matrix.shape[0]

    @functools.cached_property
    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def of_unit_size(self) -> "_Centered":
        """A multiple whose squares stay inside float64."""
        size = self.removed + float(np.abs(self.diagonal).max())
        if 1 / _SQUARABLE < size < _SQUARABLE or size < _LEAST_SCALABLE:
            return self
        scaled = Scaled(self.matrix, np.full(self.size, size**-0.5))
        return _Centered(self.gram, scaled, self.removed / size)

    def inner_products(self, others: list["_Centered"], unbiased: bool = False) -> Array:
        """Sums of the products of entries. The U-statistic leaves the diagonals out."""
        totals = self.matrix.inner_products([other.matrix for other in others])
        if unbiased:
            # Without its diagonal entry, a centred row sums to minus that entry.
            n, u, v = self.size, self.diagonal, np.array([other.diagonal for other in others])
            totals += u.sum() * v.sum(axis=1) / ((n - 1) * (n - 2)) - n / (n - 2) * np.einsum(
                "ki,i", v, u
            )
        return totals

    def inverse_norm(self, square: float, unbiased: bool = False) -> float:
        """0 if the norm is no larger than the rounding that went into it."""
        noise = (4 * ROUNDING * self.size * self.removed) ** 2
        if unbiased:
            noise += 4 * ROUNDING * float((self.diagonal**2).sum())
        return 1 / math.sqrt(square) if square > noise else 0


def _centered(
    X: Any, Y: Any, kernel: Any, kernel_y: Any, params: dict[str, Any], unbiased: bool = False
) -> list[_Centered]:
    at_least = _UNBIASED_PAIRS if unbiased else 1
    for_y = (kernel, params) if kernel_y is None else (kernel_y, {})
    kernel_y, (y,) = admit(*for_y, {"Y": Y}, at_least=at_least)
    kernel, (x,) = admit(kernel, params, {"X": X}, at_least=at_least)
    if len(x) != len(y):
        raise ValueError(f"The samples must be paired, but X has {len(x)} and Y has {len(y)}.")
    sides = []
    for gram in Gram(kernel, x), Gram(kernel_y, y):
        center = Center(gram)
        sides.append(_Centered(gram, center.centered(gram), center.size))
    return sides


def _test(
    K: _Centered, L: _Centered, factor: float, n_permutations: int, random_state: Any
) -> PermutationTest:
    n = K.size
    costs = [M.matrix.block(np.arange(n), None).cost.entry for M in (K, L)]
    swapped = costs[0] < costs[1]
    fixed, moving = (L, K) if swapped else (K, L)
    matrix, size = moving.matrix, 8 * n * n
    worth_storing = size <= _CACHE_BYTES or min(costs) > WORTH_STORING_SECONDS
    is_linear = isinstance(fixed.matrix, Factored) and fixed.matrix.has_quick_inner_product(matrix)
    if is_stored := worth_storing and not is_linear and fits_in_memory(2 * size):
        matrix = StoredMatrix.of(matrix.toarray(), matrix.kernel)

    def statistics(orders: list[Indices]) -> Array:
        orders = [np.argsort(order) for order in orders] if swapped else orders
        return factor * fixed.matrix.inner_products([matrix.block(o, o) for o in orders])

    # A permuted collection holds its samples again, in up to three prepared forms.
    features = 0 if is_stored or is_linear else getattr(moving.gram.x.data, "size", 16 * n)
    spreads = [np.abs(M.diagonal).mean() for M in (fixed, moving)]
    return permutation_test(
        statistics,
        n,
        n_permutations,
        random_state,
        bytes_each=24 * (n + features),
        seconds_each=moving.matrix.cost.product(),
        scale=factor * n * n * (fixed.removed * spreads[1] + moving.removed * spreads[0]),
        reserved=size if is_stored else 0,
    )
