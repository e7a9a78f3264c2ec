"""The one way to centre: about a weighted mean of samples in feature space."""

import functools

import numpy as np

from mercer._data.samples import Samples
from mercer._matrix.factored import Factored
from mercer._matrix.gram import Form, Gram, Offsets
from mercer._matrix.offset import Offset
from mercer._matrix.operator import Operator
from mercer._types import EPSILON, Array, Indices

_ROUNDING = 64 * EPSILON


class Center:
    """The point m = sum_j w_j phi(z_j), where the z_j are ``gram.y`` or its `rows`.

    <phi(x) - m, phi(y) - m> is k(x, y) - u(x) - u(y), for the offsets
    u(x) = sum_j w_j k(x, z_j) - |m|^2 / 2. Here k is the kernel's formula for centering.
    """

    def __init__(
        self, gram: Gram, rows: Indices | None = None, weights: Array | None = None
    ) -> None:
        self._gram, self._rows = gram, rows
        self._mean: Array | None = None  # m itself, once explicit features have given it
        self._about = gram.y if rows is None else gram.y.take(rows)
        count = len(self._about)
        self._weights = (
            np.full(count, 1 / max(count, 1)) if weights is None else weights / weights.sum()
        )

    def offsets(self, samples: Samples) -> Array:
        if samples is self._gram.y:
            return self._own[0]
        return self._means(samples) - self._own[1]

    def pair_offsets(self, gram: Gram) -> Offsets:
        right = self.offsets(gram.y)
        return right if gram.symmetric else self.offsets(gram.x), right

    def centered(self, gram: Gram) -> Operator:
        """The matrix <phi(x) - m, phi(y) - m>."""

        def by_offsets() -> Operator:
            return gram.operator(Form.FOR_CENTERING, self.pair_offsets(gram))

        factored = self._factored(gram) if gram.y is self._gram.y else None
        if factored is None:
            return by_offsets()
        right = factored.right.about(self._mean)
        left = right if gram.symmetric else factored.left.about(self._mean)
        return Factored(gram.kernel, left, right, by_offsets, factored.cost.entry)

    @property
    def size(self) -> float:
        """About what centering takes off each entry, and so the scale of the rounding it leaves.

        It is that of the matrices which `centered` has given so far.
        """
        if self._mean is not None:
            return float(self._mean @ self._mean)
        return 2 * float(np.abs(self._own[0]).mean())

    def _factored(self, gram: Gram) -> Factored | None:
        factored = gram.factored(gram.tiles(Form.FOR_CENTERING), is_shifted=True)
        if factored and self._mean is None:
            self._mean = factored.right.take(self._rows).centered(self._weights).mean
        return factored

    def _means(self, samples: Samples) -> Array:
        return self._gram.between(samples, self._about).operator(Form.FOR_CENTERING) @ self._weights

    @functools.cached_property
    def _own(self) -> tuple[Array, float]:
        """The offsets of ``gram.y``, and |m|^2 / 2."""
        means = self._means(self._gram.y)
        return mean_offsets(means, self._rows, self._weights)


def centered(gram: Gram) -> Operator:
    """The matrix about the mean of ``gram.y``."""
    return Center(gram).centered(gram)


def mean_offsets(
    means: Array, rows: Indices | None = None, weights: Array | None = None
) -> tuple[Array, float]:
    """The offsets and |m|^2 / 2, from each sample's mean kernel value with those that make up m."""
    own = means if rows is None else means[rows]
    half_norm = (
        float(own.sum() / max(len(own), 1) if weights is None else np.einsum("i,i", weights, own))
        / 2
    )
    return means - half_norm, half_norm


def centered_diagonals(gram: Gram, offsets: Offsets, largest_offset: float = 0) -> list[Array]:
    """|phi(x) - m|^2 for each side. A block passes the largest offset of its whole matrix."""
    rounding = _ROUNDING * np.abs(offsets[1]).max(initial=largest_offset)
    diagonals = []
    for side, own in zip((gram.x, gram.y), offsets, strict=True):
        diagonal = Offset(Gram(gram.kernel, side).tiles(Form.FOR_CENTERING), own).diagonal()
        # A sample at the mean has no direction, whatever rounding has left of it.
        diagonal[np.abs(diagonal) <= rounding] = 0
        diagonals.append(diagonal)
    return diagonals
