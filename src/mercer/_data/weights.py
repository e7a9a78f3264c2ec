"""Checked sample weights."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight

from mercer._data.containers import as_parameter, as_targets, require_unmasked
from mercer._data.floats import as_floats
from mercer._types import Array


def checked_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    require_unmasked(sample_weight, "sample_weight")
    given = as_parameter(as_targets(sample_weight))
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = as_floats(given, "sample_weight", ensure_2d=False)
    weights: Array = _check_sample_weight(given, np.empty((count, 0)), dtype=np.float64)
    if not np.isfinite(weights).all():
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if (weights < 0).any():
        where = int(weights.argmin())
        raise ValueError(f"sample_weight[{where}] is {weights[where]}, but none may be negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights.copy()
