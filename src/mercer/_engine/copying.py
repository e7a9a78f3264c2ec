"""Copies of large arrays, in pieces that Ctrl-C can come between."""

from typing import Any

import numpy as np

from mercer._types import Array

_PIECE_ENTRIES = 1 << 21


def contiguous(array: Array, dtype: Any) -> Array:
    """The array in that type, aligned and in C order. It is copied only if it must be."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return copied(array, dtype, "C")


def copied(array: Array, dtype: Any, order: Any = "K") -> Array:
    """As ``array.astype(dtype, order)``."""
    if array.size <= _PIECE_ENTRIES:
        return array.astype(dtype, order)
    result = np.empty_like(array, dtype, order)
    # Cutting across the result's slowest axis keeps each piece's writes together.
    source, target = (array, result) if result.flags.c_contiguous else (array.T, result.T)
    step = max(_PIECE_ENTRIES // target[0].size, 1)
    for start in range(0, len(target), step):
        target[start : start + step] = source[start : start + step]
    return result
