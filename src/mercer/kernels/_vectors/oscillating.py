"""Kernels that repeat or ripple."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.samples import Samples
from mercer._formula.expression import (
    Expression,
    apply,
    clip,
    decay,
    minimum,
    polynomial,
    rise,
    select,
    sinpi,
)
from mercer._formula.pair import Coordinate, Pair, map_entries
from mercer._formula.separation import Separation
from mercer._types import Array, Definiteness
from mercer.kernels._domains import BOUNDS, DEFAULT_BOUNDS, LENGTH, number, whole
from mercer.kernels._tuning import Variable
from mercer.kernels._vectors.radial import Correlation, gaussian_slope, valid_up_to

# The series of (1 - sin(u) / u) / u^2, in u^2, for u up to 1.
_WAVE_SERIES = [(-1) ** k / math.factorial(2 * k + 3) for k in reversed(range(9))]


class Periodic(Correlation):
    """k(x, y) = exp(-2 sum_i sin^2(pi (x_i - y_i) / period) / length_scale^2).

    On one feature it is scikit-learn's ExpSineSquared. Unlike that, it stays valid on more.

    Parameters
    ----------
    length_scale, period : float > 0
    length_scale_bounds, period_bounds : (low, high) or "fixed"
        Where a Gaussian process may move them.
    """

    length_scale: float = 1.0
    period: float = 1.0
    length_scale_bounds: Any = DEFAULT_BOUNDS
    period_bounds: Any = DEFAULT_BOUNDS

    tunable = ("length_scale", "period")
    _stretches = True
    domains = {
        "length_scale": LENGTH,
        "period": LENGTH,
        "length_scale_bounds": BOUNDS,
        "period_bounds": BOUNDS,
    }

    def formula(self, pair: Pair) -> Expression:
        return decay(self._exponent(pair))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 * rise(self._exponent_from_phases(pair, self._periods(pair)))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        if by.name == "length_scale":
            return gaussian_slope(self._exponent(pair))

        def term(c: Coordinate) -> Expression:
            turns = c.difference / self.period
            return turns * sinpi(2 * turns)

        total = (pair if by.feature is None else pair.feature(by.feature)).coordinate_sum(term)
        return self.formula(pair) * total * (2 * math.pi / self.length_scale**2)

    def _exponent(self, pair: Pair) -> Expression:
        return pair.once(("periodic", self.period, self.length_scale), lambda: self._measure(pair))

    def _periods(self, pair: Pair) -> Array:
        periods = np.full(pair.n_features, float(self.period))
        return periods if pair.scales is None else periods / pair.scales

    def _measure(self, pair: Pair) -> Expression:
        periods = self._periods(pair)
        # A short length scale would magnify the rounding of points on the circle.
        if self.length_scale < 0.01:
            return self._exponent_from_phases(pair, periods)
        circle = pair.remade(
            ("circle", periods.tobytes()), lambda samples: _on_circle(samples, periods)
        )
        exponent = circle.squared_distance(0.5 / self.length_scale**2)
        return exponent.in_double() if self.length_scale < 0.2 else exponent

    def _exponent_from_phases(self, pair: Pair, periods: Array) -> Expression:
        def term(x: Expression, y: Expression, period: Expression) -> Expression:
            # The way round the far side, from differences that are exact where it is the shorter.
            around = (period / 2 - abs(x)) + (period / 2 - abs(y))
            return (sinpi(minimum(abs(x - y), around) / period) / self.length_scale) ** 2

        reduced = pair.remade(("phases", periods.tobytes()), lambda s: phases(s, periods).data)
        return 2 * reduced.over_features(term, periods, product=False)


def phases(samples: Samples, periods: Array) -> Samples:
    """Remainders within half a period of 0. They are exact, however large the values."""

    def reduce(values: Array, features: Any) -> Array:
        rest = np.fmod(values, periods[features])
        return np.asarray(rest - periods[features] * np.round(rest / periods[features]))

    reduced, low_digits = map_entries(samples, reduce), samples.rows.remainders
    if low_digits is None:
        return Samples.check(reduced, samples.name, as_vectors=True)
    return phases(Samples.check(reduced + low_digits, samples.name, as_vectors=True), periods)


def _on_circle(samples: Samples, periods: Array) -> Any:
    """Each feature as a point of a unit circle, placed so that zeros stay zeros."""
    half_angles = map_entries(phases(samples, periods), lambda x, k: x / periods[k] * np.pi)
    if sparse.issparse(half_angles):
        return sparse.hstack([(2 * half_angles).sin(), 2 * half_angles.sin().power(2)], "csr")
    return np.hstack([np.sin(2 * half_angles), 2 * np.sin(half_angles) ** 2])


class Wave(Correlation):
    """k(x, y) = sin(u) / u, with u = |x - y| / theta.

    It is positive semidefinite on up to 3 features.

    Parameters
    ----------
    theta : float > 0
        Read it as ``get_params()["theta"]``. The attribute is, on every kernel, scikit-learn's
        vector of hyperparameters.
    """

    theta: float = 1.0

    domains = {"theta": LENGTH}

    def formula(self, pair: Pair) -> Expression:
        half_turns = clip(pair.distance(1 / (math.pi * vars(self)["theta"])), 2.0**-70, 1e50)
        return sinpi(half_turns) / (math.pi * half_turns)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        squared = minimum(pair.distance(1 / vars(self)["theta"]), 1) ** 2
        near = squared * polynomial(squared, _WAVE_SERIES)
        return 2 * select(1 - squared, near, 1 - self.formula(pair))

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return valid_up_to(3, n_features)


del Wave.theta  # the default would hide scikit-learn's property


class Bessel(Correlation):
    """k(x, y) = (Gamma(order + 1) (2 / z)^order J_order(z))^degree, with z = sigma |x - y|.

    It is positive semidefinite on up to 2 order + 2 features.

    Parameters
    ----------
    sigma : float > 0
    order : float from -0.5 to 100
    degree : whole number from 1 to 100
    """

    sigma: float = 1.0
    order: float = 1
    degree: int = 1

    domains = {
        "sigma": LENGTH,
        "order": number("a number from -0.5 to 100", lambda order: -0.5 <= order <= 100),
        "degree": whole(1, 100),
    }

    def formula(self, pair: Pair) -> Expression:
        return apply("bessel", pair.distance(self.sigma), self.order) ** self.degree

    def feature_distance_formula(self, pair: Pair) -> Expression:
        squared = 2 * apply("1 - bessel", pair.distance(self.sigma), self.order)
        return Separation.at_level(squared).power(int(self.degree)).squared

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return valid_up_to(2 * self.order + 2, n_features)
