"""Samples given as a table, or as a sequence of objects."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.containers import as_array, column_names, is_array_like, table_columns
from mercer._data.samples import Samples


def as_table(data: Any, other_type: type | None = None) -> Any:
    """Lists of numbers become an array. Other lists do too, if given the type for that."""
    if not isinstance(data, list):
        return data
    if all(map(_is_row, data)) and len(set(map(len, data))) == 1:
        cells = np.array(data, dtype=object)
        if all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells.flat):
            numbers = np.array(data)
            return numbers if (numbers == cells).all() else cells  # identifiers stay whole
    return data if other_type is None else np.array(data, dtype=other_type)


def _is_row(row: Any) -> bool:
    return isinstance(row, list) or (is_array_like(row) and len(getattr(row, "shape", ())) > 0)


def as_list(samples: Samples) -> list[Any]:
    """The samples of any container, as Python objects and by position."""
    data = samples.data
    if isinstance(data, list):
        return data
    is_frame = column_names(data) is not None
    # One column, such as `on` selects, holds a sample in each cell.
    if data.shape[1:] == (1,) and not sparse.issparse(data):
        cells = table_columns(data)[0]
        if cells.dtype.kind in "OSTU" or cells.ndim > 1:
            return list(cells.tolist())
    if sparse.issparse(data) or is_frame:
        raise TypeError(f"{samples.name} is a table: pass one column, or choose it with `on`.")
    return list(as_array(data).tolist() if is_array_like(data) else data)
