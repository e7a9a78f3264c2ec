"""The sum of matrices of different structures."""

import functools
import operator
from collections.abc import Iterable

from mercer._formula.expression import Expression
from mercer._matrix.operator import Cost, Operator
from mercer._types import Array, Indices


class Sum(Operator):
    """Each term multiplies in its own way."""

    def __init__(self, terms: Iterable[Operator]) -> None:
        self._terms = list(terms)
        first = self._terms[0]
        self.shape, self.symmetric, self.kernel = first.shape, first.symmetric, first.kernel

    @property
    def expression(self) -> Expression:
        return functools.reduce(operator.add, (term.expression for term in self._terms))

    @functools.cached_property
    def cost(self) -> Cost:
        *seconds, are_local = zip(*(term.cost for term in self._terms), strict=True)
        return Cost._make([*map(sum, seconds), all(are_local)])

    @property
    def nbytes(self) -> int:
        return sum(term.nbytes for term in self._terms)

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        products = (term.multiply(columns, transposed) for term in self._terms)
        return functools.reduce(operator.iadd, products)

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        return Sum(term.block(rows, cols) for term in self._terms)

    def transposed(self) -> Operator:
        return Sum(term.transposed() for term in self._terms)

    def cached(self, max_bytes: float, tile_side: int = 0) -> Operator:
        terms = []
        for term in self._terms:
            terms.append(term.cached(max_bytes, tile_side))
            max_bytes -= terms[-1].nbytes
        return Sum(terms)
