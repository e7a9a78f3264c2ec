"""The matrix of the normal equations."""

import functools

import numpy as np

from mercer._engine.source import Source
from mercer._formula.expression import Expression
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.operator import Cost, Operator
from mercer._matrix.stored import StoredMatrix
from mercer._types import Array, Indices


class Normal(Operator):
    """F' diag(weights) F, with a row for each feature. Its entries come all at once."""

    symmetric = True

    def __init__(self, kernel: object, features: FeatureMatrix, weights: Array) -> None:
        self.kernel, self._features, self._weights = kernel, features, weights
        self.shape = features.shape[1], features.shape[1]

    @functools.cached_property
    def _stored(self) -> Operator:
        weights = None if (self._weights == 1).all() else self._weights
        return StoredMatrix.of(self._features.gramian(weights), self.kernel)

    @property
    def expression(self) -> Expression:
        return self._stored.expression

    @functools.cached_property
    def source(self) -> Source:
        return self._stored.source

    @property
    def nbytes(self) -> int:
        return int(self._features.nbytes) + 8 * self.shape[0] ** 2 * ("_stored" in vars(self))

    @functools.cached_property
    def cost(self) -> Cost:
        features = self._features
        entry = 2 * features.cross_product_seconds(features) / self.shape[0] ** 2
        sweep, column = 2 * features.sweep_seconds, 2 * features.column_seconds
        return Cost(entry, row=sweep + column, diagonal=sweep, sweep=sweep, column=column)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        values = self._features @ columns
        values *= self._weights[:, None]
        return self._features.transposed_product(values)

    def diagonal(self) -> Array:
        squares, mean = self._features.column_squares(self._weights), self._features.mean
        return squares if mean is None else np.maximum(squares - self._weights.sum() * mean**2, 0)

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        return self._stored.block(rows, cols)

    def transposed(self) -> Operator:
        return self
