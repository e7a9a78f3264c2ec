"""Kernels whose values come from the caller."""

import dataclasses
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import kernels as sklearn_kernels

from mercer._data.containers import NUMBER_KINDS, as_array, as_matrix, is_records
from mercer._data.samples import Samples
from mercer._data.tables import as_list, with_rows_joined
from mercer._engine.source import Callback, Gathered, Source, Stored
from mercer._formula.expression import Expression
from mercer._formula.pair import Pair
from mercer._types import Array, Definiteness, Indices
from mercer.kernels._algebra.wrappers import function_name
from mercer.kernels._base import Kernel
from mercer.kernels._domains import CALLABLE, Domain


class Custom(Kernel):
    """k(x_i, y_j) = f(X, Y)[i, j], for your own symmetric function of two blocks.

    `f` is called on the calling thread, on blocks of up to 512 samples, and its exceptions reach
    the caller. A block on the diagonal of k(X) is ``f(X, X)``, with one object twice.

    Parameters
    ----------
    f : callable
    definite : {"positive", "conditional", "indefinite"}
        What you promise of every Gram matrix. The default promises nothing.
    vectors : bool
        If True, `f` gets float64 rows. If False, it gets samples of any kind, as they were given.
    """

    f: Callable[[Any, Any], Any]
    definite: Definiteness = "indefinite"
    vectors: bool = True

    domains = {
        "f": CALLABLE,
        "definite": Domain(
            '"positive", "conditional" or "indefinite"',
            lambda value: value in ("positive", "conditional", "indefinite"),
        ),
        "vectors": Domain("True or False", lambda value: isinstance(value, bool)),
    }

    @property
    def requires_vector_input(self) -> bool:
        return self.vectors

    @property
    def _takes_single_samples(self) -> bool:
        return isinstance(self.f, PerPair) and not self.vectors

    def _samples(self, data: Any, name: str) -> Samples:
        samples = super()._samples(data, name)
        if not self._takes_single_samples:
            return samples
        return Samples(_as_rows(samples), name, samples.columns)

    def formula(self, pair: Pair) -> Expression:
        pair = pair.with_scales_applied()
        if self._takes_single_samples:
            pair = _as_rows_or_objects(pair)
        down, across = _positions(pair.x), _positions(pair.y)

        def block(rows: slice, cols: slice) -> Array:
            left = self._block(pair.x, rows)
            right = left if pair.symmetric and rows == cols else self._block(pair.y, cols)
            values = self.f(left, right)
            values = as_array(values.toarray() if sparse.issparse(values) else values)
            shape = rows.stop - rows.start, cols.stop - cols.start
            if values.shape != shape:
                raise ValueError(
                    f"{self!r} must give a block of shape {shape}, not {values.shape}."
                )
            if values.dtype.kind == "c" or not np.isfinite(values := values.astype(float)).all():
                raise ValueError(f"{self!r} gave NaN, infinity or a complex number.")
            if isinstance(self.f, Foreign) and pair.x.root is pair.y.root:
                # Its WhiteKernel must reach each sample's pair with itself, in any block.
                same = np.nonzero(down[rows, None] == across[cols])
                values[same] = self.f.kernel.diag(left)[same[0]]
            return values

        side = 1 if isinstance(self.f, PerPair) else 64
        return pair.source(lambda size: Callback(block, pair.shape, size, pair.symmetric, side))

    def _block(self, samples: Samples, part: slice) -> Any:
        # Each is a copy, so that a function that writes to its arguments does no harm.
        subset = samples.take(np.arange(part.start, part.stop))
        return subset.rows.values.astype(float, copy=False) if self.vectors else subset.data

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return self.definite

    def __repr__(self) -> str:
        return f"Custom({function_name(self.f)})"


@dataclasses.dataclass
class PerPair:
    """A function of two samples, as a function of two blocks."""

    function: Callable[..., Any]
    params: dict[str, Any]

    def __call__(self, X: Any, Y: Any) -> Any:
        left, right = _each_sample(X), _each_sample(Y)
        values = np.empty((len(left), len(right)), object)
        for i, j in np.ndindex(values.shape):
            is_known = Y is X and j < i
            values[i, j] = values[j, i] if is_known else self._value(left[i], right[j])
        return np.array(values.tolist())

    def _value(self, x: Any, y: Any) -> Any:
        value = self.function(x, y, **self.params)
        if isinstance(value, float | int):
            return value
        array = value.toarray() if sparse.issparse(value) else as_array(value)
        if array.size != 1:
            raise ValueError(f"A kernel function must give one number, not shape {array.shape}.")
        return array.item()


def _each_sample(block: Any) -> list[Any]:
    return [block[[i]] for i in range(block.shape[0])] if sparse.issparse(block) else list(block)


def _as_rows(samples: Samples) -> Any:
    """A table as an array of its own type, as scikit-learn gives it to a function. Else a list."""
    table = with_rows_joined(samples.data)
    if len(getattr(table, "shape", ())) < 2 and not is_records(table):
        return as_list(samples)
    table = as_matrix(table)
    if table.dtype.kind in NUMBER_KINDS + "cmM" and table.ndim == 2:
        _ = samples.rows  # refuses NaN, and dates
    return table


def _holds_single_numbers(samples: Samples) -> bool:
    """As a lone row does, which a function of two rows would broadcast without complaint."""
    return isinstance(samples.data, list) and len(samples) > 0 and isinstance(samples.data[0], Real)


def _as_rows_or_objects(pair: Pair) -> Pair:
    """Lists that happen to be equally long on only one side stay lists."""
    rows = pair.remade("as rows", _as_rows)
    x, y = (getattr(side.root.data, "shape", None) for side in (rows.x, rows.y))
    if x is None or y is None:
        for shape, other in (x, rows.y.root), (y, rows.x.root):
            if shape and shape[1] > 1 and _holds_single_numbers(other):
                raise ValueError(
                    f"{other.name} must be a 2D array of rows, like the other samples."
                )
        return pair.remade("as objects", as_list)
    if x[1:] != y[1:]:
        raise ValueError(f"{pair.x.name} has {x[1]} features, but {pair.y.name} has {y[1]}.")
    return rows


@dataclasses.dataclass
class Foreign:
    """One of scikit-learn's kernel objects. Its WhiteKernel tells k(X) from k(X, X)."""

    kernel: sklearn_kernels.Kernel

    def __call__(self, X: Any, Y: Any) -> Any:
        return self.kernel(X, None if Y is X else Y)


PerPair.__module__ = Foreign.__module__ = "mercer.kernels"


class Precomputed(Kernel):
    """Each sample is its own row of kernel values against the training samples."""

    def formula(self, pair: Pair) -> Expression:
        matrix = pair.x.root.rows.values
        rows, cols = _positions(pair.x), _positions(pair.y)
        if len(pair.y.root) != matrix.shape[1]:
            raise ValueError(f"A precomputed kernel needs {len(pair.y.root)} columns.")

        def gather(down: slice, across: slice) -> Array:
            dense: Array = matrix[rows[down]][:, cols[across]].toarray()
            return dense

        def source(size: int) -> Source:
            if sparse.issparse(matrix):
                return Callback(gather, pair.shape, size, pair.symmetric, 64)
            if pair.x.index is None and pair.y.index is None:
                return Stored(matrix, size, pair.symmetric)
            return Gathered(matrix, rows, cols, pair.symmetric)

        return pair.source(source)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "indefinite"


def _positions(samples: Samples) -> Indices:
    index = samples.index
    return np.arange(len(samples)) if index is None else index.astype(np.intp, copy=False)
