"""Kernels whose counts may overflow although their normalised values cannot."""

import abc

import numpy as np

from mercer._engine.sources.counting import Counting
from mercer._formula.expression import Expression
from mercer._formula.pair import Pair
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels._base import logarithm
from mercer.kernels._structured.base import StructuredKernel

_LARGE = 1e200


class CountingKernel(StructuredKernel):
    @abc.abstractmethod
    def _counts(self, pair: Pair) -> Counting:
        """A new tile source of the kernel's values."""

    def formula(self, pair: Pair) -> Expression:
        counts = self._counts(pair)
        return pair.source(lambda _: counts)

    def normalized_formula(self, pair: Pair) -> Expression:
        left, right = pair.per_sample((self._cache_key, "shifted norms"), self._shifted_norms)
        counts = self._counts(pair)
        if left[:, 0].any() or right[:, 0].any():
            counts = counts.shifted(left[:, 0], right[:, 0])
        return pair.source(lambda _: counts) * pair.outer_product(left[:, 1], right[:, 1])

    def log_diagonal(self, own: Pair) -> Array:
        norms = own.per_sample((self._cache_key, "shifted norms"), self._shifted_norms)[0]
        logs = 2 * (norms[:, 0] * np.log(2) - logarithm(norms[:, 1]))
        return np.where(norms[:, 1] > 0, logs, -np.inf)

    def _shifted_norms(self, own: Pair) -> Array:
        """For each sample: a whole number s, and 2^s over its norm."""
        diagonal = sweeps.diagonal(self._counts(own))
        shifts = np.zeros(len(diagonal))
        if len(large := np.flatnonzero(diagonal > _LARGE)):
            samples = own.x.take(large)
            pair = Pair(samples, samples)
            shifts[large] = halves = sweeps.diagonal(self._counts(pair).exponents()) // 2
            diagonal[large] = sweeps.diagonal(self._counts(pair).shifted(halves, halves))
        return np.column_stack([shifts, sweeps.inverse_roots(diagonal, "The diagonal")])
