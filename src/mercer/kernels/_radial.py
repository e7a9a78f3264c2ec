"""Kernels that decay exponentially with a distance."""

import math
from typing import Any

import numpy as np

from mercer.kernels._base import Kernel
from mercer.kernels._domains import LENGTH, NON_NEGATIVE, NONE, Domain, each, number
from mercer.kernels._expression import Expression, apply, decay, minimum, polynomial
from mercer.kernels._pair import Pair


class Correlation(Kernel):
    """A function of x - y that is 1 at 0."""

    stationary = True
    unit_diagonal = True


class Bandwidth(Correlation):
    """A kernel whose width is given as gamma, or as sigma with gamma = 1 / (2 sigma^2)."""

    gamma: float | None = None
    sigma: float | None = None

    domains = {"gamma": NON_NEGATIVE | NONE, "sigma": LENGTH | NONE}

    def __post_init__(self) -> None:
        if self.gamma is not None and self.sigma is not None:
            raise ValueError(f"Give {type(self).__name__} either gamma or sigma, not both.")

    def _gamma(self, pair: Pair) -> float:
        self.__post_init__()
        if self.sigma is not None:
            return 0.5 / self.sigma**2
        return 1 / pair.n_features if self.gamma is None else self.gamma


class Gaussian(Bandwidth):
    """k(x, y) = exp(-gamma |x - y|^2), scikit-learn's "rbf".

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if both are None.
    sigma : float > 0, optional
        Sets gamma = 1 / (2 sigma^2).
    """

    def formula(self, pair: Pair) -> Expression:
        return decay(pair.squared_distance(self._gamma(pair)))


class Exponential(Bandwidth):
    """k(x, y) = exp(-gamma |x - y|), with the Euclidean distance.

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if both are None.
    sigma : float > 0, optional
        Sets gamma = 1 / (2 sigma^2).
    """

    def formula(self, pair: Pair) -> Expression:
        return decay(pair.distance(self._gamma(pair)))


class Laplacian(Correlation):
    """k(x, y) = exp(-gamma sum_i |x_i - y_i|).

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if None.
    """

    gamma: float | None = None

    domains = {"gamma": NON_NEGATIVE | NONE}

    def formula(self, pair: Pair) -> Expression:
        return decay(pair.l1_distance(1 / pair.n_features if self.gamma is None else self.gamma))


class Matern(Correlation):
    """k(x, y) = 2 (z / 2)^nu K_nu(z) / Gamma(nu), with z = sqrt(2 nu) |x - y| / length_scale.

    Parameters
    ----------
    length_scale : float > 0, or one for each feature
    nu : float in (0, 1000], or infinity
        The smoothness. Half-integers below 20 and infinity, the Gaussian, need no Bessel function
        and are much faster.
    """

    length_scale: Any = 1.0
    nu: float = 1.5

    domains = {
        "length_scale": each(LENGTH),
        "nu": number("a number in (0, 1000]", lambda nu: 0 < nu <= 1000)
        | Domain("infinity", lambda nu: nu == math.inf),
    }

    def formula(self, pair: Pair) -> Expression:
        factor = 1 / np.asarray(self.length_scale, dtype=float)
        if factor.size > 1:
            pair, factor = pair.scaled(factor), np.ones(1)
        if self.nu == math.inf:
            return decay(pair.squared_distance(0.5 * factor.item() ** 2))
        z = pair.distance(math.sqrt(2 * self.nu) * factor.item())
        if self.nu % 1 != 0.5 or self.nu > 20:
            return apply("matern", z, self.nu)
        p = int(self.nu)
        coefficients = [2**k * math.comb(p, k) / math.perm(2 * p, k) for k in range(p, -1, -1)]
        # Far away the polynomial would overflow where the exponential is already 0.
        return polynomial(minimum(z, 800), coefficients) * decay(z)
