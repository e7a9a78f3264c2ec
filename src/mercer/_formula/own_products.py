"""Terms of a formula that can multiply a vector without computing their entries."""

from collections.abc import Callable

import numpy as np

from mercer._engine.simd.loops import Op
from mercer._engine.source import Source
from mercer._formula.expression import Expression, Input, Step, constant
from mercer._formula.pair import Pair
from mercer._types import Array


class OwnProduct(Input):
    """A float64 tile source M, and a quicker way to its products, which takes about `seconds`.

    ``product(V, transposed)`` gives M V or M' V for a float64 matrix V.
    """

    __slots__ = ("product", "seconds")

    def __init__(
        self, make: Callable[[int], Source], product: Callable[[Array, bool], Array], seconds: float
    ) -> None:
        super().__init__(make, needs_double=True)
        self.product, self.seconds = product, seconds

    def multiply(self, columns: Array, transposed: bool) -> Array:
        if columns.ndim == 1:
            return self.multiply(columns[:, None], transposed)[:, 0]
        return self.product(np.asarray(columns, float), transposed)


def split_own_products(formula: Expression) -> tuple[list[tuple[float, OwnProduct]], Expression]:
    """Write a formula as a weighted sum of such terms, plus the rest."""
    own, rest, pending = [], constant(0), [formula]
    while pending:
        term = pending.pop()
        if isinstance(node := term.node, OwnProduct):
            own.append((term.scale, node))
            rest += term.offset
        elif isinstance(node, Step) and node.op == Op.ADD and isinstance(node.y, Expression):
            pending += [node.x * term.scale, node.y * term.scale + term.offset]
        else:
            rest += term
    return own, rest


def offset_term(pair: Pair, left: Array, right: Array, formula: Expression) -> Expression:
    """left[i] + right[j], in a form that does not make the products of `formula` quadratic."""
    entries = pair.outer_sum(left, right)
    if not split_own_products(formula)[0]:
        return entries

    def product(columns: Array, transposed: bool) -> Array:
        down, across = (right, left) if transposed else (left, right)
        result: Array = np.outer(down, columns.sum(axis=0)) + across @ columns
        return result

    assert isinstance(entries.node, Input)
    return Expression(OwnProduct(entries.node.make, product, 2e-9 * sum(pair.shape)))
