"""Products of ordinary arrays, on the engine's threads.

Solvers hold BLAS at one thread: its idle workers would otherwise spin against the engine's.
"""

from typing import Any

import numpy as np
from scipy import sparse

from mercer._engine.jobs.cross_product import SparseCrossProduct
from mercer._engine.jobs.factor import Gemm
from mercer._engine.jobs.kmeans import Nearest
from mercer._engine.jobs.product import MatrixProduct
from mercer._engine.simd import loops
from mercer._engine.source import Stored
from mercer._engine.sources.sparse import Csr
from mercer._runtime import sweeps
from mercer._runtime.execution import run
from mercer._types import Array, Indices

_SMALL_WORK = 1.2e6  # multiplications, below which threads gain nothing
_FEW_COLUMNS = 24


def matmul(a: Array, b: Array) -> Array:
    """``a @ b`` in the precision of a."""
    if a.size * max(b.shape[1], 4) < _SMALL_WORK:
        return np.asarray(a @ b.astype(a.dtype, copy=False))
    if b.shape[1] <= _FEW_COLUMNS:
        plain, transposed = _as_rows(a)
        product = run(MatrixProduct(Stored(plain, a.itemsize), b, transposed)).result
        return product.astype(a.dtype, copy=False)
    return add_product(np.empty((len(a), b.shape[1]), a.dtype), 1, a, b, beta=0)


def add_product(
    out: Array, alpha: float, a: Array, b: Array, beta: float = 1, upper: bool = False
) -> Array:
    """``out = beta out + alpha a @ b``. With `upper`, only that triangle is sure to be updated."""
    left, right = (_as_rows(factor.astype(out.dtype, copy=False)) for factor in (a, b))
    run(Gemm(alpha, *left, *right, beta, out, upper))
    return out


def add_cross_product(out: Array, left: Any, right: Any, upper: bool = False) -> None:
    """``out += left.T @ right``, each dense or sparse. `upper` is as for `add_product`."""
    if not (sparse.issparse(left) or sparse.issparse(right)):
        add_product(out, 1, left.T, right, upper=upper)
    elif not (sparse.issparse(left) and sparse.issparse(right)):
        out += left.T @ right
    else:
        factors = left.T.tocsr(), right if right.has_sorted_indices else right.sorted_indices()
        transposed, rows = (Csr(m.indptr, m.indices, m.data, m.shape[1]) for m in factors)
        run(SparseCrossProduct(transposed, rows, out, upper))


def gramian(a: Array) -> Array:
    """``a.T @ a`` in float64."""
    upper = add_product(np.zeros((a.shape[1],) * 2, a.dtype), 1, a.T, a, upper=True)
    return mirrored(upper)


def mirrored(upper: Array) -> Array:
    """The symmetric matrix with this upper triangle, in float64."""
    return sweeps.entries(Stored(upper, 8, True))


def largest_magnitude(array: Array) -> float:
    """Of a contiguous array, with no temporary one."""
    return max(map(abs, loops.extent(array)))


def nearest_centres(sums: Array, members: Indices, weights: Array) -> tuple[Indices, Array, Array]:
    """From each cluster's weighted sums of the kernel over its `members`, for each sample.

    Gives each sample's nearest centre, its squared distance less k(x, x), and each centre's squared
    norm, which is infinite if it has no members.
    """
    nearest = run(Nearest(sums, members, weights))
    return nearest.labels, nearest.least, nearest.norms


def _as_rows(array: Array) -> tuple[Array, bool]:
    if loops.has_plain_rows(array):
        return array, False
    if loops.has_plain_rows(array.T):
        return array.T, True
    return np.array(array, order="C"), False
