"""Least squares by an orthogonal factorisation, whatever the scales of the rows and columns.

Reflections turn the weighted rows into at most one row for each feature, without changing any
sum of squares. They pivot on the largest column and its largest entry (Powell and Reid, 1969),
and set to 0 what only rounding has left of a dependent column or row (Hough and Vavasis, 1997).
The rows R that remain are independent, and well conditioned once each is divided by its pivot.
So R R' + alpha I is safe for Cholesky, although F F' + alpha I and F'F + alpha I are not.
"""

import collections
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mercer._matrix.arrays import add_product, matmul
from mercer._matrix.features import FeatureMatrix
from mercer._runtime import rates
from mercer._types import EPSILON, Array, Indices

# Rows within 2^12 of each other in size are first compressed together, which needs no pivots.
_CLASS_BITS = 12
_SAMPLE_ROWS = 63
_BAND_ENTRIES = 2**17
_PANEL = 64
# An entry below this share of the terms that made it is taken for their rounding.
RESIDUE = 32 * EPSILON


class Reduction(NamedTuple):
    """For all w and v, |W^1/2 (F w - Y v)|^2 = |rows w - targets v|^2 + |residuals v|^2."""

    rows: Array
    targets: Array
    residuals: Array


class _Rows(NamedTuple):
    """Rows of features and then targets. Each entry's rounding is a few eps times its `bounds`."""

    values: Array
    bounds: Array

    @classmethod
    def stacked(cls, parts: list["_Rows"]) -> "_Rows":
        return cls(*map(np.vstack, zip(*parts, strict=True)))

    def part(self, rows: slice, cols: slice) -> "_Rows":
        return _Rows(self.values[rows, cols], self.bounds[rows, cols])


def reduction_seconds(n_rows: int, n_features: int, n_targets: int) -> float:
    width = n_features + n_targets
    rank = min(n_rows, n_features)
    compressing = 2 * n_rows * width * (min(n_rows, width) * rates.MULTIPLY + 4 * rates.ARRAY_PASS)
    return compressing + rank * (1.5 * rank * width * rates.READ + 15 * rates.PYTHON_CALL)


def reduction_bytes(n_rows: int, n_features: int, n_targets: int) -> float:
    width = n_features + n_targets + 1
    return 80.0 * width * min(n_rows, max(width, _BAND_ENTRIES / width))


def reduce(features: FeatureMatrix, weights: Array, targets: Any, centered: bool) -> Reduction:
    """With `centered`, F and Y are taken about their weighted means. `targets` may be sparse."""
    (used,) = features.extents.nonzero()
    width, start = len(used), int(centered)
    sample = np.linspace(0, len(weights) - 1, _SAMPLE_ROWS).astype(np.intp)
    sample_rows = np.abs(features.features.dense_rows(sample)[:, used])
    # Rows are compared once each column is divided by its typical size: the equilibration.
    units = np.sort(sample_rows, axis=0)[3 * _SAMPLE_ROWS // 4]
    units = np.where(units > 0, units, features.extents[used])

    def sizes(rows: Array) -> Array:
        return np.asarray((np.abs(rows) / units).max(axis=1, initial=start))

    roots = np.sqrt(weights)
    usual = np.frexp(np.median(sizes(sample_rows) * roots[sample]))[1]
    classes: dict[int, _Compressor] = collections.defaultdict(_Compressor)
    step = max(_PANEL, _BAND_ENTRIES // (width + targets.shape[1] + 1))
    for band in (slice(first, first + step) for first in range(0, len(weights), step)):
        rows, right = features.features.dense_rows(band)[:, used], targets[band]
        right = right.toarray() if sparse.issparse(right) else right
        block = np.hstack([np.ones((len(rows), start)), rows, right]) * roots[band, None]
        labels = np.round((np.frexp(sizes(rows) * roots[band])[1] - usual) / _CLASS_BITS)
        for label in np.unique(labels):
            classes[label].add(block[labels == label])

    parts: list[_Rows] = []
    residuals, means = [], []
    for label in sorted(classes):
        triangle = classes.pop(label).finish()
        means.append(triangle.part(slice(start), slice(None)))
        part = triangle.part(slice(start, None), slice(start, None))
        if parts:
            # Heavy rows that depend on each other must cancel before lighter ones mix with them.
            rank = _triangularize(part, width)
            residuals.append(part.values[rank:, width:])
            values = part.values[:rank]
            part = _Rows(values, part.bounds.max(axis=0, initial=0) * (values != 0))
        parts.append(part)
    if centered:
        stack = _Rows.stacked(means)
        order = np.argsort(
            sizes(stack.values[:, 1 : 1 + width] / stack.values[:, :1]), kind="stable"
        )
        parts.append(_contrasts(_Rows(stack.values[order], stack.bounds[order])))
    whole = _Rows.stacked(parts)
    rank = _triangularize(whole, width)
    rows = np.zeros((rank, features.shape[1]))
    rows[:, used] = whole.values[:rank, :width]
    residuals.append(whole.values[rank:, width:])
    return Reduction(rows, whole.values[:rank, width:].copy(), np.vstack(residuals))


class _Compressor:
    """Takes any number of rows, and keeps the triangle of their QR factorisation."""

    def __init__(self) -> None:
        self._pending: list[Array] = []

    def add(self, rows: Array) -> None:
        self._pending.append(rows)
        if sum(map(len, self._pending)) >= 3 * rows.shape[1]:
            self._pending = [_triangle(np.vstack(self._pending))]

    def finish(self) -> _Rows:
        triangle = _triangle(np.vstack(self._pending))
        norms = np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
        return _Rows(triangle, np.triu(np.broadcast_to(norms, triangle.shape)))


def _triangle(array: Array) -> Array:
    """R of array = Q R, in panels that Ctrl-C can come between. It overwrites the array."""
    rank = min(array.shape)
    for first in range(0, rank, _PANEL):
        count = min(_PANEL, rank - first)
        panel, rest = array[first:, first : first + count], array[first:, first + count :]
        factors, t, _ = lapack.dgeqrt(count, panel)
        panel[:count] = factors[:count]
        if rest.size:
            reflectors = np.tril(factors, -1) + np.eye(*factors.shape)
            add_product(rest, -1, reflectors, matmul(np.triu(t).T, matmul(reflectors.T, rest)))
    return np.triu(array[:rank])


def _contrasts(means: _Rows) -> _Rows:
    """Removes the first column, by Helmert's contrasts of each row with the mean of those before.

    Small rows come first, so that no outlier rounds them.
    """
    roots = means.values[:, :1]
    totals = np.cumsum(roots**2, axis=0)
    scales = np.abs(roots[1:]) * np.sqrt(totals[:-1] / totals[1:])

    def own_and_earlier(rows: Array, roots: Array) -> tuple[Array, Array]:
        return (rows / roots)[1:, 1:], (np.cumsum(rows * roots, axis=0) / totals)[:-1, 1:]

    values = np.subtract(*own_and_earlier(means.values, roots))
    return _Rows(scales * values, scales * np.add(*own_and_earlier(means.bounds, np.abs(roots))))


def _triangularize(rows: _Rows, width: int) -> int:
    """Reflects in place, until only the first rows have features. Returns how many those are."""
    elimination = _Elimination(rows, width)
    while elimination.step():
        pass
    return elimination.rank


class _Elimination:
    def __init__(self, rows: _Rows, width: int) -> None:
        self._values, self._bounds, self._width = rows.values, rows.bounds.copy(), width
        self._column_bounds = np.sqrt(np.einsum("ij,ij->j", rows.bounds, rows.bounds))
        most = min(len(rows.values), width)
        # For each step: the size of its reflector's entries, and the bounds of its column over
        # its pivot. Through these, the rounding of an earlier row reaches the later ones.
        self._carried = np.zeros((len(rows.values), most, 2))
        self.rank = 0

    def step(self) -> bool:
        """Eliminates one column. False if none is left."""
        rest = self._values[self.rank :]
        norms = np.sqrt(np.einsum("ij,ij->j", rest, rest))
        self._drop_dependent_columns(norms)
        if not norms[: self._width].any():
            rest[:, : self._width] = 0
            return False
        pivot = int(norms[: self._width].argmax())
        column = rest[:, pivot]
        column[np.abs(column) <= self._noise(np.array([pivot]))[:, 0]] = 0
        if (length := float(np.linalg.norm(column))) > norms[pivot] / 2:
            self._reflect(pivot, length)
        return True

    def _drop_dependent_columns(self, norms: Array) -> None:
        is_small = norms <= 2 * RESIDUE * (self.rank + 1) * self._column_bounds
        (suspects,) = (is_small & (norms > 0)).nonzero()
        if not len(suspects):
            return
        # A column's largest entry alone clears most of those that are merely small.
        rest = self._values[self.rank :]
        places = self.rank + np.abs(rest[:, suspects]).argmax(axis=0)
        carried = np.einsum("jkc,kcj->j", self._carried[places, : self.rank], self._done(suspects))
        noise = RESIDUE * (self._bounds[places, suspects] + carried)
        suspects = suspects[np.abs(self._values[places, suspects]) <= noise]
        dependent = suspects[(np.abs(rest[:, suspects]) <= self._noise(suspects)).all(axis=0)]
        rest[:, dependent] = norms[dependent] = 0

    def _done(self, columns: Indices) -> Array:
        """What each earlier step carries on from these columns, in the layout of `_carried`."""
        sizes = np.abs(self._values[: self.rank, columns])
        return np.stack([sizes + self._bounds[: self.rank, columns], sizes], axis=1)

    def _noise(self, columns: Indices) -> Array:
        """The rounding that the remaining rows may hold in these columns."""
        rank = self.rank
        carried = self._carried[rank:, :rank].reshape(len(self._values) - rank, 2 * rank)
        done = self._done(columns).reshape(2 * rank, len(columns))
        return np.asarray(RESIDUE * (self._bounds[rank:, columns] + carried @ done))

    def _reflect(self, pivot: int, length: float) -> None:
        rank = self.rank
        rest = self._values[rank:]
        swap = [rank, rank + int(np.abs(rest[:, pivot]).argmax())]
        for array in self._values, self._bounds, self._carried:
            array[swap] = array[swap[::-1]]
        reflector = rest[:, pivot, None] / length
        sign = np.copysign(1, reflector[0, 0])
        self._carried[rank:, rank, 0] = np.abs(reflector[:, 0])
        self._carried[rank:, rank, 1] = self._bounds[rank:, pivot] / length
        reflector[0] += sign
        add_product(rest, -1 / abs(reflector[0, 0]), reflector, matmul(rest.T, reflector).T)
        rest[:, pivot], rest[0, pivot] = 0, -sign * length
        self.rank += 1
