"""Dense solvers for the systems that Cholesky refuses: indefinite and singular ones."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mercer._matrix import KernelMatrix
from mercer._memory import require_memory
from mercer._types import Array
from mercer.solvers.dense import add_product, matmul
from mercer.solvers.symmetric import BYTES_PER_ENTRY, eigenpairs

_PANEL = 128
_PROBES = 4


def solve_any(matrix: KernelMatrix, shift: Array, weights: Array, targets: Array) -> Array:
    """The solution of (K + diag(shift)) X = targets, or its weighted least-squares solution."""
    size, roots = len(shift), np.sqrt(weights)[:, None]
    require_memory(
        BYTES_PER_ENTRY * size * size,
        f"Solving a singular or indefinite system of {size} rows",
        "A larger alpha or a positive definite kernel needs far less.",
    )

    def system() -> Array:
        array = matrix.weighted_array(weights)
        array.flat[:: size + 1] += shift * weights
        return array

    rounding = size * np.finfo(float).eps
    array, probes = system(), np.random.default_rng(0).standard_normal((size, _PROBES))
    # Random vectors measure the norms of the matrix and of its inverse.
    probes *= np.abs(matmul(array, probes)).max()
    solution = np.hstack([probes, roots * targets])
    if _eliminate(array, solution) and np.abs(solution[:, :_PROBES]).max() * rounding < 0.1:
        return np.asarray(roots * solution[:, _PROBES:])
    del array
    values, vectors = eigenpairs(system())
    nonzero = np.abs(values) > rounding * np.abs(values).max()
    inverses = np.divide(1, values, out=np.zeros(size), where=nonzero)
    return np.asarray(
        roots * matmul(vectors, inverses[:, None] * matmul(vectors.T, roots * targets))
    )


def _eliminate(array: Array, columns: Array) -> bool:
    """Solve in place with partial pivoting, in panels that Ctrl-C can come between."""
    panels = [slice(start, start + _PANEL) for start in range(0, len(array), _PANEL)]
    for panel in panels:
        factors, swaps, info = lapack.dgetrf(array[panel.start :, panel])
        if info:
            return False
        order = np.arange(len(factors))
        for i, j in enumerate(swaps.tolist()):
            order[i], order[j] = order[j], order[i]
        (moved,) = (order != np.arange(len(order))).nonzero()
        array[panel, panel] = square = factors[: len(swaps)]
        for rest in array[panel.start :, panel.stop :], columns[panel.start :]:
            rest[moved] = rest[order[moved]]
            rest[:_PANEL] = linalg.blas.dtrsm(1, square, rest[:_PANEL].T, 1, 1, 1, diag=1).T
            add_product(rest[_PANEL:], -1, factors[_PANEL:], rest[:_PANEL])
    for panel in reversed(panels):
        columns[panel] = lapack.dtrtrs(array[panel, panel], columns[panel])[0]
        add_product(columns[: panel.start], -1, array[: panel.start, panel], columns[panel])
    return True
