"""Kernels that sum or multiply a function of each feature."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from mercer._data.samples import Samples
from mercer._formula.expression import (
    Expression,
    clip,
    constant,
    decay,
    log1p,
    maximum,
    minimum,
    polynomial,
    rise,
    select,
    sinpi,
    sqrt,
)
from mercer._formula.pair import Coordinate, Pair
from mercer._formula.separation import Separation
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels._base import Positive
from mercer.kernels._domains import LENGTH, NON_NEGATIVE, NONE, REAL, whole
from mercer.kernels._vectors.dot import default_gamma
from mercer.kernels._vectors.oscillating import phases

# Expanding Wavelet's cosines takes a tile for every three features, and a start-up for each.
_EXPANDED_FEATURES = 128
_EXPANDED_PAIRS = 100_000
_NEAR = 0.25  # a product of factors within this of 1 may be taken by logarithms


def _product_complement(
    pair: Pair, complement: Callable[[Coordinate], Expression], product: Expression
) -> Expression:
    """1 - `product`, whose factors are 1 - ``complement(c)``. Near 1, it sums their logarithms."""

    def minus_log(c: Coordinate) -> Expression:
        bounded = minimum(complement(c), _NEAR)
        return log1p(bounded / (1 - bounded))

    near = rise(pair.coordinate_sum(minus_log))
    return select(_NEAR / 2 - near, near, 1 - product)


class Anova(Positive):
    """k(x, y) = (sum_i exp(-gamma (x_i - y_i)^2))^degree.

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if None.
    degree : whole number from 1 to 1000
    """

    gamma: float | None = None
    degree: int = 1

    domains = {"gamma": NON_NEGATIVE | NONE, "degree": whole(1, 1000)}
    stationary = True

    def formula(self, pair: Pair) -> Expression:
        return self._sum(pair) ** self.degree

    def normalized_formula(self, pair: Pair) -> Expression:
        return (self._sum(pair) / constant(pair.n_features)) ** self.degree

    def feature_distance_formula(self, pair: Pair) -> Expression:
        of_sum = Separation.at_level(2 * self._sum(pair, rise), pair.n_features)
        return of_sum.power(int(self.degree)).squared

    def _sum(self, pair: Pair, function: Callable[[Expression], Expression] = decay) -> Expression:
        root = math.sqrt(default_gamma(self.gamma, pair))
        return pair.coordinate_sum(lambda c: function((root * c.difference) ** 2))


class Spline(Positive):
    """k(x, y) = prod_i 1 + x_i y_i (1 + m) - (x_i + y_i) m^2 / 2 + m^3 / 3, m = min(x_i, y_i).

    It is the linear spline with infinitely many knots, for inputs >= 0.
    """

    def formula(self, pair: Pair) -> Expression:
        pair.require_non_negative(self)
        return pair.coordinate_product(lambda c: _spline(c.x, c.y))

    def normalized_formula(self, pair: Pair) -> Expression:
        pair.require_non_negative(self)
        # No factor exceeds (1 + x)^3. Where their product could overflow, each is normalised.
        if pair.n_features * 3 * math.log1p(pair.magnitude) < 700:
            return super().normalized_formula(pair)
        return pair.coordinate_product(
            lambda c: _spline(c.x, c.y) / (sqrt(_spline(c.x, c.x)) * sqrt(_spline(c.y, c.y)))
        )


def _spline(x: Expression, y: Expression) -> Expression:
    least, product = minimum(x, y), x * y
    return 1 + (product + least * (product / 2 - least * least / 6))


class BSpline(Positive):
    """k(x, y) = prod_i B(x_i - y_i), where B is the centred B-spline of degree 2 p + 1.

    Parameters
    ----------
    p : whole number from 0 to 20
    """

    p: int = 1

    domains = {"p": whole(0, 20)}
    stationary = True

    def formula(self, pair: Pair) -> Expression:
        return self._product(pair, 1)

    def normalized_formula(self, pair: Pair) -> Expression:
        return self._product(pair, self._peak)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self._peak**pair.n_features * self._normalized_distance(pair)

    def _normalized_distance(self, pair: Pair) -> Expression:
        def complement(c: Coordinate) -> Expression:
            distance = abs(c.difference)
            near = polynomial(minimum(distance, 1), _fall(int(self.p))) / self._peak
            return select(1 - distance, near, 1 - self._factor(c) / self._peak)

        return 2 * _product_complement(pair, complement, self.normalized_formula(pair))

    @property
    def _peak(self) -> float:
        return math.fsum(map(math.fsum, _rises(int(self.p))))

    def _product(self, pair: Pair, divisor: float) -> Expression:
        return pair.coordinate_product(lambda c: self._factor(c) / divisor)

    def _factor(self, c: Coordinate) -> Expression:
        distance, total = abs(c.difference), constant(0)
        for knot, piece in enumerate(_rises(int(self.p)), start=1):
            inward = maximum(knot - distance, 0)
            total += polynomial(minimum(inward, 1) if knot > 1 else inward, piece)
        return total


def _taylor_coefficient(p: int, knot: int, power: int) -> float:
    """Of B between this knot and the one before, in the distance from this knot inwards."""
    degree = 2 * p + 1
    total = sum(
        (-1) ** k * math.comb(degree + 1, k) * (p + 1 - k - knot) ** (degree - power)
        for k in range(p + 2 - knot)
    )
    return float(Fraction(total * math.comb(degree, power), math.factorial(degree)))


@functools.cache
def _fall(p: int) -> list[float]:
    """The polynomial by which B falls from its peak, up to a distance of 1."""
    return [*(-_taylor_coefficient(p, 0, power) for power in range(2 * p + 1, 0, -1)), 0]


@functools.cache
def _rises(p: int) -> list[list[float]]:
    """For each knot from 1 on, the polynomial by which B rises on the way to the knot before.

    These add up without the cancellation of the usual sum of truncated powers.
    """
    return [
        [*(_taylor_coefficient(p, knot, power) for power in range(2 * p + 1, 0, -1)), 0]
        for knot in range(1, p + 2)
    ]


class Wavelet(Positive):
    """k(x, y) = prod_i h((x_i - y_i) / a), with h(u) = cos(1.75 u) exp(-u^2 / 2).

    Parameters
    ----------
    a : float > 0
        The dilation.
    c : float, optional
        A translation. With it, k(x, y) = prod_i h((x_i - c) / a) h((y_i - c) / a).
    """

    a: float = 1.0
    c: float | None = None

    domains = {"a": LENGTH, "c": REAL | NONE}

    def formula(self, pair: Pair) -> Expression:
        return self._of_differences(pair, self._wavelets)

    def normalized_formula(self, pair: Pair) -> Expression:
        return self._of_differences(pair, self._wavelets if self.c is None else self._signs)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        if self.c is not None:
            return super().feature_distance_formula(pair)

        def complement(c: Coordinate) -> Expression:
            turning, fading = self._versine(c), rise(0.5 * (c.difference / self.a) ** 2)
            return turning + (1 - turning) * fading

        return 2 * _product_complement(pair, complement, self.formula(pair))

    def is_stationary(self) -> bool:
        return self.c is None

    def _of_differences(self, pair: Pair, function: Callable[[Pair], Expression]) -> Expression:
        if (c := self.c) is None:
            return function(pair)

        def against_c(own: Pair) -> Array:
            row = np.full((1, own.n_features), c) / (1.0 if own.scales is None else own.scales)
            offsets = Pair(own.x, Samples.check(row, "c", as_vectors=True), own.scales)
            return sweeps.entries(offsets.compile(function(offsets), self))[:, 0]

        return pair.outer_product(*pair.per_sample((function.__name__, self.a, c), against_c))

    def _cosine(self, c: Coordinate) -> Expression:
        return 1 - self._versine(c)

    def _versine(self, c: Coordinate) -> Expression:
        return 2 * sinpi(c.difference * (1.75 / (2 * math.pi * self.a))) ** 2

    def _wavelets(self, pair: Pair) -> Expression:
        is_large = math.prod(pair.shape) >= _EXPANDED_PAIRS
        is_sparse = pair.x.rows.is_sparse or pair.y.rows.is_sparse
        if is_large and not is_sparse and pair.n_features <= _EXPANDED_FEATURES:
            cosines = _expanded_cosines(pair, 2 * math.pi * self.a / 1.75)
        else:
            cosines = pair.coordinate_product(self._cosine)
        return cosines * decay(pair.squared_distance(0.5 / self.a**2))

    def _signs(self, pair: Pair) -> Expression:
        return pair.coordinate_product(lambda c: clip(self._cosine(c).in_double() * 1e300, -1, 1))


def _expanded_cosines(pair: Pair, period: float) -> Expression:
    """prod_i cos(2 pi (x_i - y_i) / period). That of three features is a dot product of eight."""
    periods = np.full(pair.n_features, period) / (1 if pair.scales is None else pair.scales)

    def expand(samples: Samples, group: slice) -> Array:
        columns = Samples.check(samples.rows.take_columns(group), samples.name, as_vectors=True)
        turns = phases(columns, periods[group]).data / periods[group]
        terms = np.ones((1, len(samples)))
        for angles in 2 * np.pi * turns.T:
            terms = np.vstack([terms * np.cos(angles), terms * np.sin(angles)])
        return terms.T

    product = constant(1)
    for first in range(0, pair.n_features, 3):
        key, group = ("cosines", first, periods.tobytes()), slice(first, first + 3)
        product *= pair.remade(key, functools.partial(expand, group=group)).dot()
    return product.in_double()
