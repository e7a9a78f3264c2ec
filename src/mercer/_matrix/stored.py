"""Matrices whose entries are in memory."""

import functools
from collections.abc import Callable

import numpy as np

from mercer._engine.source import Gathered, Source, Stored
from mercer._formula.expression import Expression, Input
from mercer._matrix.operator import Cost, Operator
from mercer._runtime import sweeps
from mercer._types import Array, Indices

# Gives the tile source of some rows and columns, and is told whether that block is symmetric.
Gather = Callable[[Indices, Indices, bool], Source]


class StoredMatrix(Operator):
    """A float64 source of the entries at `rows` and `cols` of a stored symmetric matrix.

    None stands for all of them.
    """

    def __init__(
        self,
        source: Source,
        gather: Gather,
        kernel: object,
        rows: Indices | None = None,
        cols: Indices | None = None,
    ) -> None:
        self.source, self._gather, self.kernel = source, gather, kernel
        self.shape, self.symmetric = source.shape, source.symmetric
        self._rows, self._cols = rows, cols

    @classmethod
    def of(cls, array: Array, kernel: object) -> "StoredMatrix":
        """A symmetric array."""
        return StoredMatrix(Stored(array, 8, True), functools.partial(Gathered, array), kernel)

    @property
    def expression(self) -> Expression:
        return Expression(Input(lambda _: self.source, needs_double=True))

    @functools.cached_property
    def cost(self) -> Cost:
        return Cost.of_entries(self.source)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        return sweeps.product(self.source, columns, transposed)

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        down = _positions(self._rows, rows, self.shape[0])
        is_symmetric = self.symmetric and rows is cols
        return self._at(down, down if is_symmetric else _positions(self._cols, cols, self.shape[1]))

    def transposed(self) -> Operator:
        if self._rows is None or self._cols is None:
            return self
        return self._at(self._cols, self._rows)

    def _at(self, rows: Indices, cols: Indices) -> Operator:
        source = self._gather(rows, cols, rows is cols)
        return StoredMatrix(source, self._gather, self.kernel, rows, cols)


def _positions(own: Indices | None, index: Indices | None, count: int) -> Indices:
    if index is None:
        return np.arange(count) if own is None else own
    return np.array(index, np.intp) if own is None else own[index]
