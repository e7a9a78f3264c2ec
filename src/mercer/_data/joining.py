"""Joins two batches of samples, which may come in different containers."""

from typing import Any

import narwhals
import numpy as np
from scipy import sparse

from mercer._data.containers import (
    Names,
    as_matrix,
    column_names,
    in_one_type,
    is_records,
    table_columns,
    table_width,
)


def joined_rows(first: Any, second: Any) -> Any:
    """Two collections of samples as one, with the column names of the first."""
    parts = first, second
    widths = {table_width(part) for part in parts}
    if widths == {1, None} and any(len(table_columns(part)) != 1 for part in parts):
        # One column, beside a plain sequence, holds a sample in each cell.
        return [
            x for part in parts for x in (table_columns(part)[0] if table_width(part) else part)
        ]
    if (names := column_names(first)) is not None:
        return _joined_tables(first, second, names)
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(as_matrix(part)) for part in parts], format="csr")
    if isinstance(first, np.ndarray) and first.ndim == 2:
        rest = np.column_stack(in_one_type(table_columns(second)))
        return np.concatenate(in_one_type([first, rest]))
    if column_names(second) is not None:
        second = map(list, zip(*table_columns(second), strict=True))
    return [*first, *second]


def _joined_tables(first: Any, second: Any, names: Names) -> Any:
    if type(first) is type(second) and not is_records(first):
        frames = [narwhals.from_native(frame, eager_only=True) for frame in (first, second)]
        if frames[0].schema == frames[1].schema:
            return narwhals.concat(frames).to_native()
    if len(more := table_columns(second)) != len(names):
        raise ValueError(f"X has {len(more)} columns, but the samples before it had {len(names)}.")
    pairs = zip(table_columns(first), more, strict=True)
    columns = [np.concatenate(in_one_type(list(pair))) for pair in pairs]
    if is_records(first):
        return np.rec.fromarrays(
            columns, [(n, c.dtype) for n, c in zip(names, columns, strict=True)]
        )
    cells = [column.tolist() if column.dtype == object else column for column in columns]
    backend = narwhals.get_native_namespace(first)
    by_name: dict[Any, Any] = dict(zip(names, cells, strict=True))
    return narwhals.from_dict(by_name, backend=backend).to_native()
