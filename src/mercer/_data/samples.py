"""A collection of samples of any kind, with whatever has been prepared from it."""

from collections.abc import Callable, Hashable, Mapping, Set
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from mercer._data.rows import Rows, float_type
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
    """

    __slots__ = ("_data", "_memo", "_root", "index", "name")

    def __init__(self, data: Any, name: str) -> None:
        self._data, self.name = data, name
        self._memo: dict[Hashable, Any] = {}
        self._root: Samples | None = None
        self.index: Indices | None = None

    @classmethod
    def check(cls, data: Any, name: str, as_vectors: bool) -> "Samples":
        if as_vectors:
            return cls._of_rows(Rows.check(data, name), name)
        if hasattr(data, "__dask_graph__"):
            data = data.compute()
        if isinstance(data, str | bytes | Mapping | Set) or not np.iterable(data):
            kind = type(data).__name__
            raise TypeError(f"{name} must be a sequence of samples, not one {kind}.")
        if sparse.issparse(data):
            return cls(sparse.csr_array(data), name)
        return cls(data if hasattr(data, "shape") else list(data), name)

    @classmethod
    def _of_rows(cls, rows: Rows, name: str) -> "Samples":
        samples = cls(rows.values, name)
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
            whole, index = self.root.data, self.index
            self._data = whole[index] if type(whole) is np.ndarray else _safe_indexing(whole, index)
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
            return Samples(snapshot(self.data), self.name)
        return Samples._of_rows(Rows(rows.values.copy(), rows.least, rows.greatest), self.name)

    def renewed(self) -> "Samples":
        """The same checked data, without what kernels have prepared from it."""
        root = Samples(self.root._data, self.name)
        if "rows" in self.root._memo:
            root._memo["rows"] = self.root._memo["rows"]
        return root if self.index is None else root.take(self.index)

    def overlaps(self, array: Array) -> bool:
        values = self.data.data if sparse.issparse(self.data) else self.data
        return not isinstance(values, list) and np.may_share_memory(np.asarray(values), array)

    def take(self, index: Indices) -> "Samples":
        subset = Samples(None, self.name)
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
