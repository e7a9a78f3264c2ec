"""Kernels that decay as a power of the distance."""

import math
from typing import Any

from mercer._formula.expression import Expression, decay, log1p, minimum, rise, softplus, sqrt
from mercer._formula.pair import Pair
from mercer._types import Definiteness
from mercer.kernels._base import Positive
from mercer.kernels._domains import BOUNDS, DEFAULT_BOUNDS, LENGTH, POSITIVE, each, number
from mercer.kernels._tuning import Variable
from mercer.kernels._vectors.radial import Correlation, Radial


def _share(x: Expression) -> Expression:
    """X / (1 + x), also for an infinite x."""
    bounded = minimum(x, 1e300)
    return bounded / (1 + bounded)


class RationalQuadratic(Radial):
    """k(x, y) = (1 + |x - y|^2 / (2 alpha length_scale^2))^-alpha.

    Parameters
    ----------
    length_scale : float > 0, or one for each feature
    alpha : float > 0
    length_scale_bounds, alpha_bounds : (low, high) or "fixed"
        Where a Gaussian process may move them.
    """

    length_scale: Any = 1.0
    alpha: float = 1.0
    length_scale_bounds: Any = DEFAULT_BOUNDS
    alpha_bounds: Any = DEFAULT_BOUNDS

    tunable = ("alpha", "length_scale")
    domains = {
        "length_scale": each(LENGTH),
        "alpha": number("a number from 1e-50 to 1e50", lambda alpha: 1e-50 <= alpha <= 1e50),
        "length_scale_bounds": BOUNDS,
        "alpha_bounds": BOUNDS,
    }

    def formula(self, pair: Pair) -> Expression:
        if self.alpha not in (0.5, 1, 2, 3):
            return decay(self.alpha * self._log_base(pair))
        inverse = 1 / (1 + self._ratio(pair))
        return sqrt(inverse) if self.alpha < 1 else inverse**self.alpha

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 * rise(self.alpha * self._log_base(pair))

    def _slope(self, pair: Pair) -> Expression:
        return 2 * self.alpha * self.formula(pair) * _share(self._ratio(pair))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        if by.name != "alpha":
            return super().derivative(pair, by)
        log_base = self._log_base(pair)
        return self.alpha * decay(self.alpha * log_base) * (_share(self._ratio(pair)) - log_base)

    def _measured(self, pair: Pair) -> tuple[Pair, float]:
        """A pair, and the factor that makes its squared distance the base less 1."""
        pair, factor = pair.over_length(self.length_scale)
        if not 1e-20 < factor < 1e20:
            pair, factor = pair.scaled(factor), 1
        return pair, factor**2 / (2 * self.alpha)

    def _ratio(self, pair: Pair) -> Expression:
        pair, factor = self._measured(pair)
        return pair.squared_distance(factor)

    def _log_base(self, pair: Pair) -> Expression:
        pair, factor = self._measured(pair)
        if pair.is_extreme:  # a small alpha leaves the value far from 0 where the base overflows
            return softplus(pair.log_distance_power(2) + math.log(factor))
        return log1p(pair.squared_distance(factor))


class Cauchy(Correlation):
    """k(x, y) = 1 / (1 + |x - y|^2 / c).

    Parameters
    ----------
    c : float > 0
    """

    c: float = 1.0

    domains = {"c": number("a number from 1e-300 to 1e300", lambda c: 1e-300 <= c <= 1e300)}

    def formula(self, pair: Pair) -> Expression:
        return 1 / (1 + pair.squared_distance(1 / self.c))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 * _share(pair.squared_distance(1 / self.c))


class StudentT(Correlation):
    """k(x, y) = 1 / (1 + |x - y|^degree).

    Parameters
    ----------
    degree : float > 0
        The kernel is positive semidefinite for degree <= 2.
    """

    degree: float = 1

    domains = {"degree": POSITIVE}

    def formula(self, pair: Pair) -> Expression:
        return 1 / (1 + pair.distance_power(self.degree))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 * _share(pair.distance_power(self.degree))

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "positive" if self.degree <= 2 else "indefinite"


class InverseMultiquadric(Positive):
    """k(x, y) = 1 / sqrt(|x - y|^2 + c^2).

    Parameters
    ----------
    c : float > 0
    """

    c: float = 1.0

    domains = {"c": LENGTH}
    stationary = True

    def formula(self, pair: Pair) -> Expression:
        return 1 / (self.c * sqrt(1 + pair.squared_distance(self.c**-2)))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 / self.c * rise(log1p(pair.squared_distance(self.c**-2)) / 2)
