"""Dependence between paired samples: HSIC and centred alignment."""

import dataclasses
import math
from typing import Any

import numpy as np

from mercer._engine.jobs.tally import Overlaps
from mercer._engine.source import Gathered, Source
from mercer._matrix.distances import ROUNDING
from mercer._matrix.gram import WORTH_STORING_SECONDS, KernelMatrix
from mercer._runtime import sweeps
from mercer._runtime.execution import run
from mercer._runtime.memory import memory_budget
from mercer._types import Array, Indices
from mercer.geometry._common import checked_samples
from mercer.geometry._permutations import PermutationTest, permutation_test
from mercer.kernels._names import as_kernel

# Reading a stored matrix in a permuted order beats computing it, if it is dear or stays in cache.
_CACHE_BYTES = 16e6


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
        Parameters for `kernel`, if it is a name or a function.

    Returns
    -------
    float
    """
    K, L = _centered(X, Y, kernel, kernel_y, params, at_least=4 if unbiased else 1)
    n, total = len(K.x), _overlaps(K.source, L.source)[0]
    if not unbiased:
        return float(total / n**2)
    # The U-statistic drops the diagonals, and what is left of a centred row sums to minus that.
    u, v = K.diagonal(), L.diagonal()
    total += u.sum() * v.sum() / ((n - 1) * (n - 2)) - n / (n - 2) * (u @ v)
    return float(total / (n * (n - 3)))


def alignment(X: Any, Y: Any, *, kernel: Any, kernel_y: Any = None, **params: Any) -> float:
    """Compute the centred alignment, <Kc, Lc> / sqrt(<Kc, Kc> <Lc, Lc>), in linear memory.

    It is 0 if either set of samples is a single point in feature space.

    Parameters
    ----------
    X, Y, kernel, kernel_y, **params
        As for `hsic`.

    Returns
    -------
    float
    """
    K, L = map(_of_unit_size, _centered(X, Y, kernel, kernel_y, params))
    shared, square = _overlaps(K.source, L.source, K.source)
    value = shared * _inverse_norm(K, square) * _inverse_norm(L, _overlaps(L.source, L.source)[0])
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
    the dearer of the two kernels.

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
    return _test(K, L, 1 / len(K.x) ** 2, n_permutations, random_state)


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
    K, L = map(_of_unit_size, _centered(X, Y, kernel, kernel_y, params))
    factor = math.prod(_inverse_norm(M, _overlaps(M.source, M.source)[0]) for M in (K, L))
    return _test(K, L, factor, n_permutations, random_state)


def _centered(
    X: Any, Y: Any, kernel: Any, kernel_y: Any, params: dict[str, Any], at_least: int = 1
) -> tuple[KernelMatrix, KernelMatrix]:
    kernel = as_kernel(kernel, params)
    kernel_y = kernel if kernel_y is None else as_kernel(kernel_y, {})
    x, y = checked_samples(kernel, X, "X", at_least), checked_samples(kernel_y, Y, "Y", at_least)
    if len(x) != len(y):
        raise ValueError(f"The samples must be paired, but X has {len(x)} and Y has {len(y)}.")
    return KernelMatrix(kernel, x, x).centered(), KernelMatrix(kernel_y, y, y).centered()


def _of_unit_size(matrix: KernelMatrix) -> KernelMatrix:
    """A multiple whose squares stay inside float64."""
    assert matrix.offsets is not None
    size = _removed(matrix) + float(np.abs(matrix.diagonal()).max())
    if 1e-100 < size < 1e100 or size < 1e-300:
        return matrix
    offsets = matrix.offsets[0] / size, matrix.offsets[1] / size
    return dataclasses.replace(matrix, kernel=matrix.kernel * (1 / size), offsets=offsets)


def _overlaps(source: Source, *others: Source) -> Array:
    return sweeps.narrowed(run(Overlaps(source, others), "Kernel sums").result, np.float64)


def _removed(matrix: KernelMatrix) -> float:
    """The size of what centering took off each entry, and so of the rounding that it left."""
    assert matrix.offsets is not None
    return 2 * float(np.abs(matrix.offsets[0]).mean())


def _inverse_norm(matrix: KernelMatrix, square: float) -> float:
    norm = math.sqrt(square)
    return 1 / norm if norm > 4 * ROUNDING * len(matrix.x) * _removed(matrix) else 0


def _test(
    K: KernelMatrix, L: KernelMatrix, factor: float, n_permutations: int, random_state: Any
) -> PermutationTest:
    n = len(K.x)
    costs = [M.block(np.arange(n), None).source.entry_seconds for M in (K, L)]
    swapped = costs[0] < costs[1]
    fixed, moving = (L, K) if swapped else (K, L)
    size = 8 * n * n
    worth_storing = size <= _CACHE_BYTES or min(costs) > WORTH_STORING_SECONDS
    stored = moving.toarray() if worth_storing and memory_budget(2 * size) == 2 * size else None

    def statistics(orders: list[Indices]) -> Array:
        orders = [np.argsort(order) for order in orders] if swapped else orders
        sources = [
            moving.block(order, order).source
            if stored is None
            else Gathered(stored, order, order, True)
            for order in orders
        ]
        return factor * _overlaps(fixed.source, *sources)

    # A permuted collection holds its samples again, in up to three prepared forms.
    features = getattr(moving.x.data, "size", 16 * n) if stored is None else 0
    spreads = [np.abs(M.diagonal()).mean() for M in (fixed, moving)]
    return permutation_test(
        statistics,
        n,
        n_permutations,
        random_state,
        bytes_each=24 * (n + features),
        seconds_each=moving.product_seconds,
        scale=factor * n * n * (_removed(fixed) * spreads[1] + _removed(moving) * spreads[0]),
        reserved=0 if stored is None else size,
    )
