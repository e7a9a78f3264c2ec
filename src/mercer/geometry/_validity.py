"""What only the eigenvalues of a stored kernel matrix can tell."""

import dataclasses
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import check_scalar

from mercer._data.floats import as_floats
from mercer._linalg.dense.symmetric import (
    BYTES_PER_ENTRY,
    eigenpairs,
    least_eigenvalue,
    stable_signs,
)
from mercer._runtime.formats import Versioned
from mercer._runtime.memory import require_memory
from mercer._types import EPSILON, Array

# Kernel values computed elsewhere are seldom right to the last digit.
_ENTRY_ROUNDINGS = 16
_BAND_ROWS = 128


@dataclasses.dataclass(frozen=True)
class Validity(Versioned):
    """Whether a matrix is a kernel matrix. It is true if so.

    Attributes
    ----------
    symmetric : bool
    smallest_eigenvalue : float
        Of (K + K') / 2.
    tolerance : float
        How far below 0 that may lie.
    """

    symmetric: bool
    smallest_eigenvalue: float
    tolerance: float

    def __bool__(self) -> bool:
        return self.symmetric and self.smallest_eigenvalue >= -self.tolerance


def validity(K: Any, *, tolerance: float | None = None) -> Validity:
    """Say whether a matrix is symmetric and positive semidefinite, within rounding.

    Parameters
    ----------
    K : array-like of shape (n, n)
    tolerance : float, optional
        The largest asymmetry and negative eigenvalue to put down to rounding. By default, what a
        few roundings of each entry in the precision of `K`, and those of the solver, can cause.

    Returns
    -------
    Validity
    """
    matrix, symmetric, tolerance = _symmetrized(_checked(K, 8), tolerance)
    return Validity(symmetric, least_eigenvalue(matrix), tolerance)


def explicit_features(K: Any, *, tolerance: float | None = None) -> Array:
    """Compute F = V sqrt(Lambda) from K = V Lambda V', so that F F' = K.

    Parameters
    ----------
    K : array-like of shape (n, n)
        A valid kernel matrix.
    tolerance : float, optional
        As for `validity`.

    Returns
    -------
    ndarray of shape (n, rank)
        Columns by falling eigenvalue, down to those that rounding alone could make. The largest
        entry of each is positive.
    """
    given = _checked(K, BYTES_PER_ENTRY)
    matrix, symmetric, tolerance = _symmetrized(given, tolerance)
    if not symmetric:
        raise ValueError("K is not symmetric, so no features give it.")
    values, vectors = eigenpairs(matrix)
    del matrix
    if values[-1] < -tolerance:
        raise ValueError(f"K has the eigenvalue {values[-1]:.3g}, so no features give it.")
    # Rounding spreads the zero eigenvalues to both sides, so the negative ones measure it.
    noise = max(-4 * values[-1], _ENTRY_ROUNDINGS * EPSILON * values[0])
    real = slice(np.count_nonzero(values > noise))
    features: Array = vectors[:, real] * (stable_signs(vectors[:, real]) * np.sqrt(values[real]))
    return features.astype(given.dtype, copy=False)


def _checked(K: Any, bytes_per_entry: int) -> Array:
    matrix: Array = as_floats(
        K, "K", accept_sparse=False, ensure_all_finite=True, ensure_min_samples=1
    )
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"K must be square, not {matrix.shape}.")
    way_out = "A kernel's definiteness() needs no matrix, and KernelPCA finds leading features."
    require_memory(bytes_per_entry * matrix.size, f"The spectrum of {len(matrix)} samples", way_out)
    return matrix


def _symmetrized(matrix: Array, tolerance: float | None) -> tuple[Array, bool, float]:
    """(K + K') / 2 in float64, whether K is within the tolerance of that, and the tolerance."""
    mean, asymmetry = np.empty(matrix.shape), 0.0
    for start in range(0, len(matrix), _BAND_ROWS):
        band = slice(start, start + _BAND_ROWS)
        half_gap = np.subtract(matrix[:, band].T, matrix[band], out=mean[band], dtype=float)
        half_gap /= 2
        asymmetry = max(asymmetry, half_gap.max())
        half_gap += matrix[band]
    if tolerance is None:
        rounding = _ENTRY_ROUNDINGS * float(np.finfo(matrix.dtype).eps)
        rounding += len(matrix) * EPSILON
        tolerance = rounding * float(linalg.norm(mean.ravel()))
    if not check_scalar(tolerance, "tolerance", Real) >= 0:
        raise ValueError(f"tolerance must be a number >= 0, not {tolerance}.")
    return mean, bool(asymmetry <= tolerance), float(tolerance)
