"""Samples given as a table."""

from typing import Any

import numpy as np


def as_table(data: Any, other_type: type | None = None) -> Any:
    """Lists of numbers become an array. Other lists do too, if given the type for that."""
    if not isinstance(data, list):
        return data
    if all(isinstance(row, list | np.ndarray) for row in data) and len(set(map(len, data))) == 1:
        cells = np.array(data, dtype=object)
        if all(isinstance(cell, int | float | np.number) for cell in cells.flat):
            numbers = np.array(data)
            return numbers if (numbers == cells).all() else cells  # identifiers stay whole
    return data if other_type is None else np.array(data, dtype=other_type)
