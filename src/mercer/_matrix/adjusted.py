"""What the structures that change a matrix by a number for each row and column have in common."""

from typing import Self

from mercer._matrix.operator import Cost, Operator, take
from mercer._types import Array, Indices


class Adjusted(Operator):
    """`left` goes with the rows of `inner`. `right`, by default the same, with its columns."""

    def __init__(self, inner: Operator, left: Array, right: Array | None = None) -> None:
        self.inner, self.left, self.right = inner, left, left if right is None else right
        self.shape, self.kernel = inner.shape, inner.kernel
        self.symmetric = inner.symmetric and self.left is self.right

    @property
    def cost(self) -> Cost:
        return self.inner.cost

    @property
    def nbytes(self) -> int:
        return self.inner.nbytes

    def block(self, rows: Indices | None, cols: Indices | None) -> Self:
        right = None if self.symmetric and rows is cols else take(self.right, cols)
        return type(self)(self.inner.block(rows, cols), take(self.left, rows), right)

    def transposed(self) -> Self:
        return type(self)(self.inner.transposed(), self.right, self.left)

    def cached(self, max_bytes: float, tile_side: int = 0) -> Self:
        return type(self)(self.inner.cached(max_bytes, tile_side), self.left, self.right)

    def _sides(self, transposed: bool) -> tuple[Array, Array]:
        """The numbers for a product's result, and for the columns that it multiplies."""
        return (self.right, self.left) if transposed else (self.left, self.right)
