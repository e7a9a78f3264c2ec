"""Kernels that grow without bound with the distance."""

import math

from mercer._formula.expression import Expression, log1p, maximum, minimum, softplus, sqrt
from mercer._formula.pair import Pair
from mercer._types import Definiteness
from mercer.kernels._base import Kernel
from mercer.kernels._domains import LENGTH, POSITIVE, number


class Multiquadric(Kernel):
    """k(x, y) = sqrt(|x - y|^2 + c^2).

    It is indefinite: it is its negative that is positive semidefinite after centering.

    Parameters
    ----------
    c : float >= 0
    """

    c: float = 1.0

    domains = {"c": LENGTH | number("0", lambda c: c == 0)}
    stationary = True

    def formula(self, pair: Pair) -> Expression:
        if not pair.is_extreme:
            return sqrt(pair.squared_distance() + self.c**2)
        r = pair.distance_power(1)
        larger = maximum(r, self.c or math.ulp(0))
        return maximum(r, self.c) * sqrt(1 + (minimum(r, self.c) / larger) ** 2)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "indefinite"


class Variogram(Kernel):
    """Minus an increasing function of |x - y|^degree that is 0 at 0."""

    degree: float = 1

    domains = {"degree": POSITIVE}
    stationary = True

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "conditional" if self.degree <= 2 else "indefinite"


class Power(Variogram):
    """k(x, y) = -|x - y|^degree.

    Parameters
    ----------
    degree : float > 0
        The kernel is positive semidefinite after centering for degree <= 2.
    """

    def formula(self, pair: Pair) -> Expression:
        return -pair.distance_power(self.degree)


class Log(Variogram):
    """k(x, y) = -log(|x - y|^degree + 1).

    Parameters
    ----------
    degree : float > 0
        The kernel is positive semidefinite after centering for degree <= 2.
    """

    def formula(self, pair: Pair) -> Expression:
        if pair.is_extreme or self.degree > 2:  # the power could overflow
            return -softplus(pair.log_distance_power(self.degree))
        return -log1p(pair.distance_power(self.degree))
