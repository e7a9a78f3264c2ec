"""A collection of samples of any kind, with whatever has been prepared from it."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mercer._data.containers import (
    Names,
    as_array,
    column_names,
    gathered,
    is_array_like,
    take_rows,
)
from mercer._data.floats import exact_table, float_type
from mercer._data.rows import Rows
from mercer._data.snapshot import snapshot
from mercer._types import Array, Indices

T = TypeVar("T")


class Samples:
    """Samples as the caller gave them, or those at `index` in the collection `root`.

    Kernels prepare samples through `derive` and `shared`, so that each thing is prepared once
    however many blocks, iterations or predictions follow. What is prepared lives as long as this
    object, so one object serves one kernel: another kernel gets the `renewed` samples.

    What depends on two collections is kept by the left one of the pair. The training samples are
    always on the right, so whatever was prepared for a query is freed with the query.

    `columns` are the names that the caller's table had.
    """

    __slots__ = ("_data", "_memo", "_root", "columns", "index", "name")

    def __init__(self, data: Any, name: str, columns: Names | None = None) -> None:
        self._data, self.name = data, name
        self.columns = columns or column_names(data)
        self._memo: dict[Hashable, Any] = {}
        self._root: Samples | None = None
        self.index: Indices | None = None

    @classmethod
    def check(cls, data: Any, name: str, as_vectors: bool) -> "Samples":
        """The door for all input. Vectors become float rows, and other samples stay as given."""
        if type(data) is not np.ndarray:
            if isinstance(data, Samples | Rows):
                return data if isinstance(data, Samples) else cls._of_rows(data, name, None)
            data = _collection(data, name)
        columns = column_names(data)
        if not as_vectors:
            if not np.iterable(data) and columns is None:
                raise _not_a_collection(data, name)
            data = sparse.csr_array(data) if sparse.issparse(data) else data
            return cls(data if hasattr(data, "shape") else list(data), name, columns)
        samples = cls._of_rows(rows := Rows.check(data, name), name, columns)
        if rows.remainders is not None:
            samples._data = exact_table(data)  # so that a stored model keeps every digit
        return samples

    @classmethod
    def _of_rows(cls, rows: Rows, name: str, columns: Names | None) -> "Samples":
        samples = cls(rows.values, name, columns)
        samples._memo["rows"] = rows
        return samples

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self.data, self.name)

    def __len__(self) -> int:
        if self.index is not None:
            return len(self.index)
        return int(self._data.shape[0]) if hasattr(self._data, "shape") else len(self._data)

    @property
    def root(self) -> "Samples":
        return self if self._root is None else self._root

    @property
    def data(self) -> Any:
        if self._data is None:
            assert self.index is not None
            self._data = take_rows(self.root.data, self.index)
        return self._data

    @property
    def rows(self) -> Rows:
        return self._memo.get("rows") or self.derive("rows", lambda s: Rows.check(s.data, s.name))

    @property
    def is_single(self) -> bool:
        data = self.root._data
        return (
            data.dtype.char == "f" if type(data) is np.ndarray else float_type(data) is np.float32
        )

    def copy(self) -> "Samples":
        """The same samples, safe from whatever the caller does to the originals."""
        rows = self._memo.get("rows")
        if rows is None or rows.values is not self._data:
            return Samples(snapshot(self.data), self.name, self.columns)
        return Samples._of_rows(
            Rows(rows.values.copy(), rows.least, rows.greatest, rows.remainders),
            self.name,
            self.columns,
        )

    def renewed(self) -> "Samples":
        """The same checked data, without what kernels have prepared from it."""
        root = Samples(self.root._data, self.name, self.columns)
        if "rows" in self.root._memo:
            root._memo["rows"] = self.root._memo["rows"]
        return root if self.index is None else root.take(self.index)

    def require_count(self, least: int) -> None:
        if len(self) < least:
            raise ValueError(f"{self.name} has {len(self)} sample(s), but needs at least {least}.")

    def overlaps(self, array: Array) -> bool:
        values = self.data.data if sparse.issparse(self.data) else self.data
        return not isinstance(values, list) and np.may_share_memory(as_array(values), array)

    def take(self, index: Indices) -> "Samples":
        subset = Samples(None, self.name, self.columns)
        subset._root = self.root
        subset.index = index if self.index is None else self.index[index]
        return subset

    def shared(self, key: Hashable, make: Callable[["Samples"], T]) -> T:
        """``make(root)``, made once for the whole collection."""
        root = self.root
        if key not in root._memo:
            # Threads that make it at the same time all get the first one.
            root._memo.setdefault(key, make(root))
        value: T = root._memo[key]
        return value

    def derive(self, key: Hashable, make: Callable[["Samples"], T]) -> T:
        """These samples' part of ``make(root)``: an array, or anything with ``take(index)``."""
        if self.index is None:
            return self.shared(key, make)
        if key not in self._memo:
            whole: Any = self.shared(key, make)
            is_array = isinstance(whole, np.ndarray)
            self._memo.setdefault(key, whole[self.index] if is_array else whole.take(self.index))
        value: T = self._memo[key]
        return value


def _collection(data: Any, name: str) -> Any:
    """In a form that has a length, and can be read more than once."""
    data = gathered(data)
    if hasattr(type(data), "collect"):
        raise TypeError(f"{name} is a lazy frame. Call its collect().")
    if callable(data) and not np.iterable(data):
        raise TypeError(f"{name} must hold samples, but is {data!r}. Pass a kernel as kernel=.")
    if isinstance(data, str | bytes | bytearray | Mapping | Set) and not sparse.issparse(data):
        raise _not_a_collection(data, name)
    if hasattr(data, "shape") and hasattr(data, "__getitem__"):
        return data
    if hasattr(data, "to_pylist"):  # an Arrow array, whose items would be Arrow's own scalars
        return data.to_pylist()
    if is_array_like(data):
        return as_array(data)
    return list(data) if isinstance(data, Iterator) else data


def _not_a_collection(data: Any, name: str) -> TypeError:
    hint = " Pass a kernel's name as kernel=." if isinstance(data, str) and name != "X" else ""
    return TypeError(f"{name} must be a sequence of samples, not one {type(data).__name__}.{hint}")


def require_same_names(x: Samples, y: Samples) -> None:
    """As in scikit-learn, labels that are not text are no names."""
    if x.columns is None or y.columns is None or x.columns == y.columns:
        return
    if all(any(isinstance(name, str) for name in side) for side in (x.columns, y.columns)):
        ours, theirs = next(p for p in itertools.zip_longest(x.columns, y.columns) if p[0] != p[1])
        raise ValueError(
            f"The feature names should match, and be in the same order, but {x.name} has the "
            f"column {ours!r} where {y.name} has {theirs!r}. Select the same columns of both."
        )


def take_pair(
    x: Samples, y: Samples, rows: Indices | None, cols: Indices | None
) -> tuple[Samples, Samples]:
    """None is the whole side. One index object for both sides keeps a pair symmetric."""
    left = x if rows is None else x.take(rows)
    return left, left if x is y and cols is rows else y if cols is None else y.take(cols)


def result_type(*sides: Samples) -> type[np.floating[Any]]:
    return np.float32 if all(side.is_single for side in sides) else np.float64


class Identity:
    """A key that stands for one object, and keeps it alive so that its id is not reused."""

    __slots__ = ("target",)

    def __init__(self, target: object) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target
