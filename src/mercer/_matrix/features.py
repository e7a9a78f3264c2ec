"""A matrix with a row of explicit features for each sample, handled a band of rows at a time."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer._data.samples import Samples
from mercer._formula.features import Features, Shifted, Subset
from mercer._formula.pair import Pair
from mercer._matrix.arrays import add_cross_product, mirrored
from mercer._runtime import rates, sweeps
from mercer._runtime.execution import for_each, serial_blas
from mercer._runtime.memory import fits_in_memory, memory_budget, require_memory
from mercer._types import Array, Indices

_BAND_ENTRIES = 2**17  # dense ones, which then stay in cache between the steps of a pass
_SPARSE_BAND_ENTRIES = 2**19
_LEAST_BAND_ROWS = 256  # so that products with many features run at BLAS's speed
_PARTIAL_SUM_ENTRIES = 2**19  # of all the bands whose results wait to be added up
_KEPT_SHARE = 0.25  # of the memory budget, for rows that take time to make
_FEATURE_COLUMN_BYTES = 24  # a sum, and the two parts that are being added to it
_BAND_BYTES, _BAND_ENTRY_BYTES = 2**25, 256  # a band and its copies take a small share of that
_LARGE_MEAN = 0.25  # of the largest feature
_FOLDED_ROWS = 64  # NumPy reduces a narrow array quickly only as a wide one


class FeatureMatrix:
    """The rows phi(x_i) - mean. The mean comes off the results, so sparse rows stay sparse.

    Bands run on the engine's threads, and their results are added in a fixed order.
    """

    def __init__(self, features: Features, mean: Array | None = None) -> None:
        self.features, self.mean = features, mean
        self.shape = features.count, features.width
        entries = _SPARSE_BAND_ENTRIES if features.is_sparse else _BAND_ENTRIES
        filled = max(features.filled, 1)
        step = max(
            entries / filled,
            min(_LEAST_BAND_ROWS, memory_budget(_BAND_BYTES) / _BAND_ENTRY_BYTES / filled),
            1,
        )
        self._bands = [
            slice(first, first + int(step)) for first in range(0, features.count, int(step))
        ]
        self._kept: dict[int, Any] | None = None
        self._plain_sums: list[Array] = []  # once known. Copies with another mean share them
        self.nbytes = 0.0

    def kept(self) -> Self:
        """The same matrix, keeping its rows between passes if they fit in a share of the budget."""
        features = self.features
        if self._kept is not None or not (features.seconds or features.is_sparse):
            return self
        size = features.count * features.filled * (12 if features.is_sparse else 8)
        twin = copy.copy(self)
        if fits_in_memory(size / _KEPT_SHARE):
            twin._kept, twin.nbytes = {}, size
        return twin

    def about(self, mean: Array | None) -> Self:
        twin = copy.copy(self)
        twin.mean = mean
        return twin

    def centered(self, weights: Array) -> Self:
        """About the mean under these weights."""
        if (weights == weights[0]).all():
            return self.about(self._sums(None) / len(weights))
        return self.about(self._sums(weights) / weights.sum())

    def take(self, index: Indices | None) -> "FeatureMatrix":
        return self if index is None else FeatureMatrix(Subset(self.features, index), self.mean)

    # Costs

    @property
    def sweep_seconds(self) -> float:
        """Of one pass over the rows."""
        features = self.features
        each = features.filled * rates.READ + (0 if self._kept is not None else features.seconds)
        return features.count * each + (len(self._bands) + 2) * rates.PYTHON_CALL

    @property
    def column_seconds(self) -> float:
        """What each column adds to a product."""
        features = self.features
        rate = rates.SPARSE_MULTIPLY / 2 if features.is_sparse else 2 * rates.MULTIPLY
        return features.count * features.filled * rate + sum(self.shape) * rates.READ

    def cross_product_seconds(self, other: "FeatureMatrix") -> float:
        passes = self.sweep_seconds + other.sweep_seconds
        result = self.shape[1] * other.shape[1] * rates.ARRAY_PASS
        return passes + result + self.shape[0] * min(self._row_pair_seconds(other))

    def cross_product_bytes(self, other: "FeatureMatrix") -> float:
        return float(_FEATURE_COLUMN_BYTES * self.shape[1] * other.shape[1])

    def _row_pair_seconds(self, other: "FeatureMatrix") -> tuple[float, float]:
        """What one sample adds to a cross product, with dense rows and with the rows as given."""
        left, right = self.features, other.features
        share = 1 / (1 + (left is right))
        dense = share * left.width * right.width * rates.MULTIPLY
        if not (left.is_sparse or right.is_sparse):
            return dense, dense
        as_given = share * left.filled * right.filled * rates.SPARSE_MULTIPLY
        return dense + (
            left.width + right.width
        ) * rates.READ, as_given + left.filled * rates.GATHER

    # Products

    def __matmul__(self, columns: Array) -> Array:
        columns = np.ascontiguousarray(columns, float)
        product = self._stacked(lambda _, rows: rows @ columns, columns.shape[1])
        if self.mean is not None:
            product -= np.einsum("p,pc->c", self.mean, columns)
        return product

    def transposed_product(self, columns: Any) -> Array:
        """F' V. Without a mean, V may be a CSR array."""
        shape = self.shape[1], columns.shape[1]
        product = self._summed(lambda band, rows: _dense(rows.T @ columns[band]), shape, shape[1])
        if self.mean is not None:
            product -= self.mean[:, None] * np.einsum("ic->c", columns, dtype=float)
        return product

    def columns_at_once(self, wanted: int) -> int:
        """For how many of that many columns a number for each feature fits in memory."""
        each = _FEATURE_COLUMN_BYTES * self.shape[1] / _KEPT_SHARE
        return int(memory_budget(wanted * each) / each)

    def kernel_product(self, other: "FeatureMatrix", columns: Array) -> Array:
        """F G' V, for as many columns at a time as fit in memory."""
        count = columns.shape[1]
        step = max(self.columns_at_once(count), 1)
        if step >= count:
            return self @ other.transposed_product(columns)
        parts = (columns[:, first : first + step] for first in range(0, count, step))
        return np.hstack([self @ other.transposed_product(part) for part in parts])

    def gramian(self, weights: Array | None = None) -> Array:
        """F' diag(weights) F."""
        return self.cross_product(self, weights)

    def cross_product(self, other: "FeatureMatrix", weights: Array | None = None) -> Array:
        """F' diag(weights) G, as an array."""
        shape = self.shape[1], other.shape[1]
        require_memory(
            self.cross_product_bytes(other),
            f"Products of {shape[0]} by {shape[1]} features",
            "Use fewer.",
        )
        left = self._subtracted()
        right = left if other is self else other._subtracted()
        if left is not self or right is not other:
            return left.cross_product(right, weights)
        product = self._raw_cross_product(other, None if weights is None else np.sqrt(weights))
        if other.mean is not None:
            product -= np.outer(self._sums(weights), other.mean)
        if self.mean is not None:
            total = self.shape[0] if weights is None else weights.sum()
            centered = other._sums(weights) - (0 if other.mean is None else total * other.mean)
            product -= np.outer(self.mean, centered)
        return product

    def _subtracted(self) -> "FeatureMatrix":
        """With the mean off the rows themselves, if it is so large that squares would cancel."""
        features, mean = self.features, self.mean
        if (
            mean is None
            or features.is_sparse
            or np.abs(mean).max() <= _LARGE_MEAN * features.magnitude
        ):
            return self
        return FeatureMatrix(Shifted(features, np.arange(len(mean)), mean))

    def _sums(self, weights: Array | None) -> Array:
        """Of each column, with the mean left on."""
        if weights is not None:
            return self.about(None).transposed_product(weights[:, None])[:, 0]
        if not self._plain_sums:
            self._plain_sums.append(self._sums(np.ones(self.shape[0])))
        return self._plain_sums[0]

    def _raw_cross_product(self, other: "FeatureMatrix", roots: Array | None) -> Array:
        shape, is_gramian = (self.shape[1], other.shape[1]), other.features is self.features
        as_dense, as_given = self._row_pair_seconds(other)

        def sides(band: slice, rows: Any) -> tuple[Any, Any]:
            left = _weighted(rows, roots, band, as_dense <= as_given)
            if is_gramian:
                return left, left
            return left, _weighted(other.features.rows(band), roots, band, as_dense <= as_given)

        def product(band: slice, rows: Any) -> Array:
            left, right = sides(band, rows)
            return np.asarray(left.T @ right)

        # A small result gives threads too little to share, so they take a band each.
        if 2 * shape[0] * shape[1] <= _PARTIAL_SUM_ENTRIES and as_dense <= as_given:
            return self._summed(product, shape, shape[1])
        total = np.zeros(shape)
        for band, rows in self.bands():
            add_cross_product(total, *sides(band, rows), upper=is_gramian)
        return mirrored(total) if is_gramian else total

    # Sizes

    def row_squares(self) -> Array:
        """The squared norm of each row."""
        mean = self.mean

        def squares(_: slice, rows: Any) -> Array:
            own = (
                rows.power(2).sum(axis=1)
                if sparse.issparse(rows)
                else np.einsum("ij,ij->i", rows, rows)
            )
            return np.asarray(own if mean is None else own - 2 * (rows @ mean) + mean @ mean)[
                :, None
            ]

        return self._stacked(squares, 1)[:, 0]

    def column_squares(self, weights: Array) -> Array:
        """The weighted sum of each column's squares, before the mean is taken off."""
        return self._summed(lambda band, rows: weights[band] @ _squares(rows), self.shape[1:], 4)

    @functools.cached_property
    def extents(self) -> Array:
        """The greatest magnitude in each column, before the mean is taken off."""
        return self._summed(lambda _, rows: _extents(rows), self.shape[1:], 4, np.maximum)

    def squared_distances(self, points: Array) -> Array:
        """From each row, with its mean left on, to each of the `points`."""
        right, squares = (
            Samples.check(points, "the centres", True),
            np.empty((self.shape[0], len(points))),
        )
        for band, rows in self.bands():
            pair = Pair(Samples.check(rows, "the features", True), right)
            squares[band] = sweeps.entries(pair.compile(pair.squared_distance(), "distance"))
        return squares

    # Passes over the bands

    def bands(self) -> Iterator[tuple[slice, Any]]:
        """Each band's place and its rows, dense or sparse, with the mean left on."""
        return ((band, self._rows(k)) for k, band in enumerate(self._bands))

    def _rows(self, k: int) -> Any:
        if self._kept is None:
            return self.features.rows(self._bands[k])
        if k not in self._kept:
            self._kept[k] = self.features.rows(self._bands[k])
        return self._kept[k]

    def _for_bands(self, function: Callable[[int], None], count: int, n_columns: int) -> None:
        if count == 1:  # a job would cost more than a small band
            with serial_blas:
                function(0)
        elif count:
            seconds = self.sweep_seconds + n_columns * self.column_seconds
            for_each(function, count, seconds * count / len(self._bands))

    def _stacked(self, function: Callable[[slice, Any], Array], n_columns: int) -> Array:
        """``function(band, rows)`` of all the bands, one under the other."""
        count, result = len(self._bands), np.empty((self.shape[0], n_columns))

        @np.errstate(over="ignore", invalid="ignore")  # queries may be of any size
        def fill(k: int) -> None:
            result[self._bands[k]] = function(self._bands[k], self._rows(k))

        self._for_bands(fill, count, n_columns)
        return result

    def _summed(
        self,
        function: Callable[[slice, Any], Array],
        shape: tuple[int, ...],
        n_columns: int,
        combine: np.ufunc = np.add,
    ) -> Array:
        """The sum of ``function(band, rows)``, which costs about a product with `n_columns`."""
        total = None if self._bands else np.zeros(shape)
        at_once = max(2, _PARTIAL_SUM_ENTRIES // max(math.prod(shape), 1))
        for first in range(0, len(self._bands), at_once):
            parts: dict[int, Any] = dict.fromkeys(range(first, len(self._bands))[:at_once])

            def compute(k: int, first: int = first, parts: dict[int, Array] = parts) -> None:
                parts[first + k] = function(self._bands[first + k], self._rows(first + k))

            self._for_bands(compute, len(parts), n_columns)
            for part in parts.values():
                total = part if total is None else combine(total, part, out=total)
        return np.asarray(total)


def _dense(rows: Any) -> Array:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def _weighted(rows: Any, roots: Array | None, band: slice, as_dense: bool) -> Any:
    rows = _dense(rows) if as_dense else rows
    if roots is None:
        return rows
    return (
        sparse.diags_array(roots[band]) @ rows
        if sparse.issparse(rows)
        else rows * roots[band, None]
    )


def _squares(rows: Any) -> Any:
    return rows.power(2) if sparse.issparse(rows) else rows * rows


def _extents(rows: Any) -> Array:
    count, width = rows.shape
    extents = np.zeros(width)
    if sparse.issparse(rows):
        np.maximum.at(extents, rows.indices, np.abs(rows.data))
        return extents
    sizes, whole = np.abs(rows), count - count % _FOLDED_ROWS
    if whole > _FOLDED_ROWS and sizes.flags.c_contiguous:
        folded = sizes[:whole].reshape(-1, _FOLDED_ROWS * width).max(axis=0)
        sizes = np.vstack([folded.reshape(_FOLDED_ROWS, width), sizes[whole:]])
    return np.asarray(sizes.max(axis=0))
