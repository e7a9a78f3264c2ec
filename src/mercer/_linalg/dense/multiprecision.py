"""Products and Cholesky's factor on arrays of `decimal` numbers, which LAPACK does not take."""

import decimal

import numpy as np

from mercer._matrix.multiprecision import bands
from mercer._types import Array


def product(left: Array, right: Array) -> Array:
    """Left @ right, in parts that Ctrl-C can come between."""
    inner = list(bands(len(right), right.shape[1]))
    rows = bands(len(left), right[inner[0]].size)
    return np.vstack([sum(left[band, part] @ right[part] for part in inner) for band in rows])


def lower_gramian(vectors: Array) -> Array:
    """The lower triangle of the rows' dot products."""
    products = np.zeros((len(vectors), len(vectors)), object)
    for k, vector in enumerate(vectors):
        products[k, : k + 1] = product(vectors[: k + 1], vector[:, None])[:, 0]
    return products


class Cholesky:
    """The factor L L' = A + shift I, from the lower triangle of A."""

    def __init__(self, lower: Array, shift: decimal.Decimal) -> None:
        self._factor = factor = lower.copy()
        for k in range(len(factor)):
            factor[k, k] += shift
            column = factor[k:, k] - factor[k:, :k] @ factor[k, :k]
            factor[k:, k] = column / column[0].sqrt()

    def solve(self, right: Array) -> Array:
        """(L L')^-1 right."""
        return _forward(self._factor.T[::-1, ::-1], _forward(self._factor, right)[::-1])[::-1]

    def quadratic(self, columns: Array) -> Array:
        """The number b' (L L')^-1 b, for each column b."""
        halves = _forward(self._factor, columns)
        return np.asarray((halves * halves).sum(axis=0))


def _forward(lower: Array, right: Array) -> Array:
    solution = right.copy()
    for k, row in enumerate(lower):
        solution[k] = (solution[k] - row[:k] @ solution[:k]) / row[k]
    return solution
