"""Kernels on histograms and counts."""

import math

import numpy as np

from mercer._engine.simd.loops import Term
from mercer._formula.expression import Expression
from mercer._formula.pair import Pair, map_entries
from mercer._types import Definiteness
from mercer.kernels._base import Kernel, Positive
from mercer.kernels._domains import NON_NEGATIVE, POSITIVE
from mercer.kernels._vectors.radial import Decaying


def _chi2_distance(kernel: Kernel, pair: Pair) -> Expression:
    pair.require_non_negative(kernel)
    if 1e-280 < pair.magnitude < 1e300 or not pair.magnitude:
        return pair.term_sum(Term.CHI2)
    # x + y must neither overflow nor be subnormal. The distance is proportional to the scale.
    scale = 2.0**200 if pair.magnitude < 1 else 0.25
    return pair.scaled(scale).term_sum(Term.CHI2) / scale


class HistogramIntersection(Positive):
    """k(x, y) = sum_i min(|x_i|^power, |y_i|^power).

    Parameters
    ----------
    power : float > 0
    """

    power: float = 1

    domains = {"power": POSITIVE}

    def formula(self, pair: Pair) -> Expression:
        return self._powers(pair).term_sum(Term.MIN)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self._powers(pair).l1_distance()

    def _powers(self, pair: Pair) -> Pair:
        if self.power != 1 or min(pair.x.rows.least, pair.y.rows.least) < 0:
            pair = pair.mapped(
                ("absolute power", self.power),
                lambda samples: map_entries(samples, lambda x, _: np.abs(x) ** self.power),
            )
        return pair

    def normalized_formula(self, pair: Pair) -> Expression:
        # A common scale cancels, so one can be chosen whose powers stay inside float64.
        exponent = math.frexp(pair.magnitude)[1]
        if abs(exponent) * self.power > 500:
            pair = pair.scaled(2.0 ** min(-exponent, 1023))
        return super().normalized_formula(pair)


class AdditiveChi2(Kernel):
    """k(x, y) = -sum_i (x_i - y_i)^2 / (x_i + y_i), with 0 / 0 = 0, for inputs >= 0.

    It is positive semidefinite after centering.
    """

    def formula(self, pair: Pair) -> Expression:
        return -_chi2_distance(self, pair)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "conditional"


class Chi2(Decaying):
    """k(x, y) = exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i)), with 0 / 0 = 0, for inputs >= 0.

    Parameters
    ----------
    gamma : float >= 0
    """

    gamma: float = 1.0

    domains = {"gamma": NON_NEGATIVE}

    def _exponent(self, pair: Pair) -> Expression:
        return self.gamma * _chi2_distance(self, pair)
