"""Reads any container: NumPy and SciPy arrays, frames, Arrow arrays, and tensors.

None of their libraries is imported.
"""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import narwhals
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from mercer._types import Array, Indices

Names = tuple[Hashable, ...]
NUMBER_KINDS = "biuf"


def is_tensor(data: Any) -> bool:
    return hasattr(type(data), "detach")


def is_pandas(data: Any) -> bool:
    """Asked first, as pandas is slow to say that it lacks any other attribute."""
    return hasattr(type(data), "iloc")


def is_array_like(data: Any) -> bool:
    return hasattr(data, "__array__") or hasattr(data, "__dlpack__")


def as_array(data: Any) -> Array:
    """The values, in their own type where NumPy has it."""
    if is_pandas(data) and data.ndim == 2:
        return np.asarray(data.to_numpy())
    if is_pandas(data) and data.dtype.kind in "mM":
        return np.asarray(data, object)  # NumPy's nanoseconds would go on as bare integers
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    return np.asarray(_detached(data))


def as_objects(data: Any) -> Array:
    """Nested lists as an array in which each cell keeps its own type."""
    return np.array(_detached(data), object)


def _detached(data: Any) -> Any:
    """NumPy reads no tensor that has gradients, or is of bfloat16."""
    if is_tensor(data):
        return data.detach().double() if str(data.dtype).endswith("bfloat16") else data.detach()
    if isinstance(data, list | tuple) and data and is_tensor(data[0]):
        return list(map(as_array, data))
    return data


def gathered(data: Any) -> Any:
    """A Dask collection's values. Anything else stays as it is."""
    return data.compute() if hasattr(type(data), "__dask_graph__") else data


def require_unmasked(values: Any, name: str) -> None:
    if np.ma.is_masked(values):
        raise ValueError(f"Input {name} has masked values, which count as NaN.")


def as_targets(values: Any) -> Any:
    """Classes, targets or weights, in the types that scikit-learn's checks know."""
    if sparse.issparse(values := gathered(values)):
        return values
    return _unboxed(np.asarray(values) if is_pandas(values) else as_array(values))


def is_records(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def as_matrix(table: Any) -> Any:
    """An array with a column for each of the table's. A sparse one stays so."""
    if sparse.issparse(table):
        return table
    if is_records(table):
        return np.column_stack(in_one_type(table_columns(table)))
    return _unboxed(as_array(table))


def _unboxed(array: Array) -> Array:
    """Objects that are all numbers, in a numeric type."""
    if array.dtype == object and all(isinstance(cell, Real | np.bool_) for cell in array.flat):
        return np.array(array.tolist()).reshape(array.shape)
    return array


def in_one_type(arrays: list[Array]) -> list[Array]:
    """NumPy would turn numbers beside text into text."""
    kinds = {array.dtype.kind for array in arrays}
    is_alike = len(kinds) == 1 or kinds <= set(NUMBER_KINDS)
    return arrays if is_alike else [array.astype(object) for array in arrays]


def as_parameter(value: Any) -> Any:
    """One number in any container as a Python number, and more of them as an array."""
    if isinstance(value, tuple) or type(value) in (float, int) or not is_array_like(value):
        return value
    array = as_array(value)
    return array.item() if not array.ndim else array if array is value else array.copy()


def column_names(data: Any) -> Names | None:
    """None, unless it is a frame or an array of records."""
    if isinstance(data, np.ndarray):
        fields: Names | None = data.dtype.names
        return fields
    if is_pandas(data):
        return tuple(data.columns.tolist()) if data.ndim == 2 else None
    names = getattr(data, "column_names", None)  # Arrow's `columns` are the values
    names = getattr(data, "columns", None) if names is None else names
    return None if names is None else tuple(names)


def column_types(data: Any) -> set[Any]:
    """The dtypes that occur, in its library's terms. A list has None."""
    if is_pandas(data) and data.ndim == 2:
        return set(data.dtypes.values)
    if hasattr(data, "dtype"):
        return {data.dtype}
    frame = _as_frame(data)
    return {None} if frame is None else set(frame.schema.dtypes())


def table_columns(data: Any) -> list[Array]:
    """Each column in its own type, as one type for all could round or merge values."""
    if is_pandas(data) and data.ndim == 2:
        return [as_array(column) for _, column in data.items()]
    if (frame := _as_frame(data)) is not None:
        return [column.to_numpy() for column in frame.iter_columns()]
    if sparse.issparse(data):
        return list(data.toarray().T)
    table = as_array(data) if is_array_like(data) else as_objects(data)
    if table.dtype.names:
        return [table[name] for name in table.dtype.names]
    return list(table.T) if table.ndim == 2 else []


def take_rows(data: Any, index: Indices) -> Any:
    """In the same kind of container."""
    if type(data) is np.ndarray:
        return data[index]
    frame = _as_frame(data)
    return _safe_indexing(data, index) if frame is None else frame[index].to_native()


def take_columns(data: Any, places: Any) -> Any:
    """Those at a slice, positions or a mask, in the same kind of container."""
    if is_records(data):
        return data[np.array(data.dtype.names)[places].tolist()]
    if (frame := _as_frame(data)) is None:
        return _safe_indexing(data, places, axis=1)
    return frame[:, np.arange(frame.shape[1])[places].tolist()].to_native()


def table_width(data: Any) -> int | None:
    """None, unless it is a table."""
    shape: tuple[int, ...] = getattr(data, "shape", ())
    if len(shape) == 2:
        return shape[1]
    return len(data.dtype.names) if is_records(data) else None


def _as_frame(data: Any) -> narwhals.DataFrame[Any] | None:
    """Not for pandas, whose columns may share a name."""
    if is_pandas(data) or not hasattr(data, "columns"):
        return None
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None
