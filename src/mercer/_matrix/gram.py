"""A kernel over two collections of samples, and the choice of an operator for its matrix."""

import enum
import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from mercer._data.samples import Samples, take_pair
from mercer._formula.expression import Expression
from mercer._formula.features import Features
from mercer._formula.own_products import OwnProduct, additive_terms
from mercer._formula.pair import Pair
from mercer._matrix.factored import Factored
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.offset import Offset
from mercer._matrix.operator import Operator
from mercer._matrix.sum import Sum
from mercer._matrix.tiled import Implicit, Tiled
from mercer._types import Array, Definiteness, Indices
from mercer.kernels._base import Kernel

# A matrix with fewer entries, or so thin, is computed before its features could be set up.
_LEAST_FACTORED_ENTRIES = 100_000
_LEAST_FACTORED_SIDE = 4
_TYPICAL_SAMPLES = 16
_GOLDEN_STEP = (5**0.5 - 1) / 2
_OUTLYING = 1e4  # times the median squared distance from the most central sample

Offsets = tuple[Array, Array]


class Form(enum.Enum):
    """Which values an operator has."""

    PLAIN = enum.auto()  # k(x, y)
    SINGLE = enum.auto()  # the same, in float32 where that is safe
    # k(x, y) + f(x) + f(y), for an f of the kernel's choice that keeps far samples accurate. It
    # drops out of distances, and of any sum whose coefficients add up to 0.
    FOR_CENTERING = enum.auto()
    DISTANCES = enum.auto()  # the same with f(x) = -k(x, x) / 2, which keeps near samples accurate


class Cluster(Protocol):
    """Other machines, which hold a kernel and its samples."""

    def place(self, local: Operator, gram: "Gram", form: Form, offsets: Offsets | None) -> Operator:
        """`local`, with its products on the cluster."""


class Gram:
    """Says which matrix is meant. `y` holds the training samples, and is `x` if None."""

    def __init__(
        self, kernel: Kernel, x: Samples, y: Samples | None = None, cluster: Cluster | None = None
    ) -> None:
        self.kernel, self.x, self.y, self.cluster = kernel, x, x if y is None else y, cluster

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def symmetric(self) -> bool:
        return self.x is self.y

    @property
    def definiteness(self) -> Definiteness:
        shape: tuple[int, ...] = getattr(self.x.root.data, "shape", ())
        return self.kernel.definiteness(shape[1] if len(shape) == 2 else None)

    def between(self, x: Samples, y: Samples | None = None) -> "Gram":
        return Gram(self.kernel, x, y, self.cluster)

    def block(self, rows: Indices | None, cols: Indices | None) -> "Gram":
        """None is the whole axis. One index object for both axes keeps the symmetry."""
        return self.between(*take_pair(self.x, self.y, rows, cols))

    def tiles(self, form: Form = Form.PLAIN) -> Tiled:
        """The operator for whoever wants only entries."""
        return Tiled(self.kernel, self._formula(form), self.x, self.y, form is Form.SINGLE)

    def operator(self, form: Form = Form.PLAIN, offsets: Offsets | None = None) -> Operator:
        """The operator with the quickest products. `offsets` come off its rows and columns."""
        tiles = self.tiles(form)
        is_shifted = form is Form.FOR_CENTERING and not self.kernel._centers_plainly
        if form is not Form.DISTANCES and (factored := self.factored(tiles, is_shifted)):
            return factored if offsets is None else Offset(factored, *offsets)
        return self._placed(self._by_terms(tiles, form), form, offsets)

    def formula_operator(self, form: Form, offsets: Offsets | None = None) -> Operator:
        """As `operator`, but never through features.

        Those are taken about the bulk of `y`, which rounds the rest if only the rest has weight.
        """
        return self._placed(self._by_terms(self.tiles(form), form), form, offsets)

    def features(self, origin: Indices | None = None) -> Features | None:
        """Those of `x`, if the kernel has any. Training samples need features that can be squared.

        With an `origin` among these rows of `y`, they are for whoever will centre them anyway.
        """
        features = self.kernel._explicit_features(Pair(self.x, self.y))
        if features is None or (self.x.root is self.y.root and not features.is_in_range):
            return None
        return features if origin is None else features.about(origin)

    def factored(self, tiles: Tiled, is_shifted: bool) -> Factored | None:
        """The matrix of `tiles` through its features, if that makes products quicker."""
        n_rows, n_cols = tiles.shape
        if n_rows * n_cols < _LEAST_FACTORED_ENTRIES or min(n_rows, n_cols) < _LEAST_FACTORED_SIDE:
            return None
        origin = spread_rows(n_cols) if is_shifted else None
        if (own := self.features(origin)) is None or not own.is_in_range:
            return None
        left = right = FeatureMatrix(own).kept()
        if not self.symmetric:
            if (theirs := self.between(self.y).features(origin)) is None:
                return None
            right = FeatureMatrix(theirs).kept()
        drifts = functools.partial(self._drifts, tiles, left, right) if is_shifted else None
        factored = Factored(self.kernel, left, right, lambda: tiles, tiles.cost.entry, drifts)
        return factored if factored.is_quicker() else None

    def typical_samples(
        self, weights: Array | None = None, count: int = _TYPICAL_SAMPLES
    ) -> Indices:
        """Up to `count` of `y` that are no outliers in feature space, the most central first."""
        chosen = spread_rows(len(self.y), count, weights)
        values = Gram(self.kernel, self.y.take(chosen)).tiles(Form.FOR_CENTERING).toarray() / 4
        squares = np.abs(values.diagonal() + values.diagonal()[:, None] - 2 * values)
        medians = np.sort(squares, axis=1)[:, len(chosen) // 2]
        order = np.argsort(medians, kind="stable")
        distances = squares[order[0], order]
        typical: Indices = chosen[order[distances / _OUTLYING <= medians[order[0]]]]
        return typical

    def _placed(self, local: Operator, form: Form, offsets: Offsets | None) -> Operator:
        local = local if offsets is None else Offset(local, *offsets)
        return local if self.cluster is None else self.cluster.place(local, self, form, offsets)

    def _formula(self, form: Form) -> Callable[[Pair], Expression]:
        kernel = self.kernel
        if form is Form.DISTANCES:
            return lambda pair: -0.5 * kernel.feature_distance_formula(pair)
        return kernel.formula_for_centering if form is Form.FOR_CENTERING else kernel.formula

    def _by_terms(self, tiles: Tiled, form: Form) -> Operator:
        """Sets apart the terms of the formula that have products of their own."""
        terms = additive_terms(tiles.expression)
        if not isinstance(terms[0].node, OwnProduct):
            return tiles
        formula = self._formula(form)
        parts = [
            (Implicit if isinstance(term.node, OwnProduct) else Tiled)(
                self.kernel, functools.partial(_term, formula, k), self.x, self.y
            )
            for k, term in enumerate(terms)
        ]
        return Sum(parts)

    def _drifts(self, tiles: Tiled, left: FeatureMatrix, right: FeatureMatrix) -> Offsets:
        """g(x) for each side, where the formula for centering is phi(x).phi(y) + g(x) + g(y)."""
        central = self.typical_samples()[:1]
        point = right.features.dense_rows(central).T

        def beyond_features(entries: Operator, features: FeatureMatrix) -> Array:
            return np.asarray(entries.block(None, central).toarray() - features @ point)[:, 0]

        across = beyond_features(self.between(self.y).tiles(Form.FOR_CENTERING), right)
        down = across if self.symmetric else beyond_features(tiles, left)
        at_central = across[central] / 2
        return down - at_central, across - at_central


def spread_rows(size: int, count: int = _TYPICAL_SAMPLES, weights: Array | None = None) -> Indices:
    """Up to `count` distinct positions, in proportion to the weights.

    Steps of the golden ratio spread evenly, and fall in with no period that the rows may have.
    """
    points = np.arange(1, count + 1) * _GOLDEN_STEP % 1
    if weights is None:
        return np.unique((points * size).astype(np.intp))
    totals = np.cumsum(weights / weights.max())
    return np.unique(np.searchsorted(totals, points * totals[-1]))


def _term(formula: Callable[[Pair], Expression], place: int, pair: Pair) -> Expression:
    return additive_terms(formula(pair))[place]
