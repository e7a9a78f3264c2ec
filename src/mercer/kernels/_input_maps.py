"""Kernels that change the samples before another kernel sees them."""

import abc
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from mercer._samples import Identity, Samples
from mercer._types import Definiteness
from mercer.kernels._algebra import Wrapper, function_name
from mercer.kernels._domains import CALLABLE, LENGTH, Domain, each
from mercer.kernels._expression import Expression
from mercer.kernels._pair import Pair


class InputMap(Wrapper):
    @abc.abstractmethod
    def _map(self, pair: Pair) -> Pair: ...

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.formula(self._map(pair))

    def formula_for_centering(self, pair: Pair) -> Expression:
        return self.kernel.formula_for_centering(self._map(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        return self.kernel.normalized_formula(self._map(pair))

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return self.kernel.definiteness(n_features)


class Scaled(InputMap):
    """k(x / l, y / l), written ``k.scaled(l)``.

    Parameters
    ----------
    kernel : Kernel
    length_scale : float > 0, or one for each feature
    """

    length_scale: Any

    domains = Wrapper.domains | {"length_scale": each(LENGTH)}

    def _map(self, pair: Pair) -> Pair:
        return pair.scaled(1 / np.asarray(self.length_scale, dtype=float))

    def __repr__(self) -> str:
        return self._written(f".scaled({self.length_scale!r})")


class Composed(InputMap):
    """k(phi(x), phi(y)), written ``k.compose(phi)``.

    Parameters
    ----------
    kernel : Kernel
    phi : callable
        Takes all the samples as they were given, and returns as many new ones. Each new sample
        must depend on its own old one alone.
    """

    phi: Callable[[Any], Any]

    domains = Wrapper.domains | {"phi": CALLABLE}
    requires_vector_input = False

    def _map(self, pair: Pair) -> Pair:
        return pair.mapped(Identity(self.phi), lambda samples: self.phi(_as_table(samples.data)))

    def is_stationary(self) -> bool:
        return False

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return self.kernel.definiteness(None)

    def __repr__(self) -> str:
        return self._written(f".compose({function_name(self.phi)})")


def _is_selection(columns: Any) -> bool:
    if isinstance(columns, slice):
        return True
    return (
        np.ndim(columns) <= 1 and np.size(columns) > 0 and np.asarray(columns).dtype.kind in "biuUO"
    )


class OnColumns(InputMap):
    """k(x[columns], y[columns]), written ``k.on(columns)``.

    The other columns are never read, so they may be of any type.

    Parameters
    ----------
    kernel : Kernel
    columns : positions, names, a mask or a slice
        Names need a data frame.
    """

    columns: Any

    domains = Wrapper.domains | {
        "columns": Domain("positions, names, a mask or a slice", _is_selection)
    }
    requires_vector_input = False

    def _map(self, pair: Pair) -> Pair:
        columns = self._selection()

        def select(samples: Samples) -> Any:
            try:
                return _safe_indexing(_as_table(samples.data, object), columns, axis=1)
            except (IndexError, KeyError) as error:
                raise ValueError(
                    f"{samples.name} lacks the columns {columns!r}: {error}"
                ) from error

        key = "columns", repr(columns)
        scales = pair.scales
        if scales is not None:
            named = hasattr(pair.x.root.data, "columns") and np.asarray(columns).dtype.kind == "U"
            where = [list(pair.x.root.data.columns).index(c) for c in columns] if named else columns
            scales = np.ascontiguousarray(scales[where])
        selected: Pair = pair.once(key, lambda: pair.remade(key, select, scales))
        return selected

    def _selection(self) -> Any:
        if isinstance(self.columns, slice):
            return self.columns
        return np.atleast_1d(self.columns).tolist()

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        columns = self._selection()
        if isinstance(columns, list):
            n_features = sum(columns) if isinstance(columns[0], bool) else len(columns)
        return self.kernel.definiteness(n_features)

    def __repr__(self) -> str:
        return self._written(f".on({self.columns!r})")


def _as_table(data: Any, other_type: type | None = None) -> Any:
    """Lists of numbers become an array. Other lists do too, if given the type for that."""
    if not isinstance(data, list):
        return data
    if all(isinstance(row, list | np.ndarray) for row in data) and len(set(map(len, data))) == 1:
        cells = np.array(data, dtype=object)
        if all(isinstance(cell, int | float | np.number) for cell in cells.flat):
            return cells.astype(float)
    return data if other_type is None else np.array(data, dtype=other_type)
