"""Distances in feature space, where rounding must not pass for a difference."""

from typing import Any

import numpy as np

from mercer._formula.expression import Expression, maximum, sqrt
from mercer._formula.pair import Pair
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Form, Gram
from mercer._matrix.tiled import Tiled
from mercer._runtime import sweeps
from mercer._types import Array

# The kernel values may have been rounded to float32 before we saw them.
_SURELY_NEGATIVE = 1e-5
_ENTRY_ERROR = 1e-12  # the accuracy contract, relative to k(x, x)


def self_similarities(gram: Gram, form: Form) -> Array:
    """k(x, x) for the samples on the left."""
    return Gram(gram.kernel, gram.x).tiles(form).diagonal()


def squared_distances(gram: Gram) -> Array:
    """k(x, x) + k(y, y) - 2 k(x, y), and 0 where that is positive by rounding alone."""
    return Tiled(gram.kernel, gram.kernel.feature_distance_formula, gram.x, gram.y).toarray()


def checked_distances(gram: Gram, squared: bool, dtype: Any) -> Array:
    """Raises if the kernel makes a square negative, by more than rounding."""
    kernel, form = gram.kernel, Form.FOR_CENTERING

    def clipped(pair: Pair) -> Expression:
        squares = maximum(kernel.feature_distance_formula(pair), 0)
        return squares if squared else sqrt(squares)

    if _is_assured(gram, form):
        return Tiled(kernel, clipped, gram.x, gram.y).toarray(dtype)
    diagonals = (self_similarities(side, form) for side in (gram, gram.between(gram.y)))
    scale = sum(np.abs(diagonal).max(initial=0) for diagonal in diagonals)
    values = non_negative(squared_distances(gram), gram, form, scale)
    return sweeps.narrowed(values if squared else np.sqrt(values, out=values), dtype)


def _is_assured(gram: Gram, form: Form) -> bool:
    grade = gram.definiteness
    return grade == "positive" or (grade == "conditional" and form is not Form.PLAIN)


def non_negative(squares: Array, gram: Gram, form: Form, scale: float) -> Array:
    """Clip squared lengths at 0, in place. `scale` is the size of the terms that made them."""
    if (least := squares.min(initial=0)) < -_SURELY_NEGATIVE * scale and not _is_assured(
        gram, form
    ):
        raise ValueError(
            f"A squared length in feature space is {least:.3g}: "
            f"{gram.kernel!r} is not positive semidefinite on these samples."
        )
    return np.maximum(squares, 0, out=squares)


def beyond_features(gram: Gram) -> Array:
    """What k(x, x) has beyond the features that the right side knows, such as new substrings."""
    features = gram.features()
    assert features is not None
    diagonal = self_similarities(gram, Form.PLAIN)
    excess = diagonal - FeatureMatrix(features).row_squares()
    return np.where(excess > _ENTRY_ERROR * diagonal, excess, 0)
