"""A matrix less a number for each row and a number for each column, as centering leaves it."""

import numpy as np

from mercer._formula import outer
from mercer._formula.expression import Expression
from mercer._matrix.adjusted import Adjusted
from mercer._matrix.operator import Operator
from mercer._types import Array


class Offset(Adjusted):
    """The entries K_ij - left_i - right_j."""

    def __init__(self, inner: Operator, left: Array, right: Array | None = None) -> None:
        right = left if right is None else right
        if isinstance(inner, Offset):
            is_symmetric = inner.symmetric and left is right
            left = left + inner.left
            right = left if is_symmetric else right + inner.right
            inner = inner.inner
        super().__init__(inner, left, right)

    @property
    def expression(self) -> Expression:
        return self.inner.expression - outer.total(self.left, self.right)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        down, across = self._sides(transposed)
        product = self.inner.multiply(columns, transposed)
        # These sums go round BLAS, so that their bits do not depend on its threads.
        product -= np.einsum("i,ic->c", across, columns)
        product -= down[:, None] * np.einsum("ic->c", columns, dtype=float)
        return product
