"""Reads any container: NumPy and SciPy arrays, frames, Arrow arrays, and tensors.

No other module asks which library a container comes from, and none of those is imported.
"""

from collections.abc import Hashable
from typing import Any

import narwhals
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from mercer._types import Array, Indices

Names = tuple[Hashable, ...]


def is_tensor(data: Any) -> bool:
    return hasattr(data, "detach")


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def is_array_like(data: Any) -> bool:
    return hasattr(data, "__array__") or hasattr(data, "__dlpack__")


def as_array(data: Any) -> Array:
    """The values, in their own type where NumPy has it."""
    if is_tensor(data):
        data = data.detach()
        data = data.double() if str(data.dtype).endswith("bfloat16") else data
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    return np.asarray(data)


def as_parameter(value: Any) -> Any:
    """One number in any container as a Python number, and more of them as an array."""
    if not is_array_like(value):
        return value
    array = as_array(value)
    return array.item() if not array.ndim else array if array is value else array.copy()


def column_names(data: Any) -> Names | None:
    """None, unless it is a frame or an array of records."""
    if isinstance(data, np.ndarray):
        fields: Names | None = data.dtype.names
        return fields
    names = getattr(data, "column_names", None)  # Arrow's `columns` are the values
    names = getattr(data, "columns", None) if names is None else names
    return None if names is None else tuple(names.tolist() if is_pandas(data) else names)


def column_types(data: Any) -> set[Any]:
    """The dtypes that occur, in its library's terms. A list has None."""
    if hasattr(data, "dtype"):
        return {data.dtype}
    if is_pandas(data):
        return set(data.dtypes.values)
    frame = _as_frame(data)
    return {None} if frame is None else set(frame.schema.dtypes())


def table_columns(data: Any) -> list[Array]:
    """Each column in its own type, as one type for all could round or merge values."""
    if is_pandas(data) and data.ndim == 2:
        return [np.asarray(column) for _, column in data.items()]
    if (frame := _as_frame(data)) is not None:
        return [column.to_numpy() for column in frame.iter_columns()]
    if sparse.issparse(data):
        return list(data.toarray().T)
    table = as_array(data) if is_array_like(data) else np.array(data, object)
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
    if (frame := _as_frame(data)) is None:
        return _safe_indexing(data, places, axis=1)
    return frame[:, np.arange(frame.shape[1])[places].tolist()].to_native()


def joined_rows(first: Any, second: Any) -> Any:
    """Two collections of samples as one."""
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    if hasattr(first, "columns") and hasattr(second, "columns"):
        frames = [narwhals.from_native(frame, eager_only=True) for frame in (first, second)]
        if type(first) is not type(second):
            frames[1] = narwhals.from_dict(
                frames[1].to_dict(as_series=False), backend=frames[0].implementation
            )
        return narwhals.concat(frames).to_native()
    if isinstance(first, np.ndarray) and first.ndim == 2:
        return np.concatenate([first, as_array(second)])
    return [
        row
        for part in (first, second)
        for row in (as_array(part) if hasattr(part, "columns") else part)
    ]


def _as_frame(data: Any) -> narwhals.DataFrame[Any] | None:
    """Not for pandas, whose columns may share a name."""
    if is_pandas(data) or not hasattr(data, "columns"):
        return None
    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None
