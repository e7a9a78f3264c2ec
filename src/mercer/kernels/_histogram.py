"""Kernels on histograms and counts."""

from mercer._core.simd import Term
from mercer._types import Definiteness
from mercer.kernels._base import Kernel
from mercer.kernels._domains import NON_NEGATIVE
from mercer.kernels._expression import Expression, decay
from mercer.kernels._pair import Pair


def _chi2_distance(kernel: Kernel, pair: Pair) -> Expression:
    pair.require_non_negative(kernel)
    if 1e-280 < pair.magnitude < 1e300 or not pair.magnitude:
        return pair.term_sum(Term.CHI2)
    # x + y must neither overflow nor be subnormal. The distance is proportional to the scale.
    scale = 2.0**200 if pair.magnitude < 1 else 0.25
    return pair.scaled(scale).term_sum(Term.CHI2) / scale


class AdditiveChi2(Kernel):
    """k(x, y) = -sum_i (x_i - y_i)^2 / (x_i + y_i), with 0 / 0 = 0, for inputs >= 0.

    It is positive semidefinite after centering.
    """

    def formula(self, pair: Pair) -> Expression:
        return -_chi2_distance(self, pair)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "conditional"


class Chi2(Kernel):
    """k(x, y) = exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i)), with 0 / 0 = 0, for inputs >= 0.

    Parameters
    ----------
    gamma : float >= 0
    """

    gamma: float = 1.0

    domains = {"gamma": NON_NEGATIVE}
    unit_diagonal = True

    def formula(self, pair: Pair) -> Expression:
        return decay(self.gamma * _chi2_distance(self, pair))
