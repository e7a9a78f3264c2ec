"""A matrix with a factor for each row and each column, as sample weights give it."""

from mercer._formula import outer
from mercer._formula.expression import Expression
from mercer._matrix.adjusted import Adjusted
from mercer._matrix.operator import Operator
from mercer._types import Array


class Scaled(Adjusted):
    """The entries left_i K_ij right_j."""

    @property
    def expression(self) -> Expression:
        return self.inner.expression * outer.product(self.left, self.right)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        down, across = self._sides(transposed)
        product = self.inner.multiply(across[:, None] * columns, transposed)
        product *= down[:, None]
        return product


def scaled(matrix: Operator, factors: Array) -> Operator:
    """A symmetric matrix with these factors on both sides."""
    return matrix if (factors == 1).all() else Scaled(matrix, factors)
