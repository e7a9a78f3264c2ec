"""Finds principal components by the cheaper form, and projects on them."""

import numpy as np

from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, stable_signs
from mercer._linalg.solver import BLOCK
from mercer._matrix.centering import Center
from mercer._matrix.expansion import Expansion
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Gram, spread_rows
from mercer._models.pca.components import Components, Wanted, is_mostly_wanted
from mercer._models.pca.dual import TYPICAL_PASSES, by_kernel
from mercer._models.pca.primal import by_features, primal_seconds
from mercer._runtime.execution import serial_blas
from mercer._runtime.memory import fits_if_needed
from mercer._types import Array

_FEW_FEATURES = 400  # with no more, the primal form needs no comparison of costs


def principal_components(
    gram: Gram, n_components: float | None, dense: bool, tolerance: float, max_steps: int | None
) -> Components:
    """`n_components` is a count, a share of the trace if below 1, or None for all."""
    wanted = Wanted(None, n_components)
    if n_components is not None and n_components >= 1:
        wanted = Wanted(int(n_components), None)
    with serial_blas:
        features = gram.features(spread_rows(gram.shape[0]))
        if features and _prefers_features(gram, matrix := FeatureMatrix(features), wanted, dense):
            components = by_features(matrix, wanted)
        else:
            components = by_kernel(gram, wanted, dense, tolerance, max_steps)
    signs = stable_signs(components.vectors)
    components.vectors *= signs
    if components.axes is not None:
        components.axes *= signs
    return components


def _prefers_features(gram: Gram, features: FeatureMatrix, wanted: Wanted, dense: bool) -> bool:
    size, width = features.shape
    if width >= size or not fits_if_needed(BYTES_PER_ENTRY * width**2):
        return False
    count = wanted.first_count(size)
    if width <= _FEW_FEATURES or dense or is_mostly_wanted(count, size):
        return True
    iterating = TYPICAL_PASSES * gram.operator().cost.product(max(BLOCK, count // BLOCK))
    return primal_seconds(features) < iterating


def dual_axes(values: Array, vectors: Array) -> Array:
    """The coefficients of each axis, which add up to 0."""
    roots = np.sqrt(values)
    coef: Array = np.subtract(vectors, vectors.mean(axis=0), order="C")
    coef *= np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    return coef


def projection(gram: Gram, components: Components) -> Expansion:
    """The functions that project a sample on each axis."""
    coef = dual_axes(components.values, components.vectors)
    if components.offsets is not None:
        # With coefficients that sum to 0, centering leaves only a constant for each component.
        return Expansion.centered(gram, coef, -np.einsum("i,ij", components.offsets, coef))
    anchor = int(gram.typical_samples()[0])
    at_anchor = components.vectors[anchor] * np.sqrt(components.values)
    return Expansion(gram.kernel, gram.y, coef, at_anchor, anchor, components.axes)


def projection_on(gram: Gram, values: Array, vectors: Array) -> Expansion:
    """As `projection`, from the eigenpairs alone. It costs a pass over the matrix."""
    return projection(gram, Components(values, vectors, 0, Center(gram).offsets(gram.y)))
