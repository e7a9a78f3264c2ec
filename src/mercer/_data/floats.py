"""Numbers in any container as an array of floats."""

import datetime
from collections.abc import Hashable, Sized
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mercer._data.containers import (
    NUMBER_KINDS,
    as_array,
    as_objects,
    column_names,
    column_types,
    is_pandas,
    table_columns,
)
from mercer._engine.copying import copied
from mercer._types import Array

WHOLE_LIMIT = 2.0**53  # from here on, float64 skips whole numbers

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_LENIENT = {"accept_sparse": "csr", "ensure_min_samples": 0, "ensure_all_finite": False}
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
_LOW_BITS = 2**32 - 1


def as_floats(data: Any, name: str, **options: Any) -> Any:
    """float32 stays so, and all else becomes float64. `options` are those of `check_array`."""
    # check_array takes several times as long as a small Gram matrix, so it sees only what is odd.
    is_clean = type(data) is np.ndarray and data.dtype in _FLOATS and data.ndim == 2
    if is_clean and data.size and not options:
        return data
    options, dtypes = _LENIENT | options, column_types(data)
    plain, dtype = _numbers(data, name, dtypes), _precision(dtypes)
    is_array = type(plain) is np.ndarray or options["accept_sparse"]
    dimensions = (2,) if options.get("ensure_2d", True) else (1, 2)
    if is_array and plain.ndim in dimensions and plain.size and plain.dtype.kind in NUMBER_KINDS:
        if sparse.issparse(plain):
            plain = plain.tocsr().astype(dtype, copy=False)
        elif plain.dtype != dtype:
            plain = copied(plain, dtype)
        if not options["ensure_all_finite"] or np.isfinite(plain).all():
            return plain
    return check_array(plain, dtype=dtype, input_name=name, **options)


def checked_vector(values: Any, name: str, size: int, owner: str) -> Array:
    """A float64 copy, with a number for each row of the `owner`."""
    options = {"accept_sparse": False, "ensure_2d": False, "ensure_all_finite": True}
    if (vector := _numbers(values, name, column_types(values))).shape != (size,):
        raise ValueError(f"{name} must have shape ({size},) to match {owner}, not {vector.shape}.")
    return np.array(as_floats(vector, name, **options), float)


def float_type(data: Any) -> type[np.floating[Any]]:
    """The precision of results on this array or frame."""
    return _precision(column_types(data))


def exact_table(data: Any) -> Any:
    """The numbers of a table as an array, with whole ones unrounded."""
    if sparse.issparse(data):
        return sparse.csr_array(data)
    if hasattr(data, "shape") and column_names(data) is None:
        table = as_array(data)
    else:
        table = np.column_stack([column.astype(object) for column in table_columns(data)])
    return np.array(list(map(as_objects, table.flat))) if _is_row(table.flat[0]) else table


def rounded_off(exact: Array) -> Array:
    """What float64 drops from each whole number."""
    if exact.dtype == object:
        parts = (int(v) - int(float(v)) if isinstance(v, Integral) else 0 for v in exact.flat)
        return np.fromiter(parts, float, exact.size).reshape(exact.shape)
    if exact.dtype.kind not in "iu" or exact.itemsize < 8:
        return np.zeros(exact.shape)
    low = exact & _LOW_BITS
    return np.asarray(((exact - low).astype(float) - exact.astype(float)) + low)


def _numbers(data: Any, name: str, dtypes: set[Any]) -> Any:
    """A NumPy or SciPy array, of any shape and numeric type."""
    if (type(data) is np.ndarray and data.dtype.kind in NUMBER_KINDS) or sparse.issparse(data):
        return data
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, _numbers(data.data, name, dtypes))
    if all(map(_is_number, dtypes)) and (table := as_array(data)).dtype.kind in NUMBER_KINDS:
        return table
    if not (names := column_names(data)):
        return _parsed(_stacked(data, name), name)
    if is_pandas(data) and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return _sparse_frame([column.array for _, column in data.items()])
    columns = table_columns(data)
    if len(columns) == 1:
        columns = [_stacked(columns[0], name)]
    return np.column_stack(
        [_parsed(c, name, label) for c, label in zip(columns, names, strict=True)]
    )


def _sparse_frame(columns: list[Any]) -> Any:
    """Pandas' own conversion refuses the older SciPy releases that we support."""
    starts = np.cumsum([0, *(column.npoints for column in columns)])
    values = np.concatenate([column.sp_values for column in columns])
    rows = np.concatenate([column.sp_index.indices for column in columns])
    return sparse.csc_array((values, rows, starts), (len(columns[0]), len(columns)))


def _stacked(data: Any, name: str) -> Array:
    """A column that holds a row in each cell becomes those rows."""
    try:
        array = as_array(data)
        if array.dtype == object and array.ndim == 1 and len(array) and _is_row(array[0]):
            return as_array(array.tolist())
    except ValueError as error:
        raise ValueError(f"The rows of {name} must be numbers of one length: {error}") from None
    return array


def _is_row(cell: Any) -> bool:
    return isinstance(cell, Sized) and not isinstance(cell, str | bytes | dict | set)


def _parsed(array: Array, name: str, label: Hashable = None) -> Array:
    """Objects and text as floats. `label` is that of the column, if this is one."""
    if array.dtype.kind not in "OSTUmM" or not array.ndim:
        return array
    where = "" if label is None else f" in column {label!r}"
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise ValueError(
            f"Input {name} holds dates or durations{where}, whose unit is ambiguous. Turn them "
            'into numbers, as with (t - t0) / np.timedelta64(1, "s").'
        )
    if any(kind.__name__ == "NAType" for kind in kinds):  # pandas' missing value
        raise ValueError(f"Input {name} contains NaN{where}.")
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        return array.astype(complex)  # which check_array refuses by name
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        for place, column in enumerate(array.T if array.ndim == 2 else ()):
            _parsed(column, name, place)
        raise type(error)(
            f"Input {name} must hold numbers{where}: {error}. Encode it, leave it out with a "
            "kernel's on(columns), or use a kernel on categories or strings."
        ) from None


def _is_number(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind in NUMBER_KINDS
    return hasattr(dtype, "is_boolean") and bool(dtype.is_numeric() or dtype.is_boolean())


def _precision(dtypes: set[Any]) -> type[np.floating[Any]]:
    return np.float32 if dtypes and all(map(_is_single, dtypes)) else np.float64


def _is_single(dtype: Any) -> bool:
    dtype = getattr(dtype, "subtype", getattr(dtype, "numpy_dtype", dtype))  # pandas' own kinds
    if isinstance(dtype, np.dtype):
        return dtype.char == "f"
    return str(dtype).lower().endswith("float32")
