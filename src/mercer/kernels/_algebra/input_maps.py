"""Kernels that change the samples before another kernel sees them."""

import abc
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mercer._data.containers import table_width, take_columns
from mercer._data.samples import Identity, Samples
from mercer._data.tables import as_cells
from mercer._formula import features
from mercer._formula.expression import Expression
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._types import Array, Definiteness
from mercer.kernels._algebra.wrappers import Wrapper, function_name
from mercer.kernels._domains import BOUNDS, CALLABLE, DEFAULT_BOUNDS, LENGTH, Domain, each
from mercer.kernels._tuning import Variable


class InputMap(Wrapper):
    @abc.abstractmethod
    def _map(self, pair: Pair) -> Pair: ...

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.formula(self._map(pair))

    def formula_for_centering(self, pair: Pair) -> Expression:
        return self.kernel.formula_for_centering(self._map(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        return self.kernel.normalized_formula(self._map(pair))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self.kernel.feature_distance_formula(self._map(pair))

    def _normalized_distance(self, pair: Pair) -> Expression:
        return self.kernel._normalized_distance(self._map(pair))

    def _diagonal_gap(self, pair: Pair) -> Expression:
        return self.kernel._diagonal_gap(self._map(pair))

    def _learnt(self, own: Pair, labels: Array, weights: Array) -> Self:
        return super()._learnt(self._map(own), labels, weights)

    def log_diagonal(self, own: Pair) -> Array:
        return self.kernel.log_diagonal(self._map(own))

    def _explicit_features(self, pair: Pair) -> Features | None:
        return self.kernel._explicit_features(self._map(pair))

    @property
    def _centers_plainly(self) -> bool:
        return self.kernel._centers_plainly

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self._inner_derivative("kernel", self._map(pair), by)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return self.kernel.definiteness(n_features)


class Scaled(InputMap):
    """k(x / l, y / l), written ``k.scaled(l)``.

    Parameters
    ----------
    kernel : Kernel
    length_scale : float > 0, or one for each feature
    length_scale_bounds : (low, high) or "fixed"
        Where a Gaussian process may move it, if `kernel` is made of kernels that it can tune.
    """

    length_scale: Any
    length_scale_bounds: Any = DEFAULT_BOUNDS

    domains = Wrapper.domains | {"length_scale": each(LENGTH), "length_scale_bounds": BOUNDS}

    def _tuned(self) -> dict[str, Any]:
        return {"length_scale": self.length_scale_bounds} if self._stretches else {}

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return super().derivative(pair, by._replace(name=None) if by.name == "length_scale" else by)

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
        Takes all the samples, and returns as many new ones. Each new sample must depend on its own
        old one alone. They come as they were given, but equally long lists of numbers come as an
        array unless `kernel` is on strings, trees or graphs.
    """

    phi: Callable[[Any], Any]

    domains = Wrapper.domains | {"phi": CALLABLE}
    _stretches = False
    requires_vector_input = False
    _reads_positions = True

    def _map(self, pair: Pair) -> Pair:
        return pair.mapped(Identity(self.phi), lambda samples: self.phi(self._argument(samples)))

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
    _stretches = _reads_objects = False
    requires_vector_input = False

    def _map(self, pair: Pair) -> Pair:
        columns = self._selection()

        def select(samples: Samples) -> Any:
            try:
                return take_columns(as_cells(samples.data), self._places(samples))
            except IndexError as error:
                raise ValueError(
                    f"{samples.name} lacks the columns {columns!r}: {error}"
                ) from error

        key = "columns", repr(columns)
        scales = pair.scales
        if scales is not None and table_width(pair.x.root.data) != 1:
            scales = scales[self._places(pair.x.root)].copy()
        selected: Pair = pair.once(key, lambda: pair.remade(key, select, scales))
        if scales is not None and self.kernel.requires_vector_input:
            # The scale of a column that holds rows goes to each of their features.
            spread = functools.partial(Pair(selected.x, selected.y).scaled, scales)
            return pair.once((key, "spread"), spread)
        return selected

    def _explicit_features(self, pair: Pair) -> Features | None:
        selection = self._map(pair)
        inner = self.kernel._explicit_features(selection)
        return inner and features.OfColumns(inner, selection.y, pair.y, self._places(pair.y.root))

    @property
    def _reads_positions(self) -> bool:
        columns = self._selection()
        return isinstance(columns, slice) or not all(isinstance(name, str) for name in columns)

    def _places(self, samples: Samples) -> Any:
        """The selection, with positions for names."""
        columns = self._selection()
        is_slice = isinstance(columns, slice)
        wanted = [columns.start, columns.stop] if is_slice else columns
        if not any(isinstance(name, str) for name in wanted):
            return columns
        names = list(samples.columns or ())
        if missing := [name for name in wanted if name not in [*names, None]]:
            hint = "" if names else " It has no column names here, so use positions."
            raise ValueError(f"{samples.name} lacks the columns {missing}.{hint}")
        places = [None if name is None else names.index(name) for name in wanted]
        if is_slice:  # as in pandas, a slice of names includes its end
            return slice(places[0], None if places[1] is None else places[1] + 1, columns.step)
        return places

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
