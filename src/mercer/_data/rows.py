"""Samples as checked numeric rows, dense or sparse."""

import functools
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mercer._engine.copying import contiguous, copied
from mercer._engine.simd import loops
from mercer._engine.sources.sparse import Csr
from mercer._runtime import rates
from mercer._runtime.execution import for_each
from mercer._types import Array, Indices

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_SCAN_BYTES = 1 << 23
_LENIENT = {"accept_sparse": "csr", "ensure_min_samples": 0, "ensure_all_finite": False}


class Rows:
    """Finite float rows: a C-ordered array, or a CSR array with sorted, distinct columns.

    `least` and `greatest` bound the values and 0.
    """

    def __init__(self, values: Any, least: float, greatest: float) -> None:
        self.values, self.least, self.greatest = values, least, greatest
        self.is_sparse = not isinstance(values, np.ndarray)
        self.magnitude = max(-least, greatest)

    @classmethod
    def check(cls, data: Any, name: str) -> Self:
        data = as_floats(data, name)
        if isinstance(data, np.ndarray):
            data = contiguous(data, data.dtype)
            least, greatest = _extent(data)
        else:
            data = _canonical(data)
            least, greatest = _extent(np.ascontiguousarray(data.data))
        if least != least:
            raise ValueError(f"Input {name} contains NaN or infinity.")
        return cls(data, least, greatest)

    def take(self, index: Indices) -> "Rows":
        taken = self.values[index] if self.is_sparse else self.values.take(index, axis=0)
        return Rows(taken, self.least, self.greatest)

    def dense(self, itemsize: int) -> Array:
        values: Array = self.values
        return values if values.itemsize == itemsize else self._in_other_precision

    @functools.cached_property
    def _in_other_precision(self) -> Array:
        return copied(self.values, np.float32 if self.values.itemsize == 8 else np.float64)

    @functools.cached_property
    def csr(self) -> Csr:
        matrix = self.values if self.is_sparse else sparse.csr_array(self.values)
        return Csr(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])


def as_floats(data: Any, name: str, **options: Any) -> Any:
    """float32 stays so, and all else becomes float64. Finiteness is the caller's to check."""
    # check_array takes several times as long as a small Gram matrix, so it sees only what is odd.
    is_clean = type(data) is np.ndarray and data.dtype in _FLOATS and data.ndim == 2
    if is_clean and data.size and not options:
        return data
    options = _LENIENT | options
    dtypes = _dtypes(data)
    dtype = _precision(dtypes)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(dtype), np.nan)
    elif isinstance(data, np.matrix):
        data = np.asarray(data)
    if any(map(_is_time, dtypes)):
        raise ValueError(
            f"Input {name} holds dates or durations, whose unit is ambiguous. Turn them into "
            'numbers, as with (t - t0) / np.timedelta64(1, "s").'
        )
    plain = data.to_numpy() if hasattr(data, "iloc") and _is_numeric(dtypes) else data
    is_array = type(plain) is np.ndarray or (sparse.issparse(plain) and options["accept_sparse"])
    dimensions = (2,) if options.get("ensure_2d", True) else (1, 2)
    if is_array and plain.ndim in dimensions and plain.size and _is_numeric([plain.dtype]):
        if sparse.issparse(plain):
            plain = plain.tocsr().astype(dtype, copy=False)
        elif plain.dtype != dtype:
            plain = copied(plain, dtype)
        if not options["ensure_all_finite"] or np.isfinite(plain).all():
            return plain
    return check_array(data, dtype=dtype, input_name=name, **options)


def float_type(data: Any) -> type[np.floating[Any]]:
    """The precision of results on this array or frame."""
    return _precision(_dtypes(data))


def _precision(dtypes: set[Any]) -> type[np.floating[Any]]:
    return np.float32 if all(map(_is_single, dtypes)) else np.float64


def _dtypes(data: Any) -> set[Any]:
    if hasattr(data, "dtype"):
        return {data.dtype}
    dtypes = getattr(data, "dtypes", [None])
    return set(getattr(dtypes, "values", dtypes))


def _is_numeric(dtypes: Iterable[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def _is_time(dtype: Any) -> bool:
    is_polars_time = hasattr(dtype, "is_temporal") and dtype.is_temporal()
    return is_polars_time or getattr(dtype, "kind", "") in ("m", "M")


def _is_single(dtype: Any) -> bool:
    return dtype.char == "f" if isinstance(dtype, np.dtype) else str(dtype).lower() == "float32"


def _extent(values: Array) -> tuple[float, float]:
    """As `loops.extent`. A long scan takes all the threads, and lets Ctrl-C in."""
    if values.nbytes < 2 * _SCAN_BYTES:
        return loops.extent(values)
    parts = np.array_split(values.ravel(), values.nbytes // _SCAN_BYTES)
    extents = np.empty((len(parts), 2))

    def scan(k: int) -> None:
        extents[k] = loops.extent(parts[k])

    for_each(scan, len(parts), values.nbytes / 8 * rates.READ)
    return float(extents[:, 0].min()), float(extents[:, 1].max())


def _canonical(matrix: Any) -> Any:
    # A new wrapper, so that neither a stale flag nor our own checks touch the caller's object.
    matrix = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
