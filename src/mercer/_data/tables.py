"""Samples given as a table, or as a sequence of objects."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.containers import (
    as_array,
    as_objects,
    column_names,
    is_array_like,
    table_columns,
    table_width,
)
from mercer._data.samples import Samples


def as_table(data: Any) -> Any:
    """Equally long lists or arrays of numbers become one array. All else stays as it is."""
    if not isinstance(data, list) or not all(map(_is_plain_row, data)):
        return data
    if len(set(map(len, data))) != 1:
        return data
    try:
        cells = as_objects(data)
    except ValueError:  # they hold arrays of unequal shapes
        return data
    if not all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells.flat):
        return data
    numbers = np.array(data)
    return numbers if (numbers == cells).all() else cells  # identifiers stay whole


def _is_plain_row(row: Any) -> bool:
    return type(row) is list or (isinstance(row, np.ndarray) and row.ndim > 0)


def as_cells(data: Any) -> Any:
    """As `as_table`, but any other list becomes an array of objects."""
    table = as_table(data)
    return as_objects(table) if isinstance(table, list) else table


def with_rows_joined(data: Any) -> Any:
    """As `as_table`, where a row may also be a tuple, a Series or a tensor."""
    if not isinstance(data, list):
        return data
    table = as_table(list(map(_as_plain_row, data)))
    return data if isinstance(table, list) else table


def _as_plain_row(row: Any) -> Any:
    if isinstance(row, tuple):
        return list(row)
    return as_array(row) if is_array_like(row) and len(getattr(row, "shape", ())) == 1 else row


def as_list(samples: Samples) -> list[Any]:
    """The samples of any container, as Python objects and by position."""
    data = samples.data
    if isinstance(data, list):
        return data
    is_frame = column_names(data) is not None
    # One column, such as `on` selects, holds a sample in each cell.
    if table_width(data) == 1 and not sparse.issparse(data):
        cells = table_columns(data)[0]
        if cells.dtype.kind in "OSTU" or cells.ndim > 1:
            return list(cells.tolist())
    if sparse.issparse(data) or is_frame:
        raise TypeError(f"{samples.name} is a table: pass one column, or choose it with `on`.")
    return list(as_array(data).tolist() if is_array_like(data) else data)
