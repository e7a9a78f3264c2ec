"""The matrix of a formula over two collections of samples."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from mercer._data.samples import Samples, take_pair
from mercer._engine.jobs.product import TwoSidedProduct
from mercer._engine.jobs.tally import Forms
from mercer._engine.source import Source
from mercer._formula.compiler import compile_source
from mercer._formula.expression import Expression
from mercer._formula.own_products import OwnProduct
from mercer._formula.pair import Pair
from mercer._matrix.cached import Cached
from mercer._matrix.operator import Cost, Operator
from mercer._runtime import sweeps
from mercer._runtime.execution import run
from mercer._types import Array, Indices


class FormulaMatrix(Operator):
    """The entries ``formula(Pair(x, y))``, in float32 if `single` allows and that is safe."""

    def __init__(
        self,
        kernel: object,
        formula: Callable[[Pair], Expression],
        x: Samples,
        y: Samples,
        single: bool = False,
    ) -> None:
        self.kernel, self._formula, self._x, self._y, self._single = kernel, formula, x, y, single
        self.shape, self.symmetric = (len(x), len(y)), x is y

    @functools.cached_property
    def expression(self) -> Expression:
        return self._formula(Pair(self._x, self._y))

    @functools.cached_property
    def source(self) -> Source:
        return compile_source(
            self.expression, self.shape, self.symmetric, self.kernel, self._single
        )

    def block(self, rows: Indices | None, cols: Indices | None) -> Self:
        return self._between(*take_pair(self._x, self._y, rows, cols))

    def transposed(self) -> Self:
        # The left side keeps what depends on both, and must not outlive this matrix.
        is_one_collection = self._x.root is self._y.root
        return self._between(self._y if is_one_collection else self._y.renewed(), self._x)

    def _between(self, x: Samples, y: Samples) -> Self:
        return type(self)(self.kernel, self._formula, x, y, self._single)


class Tiled(FormulaMatrix):
    """Each product computes every entry anew, a tile at a time."""

    @functools.cached_property
    def cost(self) -> Cost:
        return Cost.of_entries(self.source)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        return sweeps.product(self.source, columns, transposed)

    def both_products(self, columns: Array, transposed_columns: Array) -> tuple[Array, Array]:
        both = run(TwoSidedProduct(self.source, columns, transposed_columns)).result
        return both[: self.shape[0]], both[self.shape[0] :]

    def forms(self, left: Array, right: Array) -> Array:
        if self.symmetric and left is not right:
            return super().forms(left, right)
        job = run(Forms(self.source, left, right), "Kernel sums")
        return sweeps.narrowed(job.result, np.float64)

    def cached(self, max_bytes: float, tile_side: int = 0) -> Operator:
        return Cached(self, max_bytes, tile_side)


class Implicit(FormulaMatrix):
    """A term that multiplies without its entries, which cost a product for each row."""

    @property
    def _term(self) -> OwnProduct:
        assert isinstance(self.expression.node, OwnProduct)
        return self.expression.node

    @functools.cached_property
    def cost(self) -> Cost:
        seconds = self._term.seconds
        return Cost(seconds / max(*self.shape, 1), seconds, min(self.shape) * seconds, 0, seconds)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        columns, term = np.asarray(columns, float), self.expression
        product: Array = term.scale * self._term.product(columns, transposed)
        product += term.offset * columns.sum(axis=0)
        return product
