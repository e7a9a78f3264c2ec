"""Dense solvers for the systems that Cholesky refuses: indefinite and singular ones."""

import numpy as np
from scipy.linalg import lapack

from mercer._execution import serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import require_memory
from mercer._types import Array
from mercer.solvers.dense import eigenpairs, matmul


def solve_any(matrix: KernelMatrix, shift: Array, weights: Array, targets: Array) -> Array:
    """The solution of (K + diag(shift)) X = targets, or its weighted least-squares solution."""
    size = len(shift)
    require_memory(
        32 * size * size,
        f"Solving a singular or indefinite system of {size} rows",
        "A larger alpha or a positive definite kernel needs far less.",
    )
    roots = np.sqrt(weights)[:, None]
    system = matrix.toarray()
    system.flat[:: size + 1] += shift
    system *= roots
    system *= roots.T
    rounding = size * np.finfo(float).eps
    with serial_blas.lifted():
        factor, order, info = lapack.dsytrf(system.T, lwork=64 * size)
    if info == 0 and lapack.dsycon(factor, order, lapack.dlange("1", system.T))[0] > 10 * rounding:
        return np.asarray(roots * lapack.dsytrs(factor, order, roots * targets)[0])
    del factor
    values, vectors = eigenpairs(system)
    nonzero = np.abs(values) > rounding * np.abs(values).max()
    inverses = np.divide(1, values, out=np.zeros(size), where=nonzero)
    return np.asarray(
        roots * matmul(vectors, inverses[:, None] * matmul(vectors.T, roots * targets))
    )
