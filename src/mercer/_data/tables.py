"""Samples given as a table."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.samples import Samples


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


def as_list(samples: Samples) -> list[Any]:
    """The samples of a list, an array or a Series, as Python objects and by position."""
    data = samples.data
    if isinstance(data, list):
        return data
    # One column, such as `on` selects, holds a sample in each cell.
    if data.shape[1:] == (1,) and (cells := np.asarray(data)).dtype.kind in "OSTU":
        return list(cells[:, 0].tolist())
    if sparse.issparse(data) or (len(data.shape) == 2 and hasattr(data, "columns")):
        raise TypeError(f"{samples.name} is a table: pass one column, or choose it with `on`.")
    return data.tolist() if isinstance(data, np.ndarray) else list(data)
