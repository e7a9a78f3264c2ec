"""Dense solvers for the systems that Cholesky refuses: indefinite and singular ones."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._matrix.arrays import add_product, matmul
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.memory import require_memory
from mercer._types import Array

_PANEL = 128
_PROBES = 4
_JITTER = 1e-8  # an alpha this small is meant as 0, so least squares is what was asked for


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
    largest = np.abs(values).max()
    # Rounding spreads the zero eigenvalues to both sides, so the negative ones measure it.
    spread = -values[np.abs(values) <= rounding * largest].min(initial=0)
    noise = max(4 * spread, min(size, 16) * np.finfo(float).eps * largest)
    resolved, projections = np.abs(values) > noise, matmul(vectors.T, roots * targets)
    lost = np.abs(projections[~resolved]).max(axis=0, initial=0)
    alpha = (shift * weights).min()
    if _JITTER < alpha < 1000 * noise and (lost > 1e-3 * np.abs(projections).max(axis=0)).any():
        raise lost_in_rounding(f"{alpha:.3g}")
    inverses = np.divide(1, values, out=np.zeros(size), where=resolved)
    return np.asarray(roots * matmul(vectors, inverses[:, None] * projections))


def lost_in_rounding(alpha: object) -> ValueError:
    return ValueError(
        f"alpha={alpha} is lost in the rounding of the kernel's values. "
        "Raise it, or standardise the features."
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
