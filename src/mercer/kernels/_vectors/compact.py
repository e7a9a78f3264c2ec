"""Kernels that are 0 beyond a distance: the share of a ball that overlaps its shifted copy."""

import functools
import math
from typing import ClassVar

from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import hyp2f1

from mercer._formula.expression import Expression, minimum, polynomial, select, sqrt
from mercer._formula.pair import Pair
from mercer._types import Definiteness
from mercer.kernels._domains import LENGTH
from mercer.kernels._vectors.radial import Correlation, valid_up_to

# The series of the integral of sqrt(1 - u^2) over u, in u^2, is exact to rounding up to this u.
_SEGMENT_SERIES, _SERIES_END = (-5 / 1152, -1 / 112, -1 / 40, -1 / 6, 1), 1 / 20


class BallOverlap(Correlation):
    sigma: float = 1.0

    domains = {"sigma": LENGTH}
    dimension: ClassVar[int]

    def _reach(self, pair: Pair) -> Expression:
        return minimum(pair.distance(1 / self.sigma), 1)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return valid_up_to(self.dimension, n_features)


class Circular(BallOverlap):
    """k(x, y) = (2 / pi) (arccos u - u sqrt(1 - u^2)), with u = min(|x - y| / sigma, 1).

    It is positive semidefinite on up to 2 features.

    Parameters
    ----------
    sigma : float > 0
    """

    dimension = 2

    def formula(self, pair: Pair) -> Expression:
        u = self._reach(pair)
        return polynomial(u, _circular_factor()) * (1 - u) * sqrt(1 - u)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        u = self._reach(pair)
        near = 4 / math.pi * u * polynomial(u * u, _SEGMENT_SERIES)
        return 2 * select(_SERIES_END - u, near, 1 - self.formula(pair))


@functools.cache
def _circular_factor() -> list[float]:
    """The circular kernel over (1 - u)^1.5 is smooth. This polynomial is within 2e-14 of it."""
    fit = Chebyshev.interpolate(
        lambda u: 8 * math.sqrt(2) / (3 * math.pi) * hyp2f1(-0.5, 1.5, 2.5, (1 - u) / 2), 14, (0, 1)
    )
    return [*map(float, fit.convert(kind=Polynomial).coef[:0:-1]), 1]


class Spherical(BallOverlap):
    """k(x, y) = 1 - 1.5 u + 0.5 u^3, with u = min(|x - y| / sigma, 1).

    It is positive semidefinite on up to 3 features.

    Parameters
    ----------
    sigma : float > 0
    """

    dimension = 3

    def formula(self, pair: Pair) -> Expression:
        u = self._reach(pair)
        return (1 - u) ** 2 * (1 + 0.5 * u)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        u = self._reach(pair)
        return u * (3 - u * u)
