"""Principal components from explicit features, in time linear in the number of samples."""

import numpy as np
from scipy.linalg import lapack

from mercer._linalg.dense.orthogonal import reduce
from mercer._linalg.dense.symmetric import eigenpairs
from mercer._matrix.features import FeatureMatrix
from mercer._models.pca.components import (
    NEGLIGIBLE_SHARE,
    ROUNDING_MARGIN,
    Components,
    Wanted,
    reorthogonalized,
)
from mercer._runtime import rates
from mercer._runtime.memory import require_memory
from mercer._types import EPSILON, Array

# The covariance gives an eigenvalue to nine digits down to this share of the greatest.
_RESOLVED_SHARE = 1e-7
_UNEVEN_SQUARES = 1e-4  # columns whose variances differ by more can hide components
_MOST_GRADED_FEATURES = 400  # Jacobi's method cannot be interrupted


def primal_seconds(features: FeatureMatrix) -> float:
    return features.cross_product_seconds(features) + 3 * features.shape[1] ** 3 * rates.MULTIPLY


def by_features(raw: FeatureMatrix, wanted: Wanted) -> Components:
    size, width = raw.shape
    features = raw.kept().centered(np.ones(size))
    assert features.mean is not None
    covariance = features.gramian()
    trace, squares = float(covariance.trace()), covariance.diagonal().copy()
    rounding = EPSILON * (trace + size * features.mean @ features.mean)
    values, axes = eigenpairs(covariance, min(wanted.count or width, width))
    if wanted.share:
        values = values[: wanted.enough(values, trace, rounding)]
    is_real = values > max(ROUNDING_MARGIN * rounding, NEGLIGIBLE_SHARE * values[0])
    is_uneven = squares[squares > 0].min(initial=np.inf) < _UNEVEN_SQUARES * squares.max()
    if values[-1] < _RESOLVED_SHARE * values[0] and is_uneven and width <= _MOST_GRADED_FEATURES:
        values, axes = _graded_eigenpairs(features.about(None), len(values))
        # Rounding is measured against the columns that an axis lies in, and not the largest.
        is_real = values > NEGLIGIBLE_SHARE * (np.abs(squares) @ axes**2)
    values, axes = values[is_real], axes[:, : len(is_real)][:, is_real]
    # A count is filled up with components of eigenvalue 0, and a share gets at least one.
    fewest = 0 if wanted.is_all else min(wanted.count or 1, size)
    count = max(fewest, len(values))
    require_memory(32.0 * size * count, f"Finding {count} components", "Ask for fewer.")
    vectors = features @ (axes / np.sqrt(values))
    if missing := count - len(values):
        # Any vectors outside the span of the others have the eigenvalue 0.
        random = np.random.default_rng(0).standard_normal((size, missing))
        vectors = reorthogonalized(np.hstack([vectors, random / np.sqrt(size)]))
    if count:
        vectors = reorthogonalized(vectors)
    return Components(
        np.pad(values, (0, missing)), vectors, trace, axes=np.pad(axes, [(0, 0), (0, missing)])
    )


def _graded_eigenpairs(raw: FeatureMatrix, count: int) -> tuple[Array, Array]:
    """Up to `count`, each accurate relative to its own size (Drmač and Veselić, 2008)."""
    size = raw.shape[0]
    rows = reduce(raw, np.ones(size), np.empty((size, 0)), centered=True).rows
    if not len(rows):
        return np.empty(0), rows.T
    singular_values, axes, _, scaling, _, failure = lapack.dgejsv(rows.T, joba=2, jobv=3)
    if failure:
        raise np.linalg.LinAlgError("The singular values have not converged.")
    return (singular_values[:count] * (scaling[0] / scaling[1])) ** 2, axes[:, :count]
