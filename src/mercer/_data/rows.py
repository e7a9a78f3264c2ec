"""Samples as checked numeric rows, dense or sparse."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer._data.containers import column_types
from mercer._data.floats import WHOLE_LIMIT, as_floats, exact_table, rounded_off
from mercer._engine.copying import contiguous, copied
from mercer._engine.simd import loops
from mercer._engine.sources.sparse import Csr
from mercer._runtime import rates
from mercer._runtime.execution import for_each
from mercer._types import Array, Indices

_SCAN_BYTES = 1 << 23


class Rows:
    """Finite float rows: a C-ordered array, or a CSR array with sorted, distinct columns.

    `least` and `greatest` bound the values and 0. `remainders` are None, or what the values lack
    of whole numbers that are too long for float64, such as nanoseconds since 1970.
    """

    def __init__(self, values: Any, least: float, greatest: float, remainders: Any = None) -> None:
        self.values, self.least, self.greatest = values, least, greatest
        self.is_sparse, self.remainders = not isinstance(values, np.ndarray), remainders
        self.magnitude = max(-least, greatest)

    @classmethod
    def check(cls, data: Any, name: str) -> Self:
        values = as_floats(data, name)
        if isinstance(values, np.ndarray):
            values = contiguous(values, values.dtype)
            least, greatest = _extent(values)
        else:
            values = _canonical(values)
            least, greatest = _extent(np.ascontiguousarray(values.data))
        if least != least:
            raise ValueError(f"Input {name} contains NaN or infinity.")
        is_long = max(-least, greatest) >= WHOLE_LIMIT
        return cls(values, least, greatest, _remainders(data, values) if is_long else None)

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]

        def stack(matrices: list[Any]) -> Any:
            if any(part.is_sparse for part in parts):
                return sparse.vstack(list(map(sparse.csr_array, matrices)), "csr")
            return np.vstack(matrices)

        rows = cls.check(stack([part.values for part in parts]), "the samples")
        if any(part.remainders is not None for part in parts):
            rows.remainders = stack(
                [0 * part.values if part.remainders is None else part.remainders for part in parts]
            )
        return rows

    def take(self, index: Indices) -> "Rows":
        taken = self.values[index] if self.is_sparse else self.values.take(index, axis=0)
        remainders = None if self.remainders is None else self.remainders[index]
        return Rows(taken, self.least, self.greatest, remainders)

    def take_columns(self, index: Any) -> "Rows":
        rows = Rows.check(self.values[:, index], "the samples")
        if self.remainders is not None and abs(remainders := self.remainders[:, index]).sum():
            rows.remainders = remainders
        return rows

    @property
    def long_columns(self) -> set[int]:
        """Those with remainders."""
        if self.remainders is None:
            return set()
        return set(np.flatnonzero(abs(self.remainders).sum(axis=0)).tolist())

    def long_column(self, index: int) -> tuple[Array, Array]:
        """Its values and its remainders."""

        def column(matrix: Any) -> Array:
            return np.ravel(matrix[:, [index]].toarray() if self.is_sparse else matrix[:, index])

        values = column(self.values)
        return values, 0 * values if self.remainders is None else column(self.remainders)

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


def _remainders(data: Any, values: Any) -> Any:
    if all(getattr(dtype, "kind", "") == "f" for dtype in column_types(data)):
        return None
    if not sparse.issparse(exact := exact_table(data)):
        remainders = rounded_off(exact)
        remainders = sparse.csr_array(remainders) if sparse.issparse(values) else remainders
    else:
        exact = _canonical(exact)
        parts = rounded_off(exact.data), exact.indices, exact.indptr
        remainders = sparse.csr_array(parts, exact.shape, copy=True)
    return remainders if abs(remainders).sum() else None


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
