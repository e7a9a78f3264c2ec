"""Products of ordinary arrays, on the engine's threads.

Solvers hold BLAS at one thread: its idle workers would otherwise spin against the engine's.
"""

import numpy as np

from mercer._engine.jobs.factor import Gemm
from mercer._engine.jobs.product import MatrixProduct
from mercer._engine.simd import loops
from mercer._engine.source import Stored
from mercer._runtime.execution import run
from mercer._types import Array

# The cost model's unit: one float64 multiplication in a large BLAS call, on one thread.
MULTIPLY_SECONDS = 4.8e-11
READ_SECONDS = 8e-10  # one float64 from memory

_SMALL_WORK = 3e5
_FEW_COLUMNS = 24


def matmul(a: Array, b: Array) -> Array:
    """``a @ b`` in the precision of a."""
    if a.size * max(b.shape[1], 4) < _SMALL_WORK * 4:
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


def gramian(a: Array) -> Array:
    """``a.T @ a`` in float64."""
    upper = add_product(np.zeros((a.shape[1],) * 2, a.dtype), 1, a.T, a, upper=True)
    upper = np.triu(upper).astype(float, copy=False)
    return upper + np.triu(upper, 1).T


def _as_rows(array: Array) -> tuple[Array, bool]:
    if loops.has_plain_rows(array):
        return array, False
    if loops.has_plain_rows(array.T):
        return array.T, True
    return np.array(array, order="C"), False
