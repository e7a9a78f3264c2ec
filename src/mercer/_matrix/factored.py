"""Matrices that are products of explicit features, and so multiply in linear time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mercer._engine.source import Source
from mercer._formula.expression import Expression
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.operator import Cost, Operator, take
from mercer._runtime import rates, sweeps
from mercer._runtime.memory import fits_in_memory
from mercer._types import Array, Indices


class Factored(Operator):
    """F G', plus ``drifts[0][i] + drifts[1][j]`` if a formula for centering has such terms.

    ``entries()`` gives the same matrix by its formula, which is the quicker and more accurate way
    to single entries, and which costs `entry_seconds` for each.
    """

    def __init__(
        self,
        kernel: object,
        left: FeatureMatrix,
        right: FeatureMatrix,
        entries: Callable[[], Operator],
        entry_seconds: float,
        drifts: Callable[[], tuple[Array, Array]] | None = None,
    ) -> None:
        self.kernel, self.left, self.right = kernel, left, right
        self.shape, self.symmetric = (left.shape[0], right.shape[0]), left is right
        self._entries, self._entry_seconds = functools.cache(entries), entry_seconds
        self._drifts = drifts and functools.cache(drifts)

    @property
    def expression(self) -> Expression:
        return self._entries().expression

    @functools.cached_property
    def source(self) -> Source:
        return self._entries().source

    @functools.cached_property
    def cost(self) -> Cost:
        entry, sides = self._entry_seconds, (self.left, self.right)
        sweep = sum(side.sweep_seconds for side in sides)
        column = sum(side.column_seconds for side in sides)
        return Cost(entry, self.shape[1] * entry, min(self.shape) * entry, sweep, column)

    @property
    def nbytes(self) -> int:
        return int(self.left.nbytes + (0 if self.symmetric else self.right.nbytes))

    def is_quicker(self, n_columns: int = 1) -> bool:
        """Whether a product takes less time through the features than through the entries."""
        if not self.left.columns_at_once(1):
            return False
        multiplications = self.shape[0] * self.shape[1] * n_columns
        return (
            self.cost.product(n_columns) < self.entries_seconds + multiplications * rates.MULTIPLY
        )

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        if not self.is_quicker(columns.shape[1]):
            return self._entries().multiply(columns, transposed)
        outer, inner = (self.right, self.left) if transposed else (self.left, self.right)
        product = outer.kernel_product(inner, columns)
        if self._drifts:
            down, across = self._drifts()[:: -1 if transposed else 1]
            product += down[:, None] * np.einsum("ic->c", columns, dtype=float)
            product += np.einsum("i,ic->c", across, columns)
        return product

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        left, drifts = self.left.take(rows), self._drifts
        return Factored(
            self.kernel,
            left,
            left if self.symmetric and rows is cols else self.right.take(cols),
            lambda: self._entries().block(rows, cols),
            self._entry_seconds,
            drifts and (lambda: (take(drifts()[0], rows), take(drifts()[1], cols))),
        )

    def transposed(self) -> Operator:
        drifts = self._drifts
        return Factored(
            self.kernel,
            self.right,
            self.left,
            lambda: self._entries().transposed(),
            self._entry_seconds,
            drifts and (lambda: drifts()[::-1]),
        )

    def cached(self, max_bytes: float, tile_side: int = 0) -> Operator:
        """With about as many features as samples, reading stored tiles is quicker still."""
        count = self.shape[0] ** 2 / 2
        if 8 * count < max_bytes and count * rates.READ < self.cost.product():
            return self._entries().cached(max_bytes, tile_side)
        return self

    def diagonal(self) -> Array:
        if self.symmetric and self.left.mean is not None:
            return self.left.row_squares()  # the entries would first need their offsets
        return super().diagonal()

    def inner_products(self, others: Sequence[Operator]) -> Array:
        """The sum of the products of F F' and G G', entry by entry, is the squared norm of F'G."""
        if not all(map(self.has_quick_inner_product, others)):
            return super().inner_products(others)
        products = (self.left.cross_product(other.left) for other in others)  # type: ignore[attr-defined]
        return sweeps.narrowed(np.array([np.einsum("ij,ij", p, p) for p in products]), np.float64)

    def has_quick_inner_product(self, other: Any) -> bool:
        return (
            isinstance(other, Factored)
            and not (self._drifts or other._drifts)
            and self.left.cross_product_seconds(other.left)
            < self.entries_seconds + other.entries_seconds
            and fits_in_memory(self.left.cross_product_bytes(other.left))
        )
