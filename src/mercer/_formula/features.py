"""Explicit features: rows phi(x) whose dot products are a kernel's values.

A `Features` object is a recipe. It makes the rows of any samples on demand, so that all the
monomials of a million samples need never be in memory at once.
"""

import abc
import copy
import itertools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer._data.containers import table_width
from mercer._data.samples import Samples
from mercer._data.tables import as_cells
from mercer._formula.pair import Pair
from mercer._runtime import rates
from mercer._types import Array, Indices

Index = slice | Indices
Cast = Callable[[Any], Any]

# Products and powers of kernels have features up to these limits.
MAX_MONOMIALS = 50_000
MAX_DEGREE = 32
# Models are fitted from features within this factor of 1, whose sums of squares are safe.
RANGE = 1e100

_FAR = 32  # times half a column's interquartile range, from where an offset costs digits


def as_given(values: Any) -> Any:
    return values


class Features(abc.ABC):
    """`count` rows of `width` features, of which each row stores about `filled`.

    `magnitude` is about the greatest of them, and `seconds` is the time to make one row.
    """

    count: int
    width: int
    filled: float
    is_sparse: bool = False
    magnitude: float
    seconds: float

    @abc.abstractmethod
    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        """A float64 array, or a CSR array if they are sparse. The caller must not change it.

        `cast` turns every array that they are made from into the numbers to compute with.
        """

    def dense_rows(self, index: Index, cast: Cast = as_given) -> Array:
        rows = self.rows(index, cast)
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)

    def about(self, rows: Indices) -> "Features":
        """The features less a fixed vector, where that keeps an offset from rounding them.

        The vector lies among these `rows` of the right side of the pair. Centering removes it.
        """
        return self

    def is_linear_in(self, samples: Samples) -> bool:
        """Whether each feature is a constant plus a linear function of these samples' columns."""
        return False

    def slopes(self, weights: Array) -> Array | float:
        """For linear features: the weights of the columns that amount to these of the features."""
        raise NotImplementedError

    def times(self, factor: float) -> "Features":
        if factor == 1:
            return self
        return ColumnScaled(self, np.full(self.width, factor))

    @property
    def is_in_range(self) -> bool:
        return 1 / RANGE < self.magnitude < RANGE or self.magnitude == 0

    def _like(self, other: "Features", magnitude: float) -> None:
        """Take the shape of `other`, and the cost of one more pass over it."""
        self.count, self.width, self.filled = other.count, other.width, other.filled
        self.is_sparse, self.magnitude = other.is_sparse, magnitude
        self.seconds = other.seconds + other.filled * rates.ARRAY_PASS


class Rows(Features):
    """Rows that are there already."""

    def __init__(self, values: Any, magnitude: float) -> None:
        self._values = values
        self.count, self.width = values.shape
        self.is_sparse, self.magnitude = sparse.issparse(values), magnitude
        self.filled = values.size / max(self.count, 1)
        self.seconds = 0 if values.dtype == np.float64 else self.filled * rates.ARRAY_PASS

    @classmethod
    def of(cls, pair: Pair) -> Features:
        """Those that a kernel has made from the samples on the left."""
        return cls(pair.x.rows.values, pair.x.rows.magnitude)

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        is_all = isinstance(index, slice) and len(range(self.count)[index]) == self.count
        return cast((self._values if is_all else self._values[index]).astype(float, copy=False))


class _Constant(Rows):
    def is_linear_in(self, samples: Samples) -> bool:
        return True

    def slopes(self, weights: Array) -> Array | float:
        return 0.0


class _Coordinates(Rows):
    """The samples' own columns. They alone are exact, so only they gain by losing an offset."""

    def __init__(self, pair: Pair) -> None:
        super().__init__(pair.x.rows.values, pair.x.rows.magnitude)
        self._reference, self._remainders = pair.y, pair.x.rows.remainders

    def about(self, rows: Indices) -> Features:
        few = self._reference.rows.values[rows]
        if is_sparse := sparse.issparse(few):
            columns, places = np.unique(few.indices, return_inverse=True)
            few = sparse.csr_array((few.data, places, few.indptr), (len(rows), len(columns) + 1))
            few = few.toarray()[:, :-1]
        few = np.sort(few, axis=0).astype(float)
        low, median, high = (few[len(few) * quarters // 4] for quarters in (1, 2, 3))
        (far,) = (np.abs(median) / _FAR > high / 2 - low / 2).nonzero()
        if not len(far):
            return self
        return Shifted(self, columns[far] if is_sparse else far, median[far], self._remainders)

    def is_linear_in(self, samples: Samples) -> bool:
        return self._reference.root is samples.root

    def slopes(self, weights: Array) -> Array | float:
        return weights


class _LinearMap(Features):
    """Linear in `_inner`, so an offset is best removed before the map can round it."""

    _inner: Features

    def about(self, rows: Indices) -> Self:
        twin = copy.copy(self)
        twin._inner = self._inner.about(rows)
        twin.seconds += twin._inner.seconds - self._inner.seconds
        return twin

    def is_linear_in(self, samples: Samples) -> bool:
        return self._inner.is_linear_in(samples)


class Shifted(_LinearMap):
    """Some columns less an origin for each, which makes room for long integers' `remainders`."""

    def __init__(
        self, inner: Features, columns: Indices, origins: Array, remainders: Any = None
    ) -> None:
        self._inner, self._columns, self._origins = inner, columns, origins
        self._remainders = remainders
        self._like(inner, max(inner.magnitude, float(np.abs(origins).max())))

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        rows = self._less_origins(self._inner.rows(index, cast), cast)
        return rows if self._remainders is None else rows + cast(self._remainders[index])

    def _less_origins(self, rows: Any, cast: Cast) -> Any:
        if not sparse.issparse(rows):
            origin = np.zeros(self.width)
            origin[self._columns] = self._origins
            return rows - cast(origin)
        count, each = rows.shape[0], len(self._columns)
        entries = np.tile(self._origins, count), np.tile(self._columns, count)
        return rows - sparse.csr_array((*entries, each * np.arange(count + 1)), rows.shape)

    def slopes(self, weights: Array) -> Array | float:
        return self._inner.slopes(weights)


class OfColumns(_LinearMap):
    """The features of `selection`, which is the columns at `places` of the samples `whole`."""

    def __init__(self, inner: Features, selection: Samples, whole: Samples, places: Any) -> None:
        self._inner, self._selection, self._whole, self._places = inner, selection, whole, places
        self._like(inner, inner.magnitude)
        self.seconds = inner.seconds

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        return self._inner.rows(index, cast)

    def is_linear_in(self, samples: Samples) -> bool:
        return self._whole.root is samples.root and self._inner.is_linear_in(self._selection)

    def slopes(self, weights: Array) -> Array | float:
        slopes = np.zeros((table_width(as_cells(self._whole.data)) or 0, weights.shape[1]))
        np.add.at(slopes, np.arange(len(slopes))[self._places], self._inner.slopes(weights))
        return slopes


class ColumnScaled(_LinearMap):
    """Each feature times its own factor."""

    def __init__(self, inner: Features, factors: Array) -> None:
        self._inner, self._factors = inner, factors
        self._like(inner, inner.magnitude * float(factors.max()))

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        rows = self._inner.rows(index, cast)
        if not sparse.issparse(rows):
            return rows * cast(self._factors)
        return _with_values(rows, rows.data * self._factors[rows.indices])

    def slopes(self, weights: Array) -> Array | float:
        return self._inner.slopes(self._factors[:, None] * weights)


class Mixed(_LinearMap):
    """The rows times a matrix."""

    def __init__(self, inner: Features, mixing: Array) -> None:
        self._inner, self._mixing = inner, mixing
        self._like(inner, inner.magnitude * float(np.abs(mixing).max()))
        self.is_sparse = False
        self.filled = self.width = mixing.shape[1]
        self.seconds += inner.filled * self.width * rates.MULTIPLY

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        return self._inner.rows(index, cast) @ cast(self._mixing)

    def slopes(self, weights: Array) -> Array | float:
        return self._inner.slopes(self._mixing @ weights)


class RowScaled(Features):
    """Each row times its own factor."""

    def __init__(self, inner: Features, factors: Array, magnitude: float) -> None:
        self._inner, self._factors = inner, factors
        self._like(inner, magnitude)

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        rows, factors = self._inner.rows(index, cast), self._factors[index]
        if not sparse.issparse(rows):
            return rows * cast(factors[:, None])
        return _with_values(rows, rows.data * np.repeat(factors, np.diff(rows.indptr)))


class Subset(Features):
    """The rows at some positions."""

    def __init__(self, inner: Features, positions: Indices) -> None:
        self._inner, self._positions = inner, positions
        self._like(inner, inner.magnitude)
        self.count = len(positions)

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        return self._inner.rows(self._positions[index], cast)


class _Joined(Features):
    """Side by side: the features of a sum of kernels."""

    def __init__(self, *parts: Features) -> None:
        self._parts, self.count = parts, parts[0].count
        self.width, self.filled = sum(p.width for p in parts), sum(p.filled for p in parts)
        self.is_sparse = any(part.is_sparse for part in parts)
        self.magnitude = max(part.magnitude for part in parts)
        self.seconds = sum(part.seconds for part in parts) + self.filled * rates.ARRAY_PASS

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        parts = [part.rows(index, cast) for part in self._parts]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
        return np.hstack(parts)

    def about(self, rows: Indices) -> Features:
        return _Joined(*(part.about(rows) for part in self._parts))

    def is_linear_in(self, samples: Samples) -> bool:
        return all(part.is_linear_in(samples) for part in self._parts)

    def slopes(self, weights: Array) -> Array | float:
        ends = np.cumsum([part.width for part in self._parts])
        return sum(
            p.slopes(w) for p, w in zip(self._parts, np.split(weights, ends[:-1]), strict=True)
        )


class _Products(Features):
    """Each feature of one kernel times each of another: the features of their product."""

    def __init__(self, first: Features, second: Features) -> None:
        self._first, self._second, self.count = first, second, first.count
        self.filled = self.width = first.width * second.width
        self.magnitude = _product_magnitude(first, second)
        self.seconds = first.seconds + second.seconds + self.width * rates.ARRAY_PASS

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        first, second = self._first.dense_rows(index, cast), self._second.dense_rows(index, cast)
        return (first[:, :, None] * second[:, None]).reshape(len(first), self.width)


class _Monomials(Features):
    """The monomials of one degree, in lexicographic order: the features of a kernel's power.

    Each is multiplied by the root of its multinomial coefficient.
    """

    def __init__(self, base: Features, degree: int) -> None:
        self._base, self._degree, self.count = base, degree, base.count
        self.filled = self.width = math.comb(base.width + degree - 1, degree)
        self.magnitude = _product_magnitude(*[base] * degree)
        self.seconds = base.seconds + self.width * rates.ARRAY_PASS

    def rows(self, index: Index, cast: Cast = as_given) -> Any:
        variables = np.ascontiguousarray(self._base.dense_rows(index, cast).T)
        monomials, multinomials = variables, np.ones(len(variables))
        # The monomials of each leading variable start here, and have it to these powers.
        starts, leading_powers = list(range(len(variables) + 1)), np.ones(len(variables))
        for degree in range(2, self._degree + 1):
            ends = list(itertools.accumulate(starts[-1] - start for start in starts[:-1]))
            higher = np.empty((ends[-1], variables.shape[1]), variables.dtype)
            powers, counts = np.ones(ends[-1]), np.empty(ends[-1])
            for k, (first, end) in enumerate(itertools.pairwise([0, *ends])):
                np.multiply(monomials[starts[k] :], variables[k], out=higher[first:end])
                repeated = leading_powers[starts[k] : starts[k + 1]]
                powers[first : first + len(repeated)] += repeated
                counts[first:end] = multinomials[starts[k] :]
            monomials, multinomials = higher, counts * degree / powers
            starts, leading_powers = [0, *ends], powers
        monomials *= cast(np.sqrt(multinomials)[:, None])
        return monomials.T


def coordinates(pair: Pair) -> Features:
    """The columns of the samples on the left, with the pair's scales."""
    _ = pair.n_features
    rows = _Coordinates(pair)
    return rows if pair.scales is None else ColumnScaled(rows, pair.scales)


def constant(pair: Pair, value: float) -> Features:
    """The one feature of a constant kernel."""
    root = math.sqrt(value)
    return _Constant(np.full((len(pair.x), 1), root), root)


def joined(first: Features, second: Features | None) -> Features | None:
    return second and _Joined(first, second)


def products(first: Features, second: Features | None) -> Features | None:
    if second is None or first.width * second.width > MAX_MONOMIALS:
        return None
    return _Products(first, second)


def power(base: Features | None, degree: float) -> Features | None:
    if base is None or degree not in range(1, MAX_DEGREE + 1):
        return None
    powers = base if degree == 1 else _Monomials(base, int(degree))
    return powers if powers is base or powers.width <= MAX_MONOMIALS else None


def _product_magnitude(*factors: Features) -> float:
    """Infinity stands for any way of leaving the range, also in a factor or by underflow."""
    product = math.prod(factor.magnitude for factor in factors)
    underflows = not product and all(factor.magnitude for factor in factors)
    return product if all(factor.is_in_range for factor in factors) and not underflows else math.inf


def _with_values(rows: Any, values: Array) -> Any:
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
