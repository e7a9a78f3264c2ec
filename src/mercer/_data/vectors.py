"""A checked number for each sample."""

from typing import Any

from mercer._data.rows import as_floats
from mercer._types import Array


def checked_vector(values: Any, name: str, size: int) -> Array:
    vector: Array = as_floats(
        values, name, accept_sparse=False, ensure_2d=False, ensure_all_finite=True
    )
    if vector.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},) to match K, not {vector.shape}.")
    return vector.astype(float)
