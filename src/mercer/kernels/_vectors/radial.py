"""Kernels that decay exponentially with a distance."""

import abc
import math
from typing import Any

from mercer._formula.expression import Expression, apply, clip, decay, minimum, polynomial, rise
from mercer._formula.pair import Pair
from mercer._types import Definiteness
from mercer.kernels._base import Positive
from mercer.kernels._domains import (
    BOUNDS,
    DEFAULT_BOUNDS,
    GAMMA_BOUNDS,
    LENGTH,
    NON_NEGATIVE,
    NONE,
    Domain,
    each,
    number,
)
from mercer.kernels._tuning import Variable

# Beyond this exp(-z) is 0, and a factor that went on growing would overflow.
_FAR = 800


class Correlation(Positive):
    """A function of x - y that is 1 at 0."""

    stationary = True
    unit_diagonal = True


class Decaying(Positive):
    """exp(-d), for a d >= 0 that is 0 between equal samples."""

    unit_diagonal = True

    @abc.abstractmethod
    def _exponent(self, pair: Pair) -> Expression: ...

    def formula(self, pair: Pair) -> Expression:
        return decay(self._exponent(pair))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return 2 * rise(self._exponent(pair))


def valid_up_to(dimension: float, n_features: int | None) -> Definiteness:
    return "positive" if n_features is not None and n_features <= dimension else "indefinite"


class Radial(Correlation):
    """A function of the distance, once each feature is divided by its length scale."""

    _stretches = True

    @abc.abstractmethod
    def _slope(self, pair: Pair) -> Expression:
        """-r dk/dr, which is the derivative by the logarithm of a common length scale."""

    @property
    def _length_scale(self) -> Any:
        return vars(self)["length_scale"]

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        if by.feature is None:
            return self._slope(pair)
        scaled, _ = pair.over_length(self._length_scale)
        part = minimum(scaled.feature(by.feature).squared_distance(), 1e300)
        return self._slope(pair) / clip(scaled.squared_distance(), 1e-290, 1e300) * part


def gaussian_slope(exponent: Expression) -> Expression:
    """-r d/dr of exp(-exponent), for an exponent proportional to r^2."""
    return 2 * minimum(exponent, _FAR) * decay(exponent)


class Bandwidth(Decaying, Correlation):
    """A kernel whose width is given as gamma, or as sigma with gamma = 1 / (2 sigma^2)."""

    gamma: float | None = None
    sigma: Any = None

    domains = {"gamma": NON_NEGATIVE | NONE, "sigma": LENGTH | NONE}

    def __post_init__(self) -> None:
        self._require_one_width()

    def _require_one_width(self) -> None:
        if self.gamma is not None and self.sigma is not None:
            raise ValueError(f"Give {type(self).__name__} either gamma or sigma, not both.")

    def _gamma(self, pair: Pair, relative: float = 1) -> float:
        if self.sigma is not None or relative != 1:
            self._require_one_width()  # `set_params` may have added a second
        if self.sigma is not None:
            return 0.5 / float(self.sigma) ** 2
        return relative / pair.n_features if self.gamma is None else self.gamma


class Gaussian(Bandwidth, Radial):
    """k(x, y) = exp(-gamma |x - y|^2), scikit-learn's "rbf".

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if both are None.
    sigma : float > 0, or one for each feature, optional
        Sets gamma = 1 / (2 sigma^2). It is the length scale of scikit-learn's RBF.
    relative_gamma : float >= 0
        If both are None, gamma = relative_gamma / n_features, and a Gaussian process tunes this.
    gamma_bounds, sigma_bounds : (low, high) or "fixed"
        Where a Gaussian process may move gamma or relative_gamma, and sigma.
    """

    relative_gamma: float = 1.0
    gamma_bounds: Any = GAMMA_BOUNDS
    sigma_bounds: Any = DEFAULT_BOUNDS

    domains = Bandwidth.domains | {
        "sigma": NONE | each(LENGTH),
        "relative_gamma": NON_NEGATIVE,
        "gamma_bounds": BOUNDS,
        "sigma_bounds": BOUNDS,
    }

    def _require_one_width(self) -> None:
        super()._require_one_width()
        if self.relative_gamma != 1 and not (self.gamma is None and self.sigma is None):
            raise ValueError("Give Gaussian only one of gamma, sigma and relative_gamma.")

    @property
    def _length_scale(self) -> Any:
        return 1 if self.sigma is None else self.sigma

    def _exponent(self, pair: Pair) -> Expression:
        if self.sigma is None or isinstance(self.sigma, float | int):
            return pair.squared_distance(self._gamma(pair, self.relative_gamma))
        self._require_one_width()
        return pair.over_length(self.sigma)[0].squared_distance(0.5)

    def _slope(self, pair: Pair) -> Expression:
        return gaussian_slope(self._exponent(pair))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return super().derivative(pair, by) * (1 if by.name in (None, "sigma") else -0.5)

    def _tuned(self) -> dict[str, Any]:
        if self.sigma is not None:
            return {"sigma": self.sigma_bounds}
        return {"relative_gamma" if self.gamma is None else "gamma": self.gamma_bounds}


class Exponential(Bandwidth):
    """k(x, y) = exp(-gamma |x - y|), with the Euclidean distance.

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if both are None.
    sigma : float > 0, optional
        Sets gamma = 1 / (2 sigma^2).
    """

    def _exponent(self, pair: Pair) -> Expression:
        return pair.distance(self._gamma(pair))


class Laplacian(Decaying, Correlation):
    """k(x, y) = exp(-gamma sum_i |x_i - y_i|).

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if None.
    """

    gamma: float | None = None

    domains = {"gamma": NON_NEGATIVE | NONE}

    def _exponent(self, pair: Pair) -> Expression:
        return pair.l1_distance(1 / pair.n_features if self.gamma is None else self.gamma)


class Matern(Radial):
    """k(x, y) = 2 (z / 2)^nu K_nu(z) / Gamma(nu), with z = sqrt(2 nu) |x - y| / length_scale.

    Parameters
    ----------
    length_scale : float > 0, or one for each feature
    nu : float in (0, 1000], or infinity
        The smoothness. Half-integers below 20 and infinity, the Gaussian, need no Bessel function
        and are faster.
    length_scale_bounds : (low, high) or "fixed"
        Where a Gaussian process may move the length scale.
    """

    length_scale: Any = 1.0
    nu: float = 1.5
    length_scale_bounds: Any = DEFAULT_BOUNDS

    tunable = ("length_scale",)
    domains = {
        "length_scale_bounds": BOUNDS,
        "length_scale": each(LENGTH),
        "nu": number("a number in (0, 1000]", lambda nu: 0 < nu <= 1000)
        | Domain("infinity", lambda nu: nu == math.inf),
    }

    def formula(self, pair: Pair) -> Expression:
        argument = self._argument(pair)
        return decay(argument) if self.nu == math.inf else _matern(argument, self.nu)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        argument = self._argument(pair)
        if self.nu in (0.5, math.inf):
            return 2 * rise(argument)
        return 2 * apply("1 - matern", minimum(argument, _FAR), self.nu)

    def _slope(self, pair: Pair) -> Expression:
        z, nu = self._argument(pair), self.nu
        if nu == math.inf:
            return gaussian_slope(z)
        if nu == 0.5:
            return minimum(z, _FAR) * decay(z)
        if nu < 1.5:
            return 2 * nu * (_matern(z, nu + 1) - _matern(z, nu))
        return minimum(z, _FAR) ** 2 * _matern(z, nu - 1) / (2 * nu - 2)

    def _argument(self, pair: Pair) -> Expression:
        """z, or the Gaussian's exponent."""
        pair, factor = pair.over_length(self.length_scale)
        if self.nu == math.inf:
            return pair.squared_distance(0.5 * factor**2)
        return pair.distance(math.sqrt(2 * self.nu) * factor)


def _matern(z: Expression, nu: float) -> Expression:
    if nu % 1 != 0.5 or nu > 20:
        return apply("matern", z, nu)
    p = int(nu)
    coefficients = [2**k * math.comb(p, k) / math.perm(2 * p, k) for k in range(p, -1, -1)]
    return polynomial(minimum(z, _FAR), coefficients) * decay(z)
