"""Terms of a formula that can multiply a vector without computing their entries."""

from collections.abc import Callable

from mercer._engine.simd.loops import Op
from mercer._engine.source import Source
from mercer._formula.expression import Expression, Input, Step, constant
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


def additive_terms(formula: Expression) -> list[Expression]:
    """Terms that add up to the formula: each own product with its factor, and then the rest."""
    if not _may_hold_own_products(formula.node):
        return [formula]
    terms, rest, pending = [], constant(0), [formula]
    while pending:
        term = pending.pop()
        if isinstance(node := term.node, OwnProduct):
            terms.append(term)
        elif isinstance(node, Step) and node.op == Op.ADD and isinstance(node.y, Expression):
            pending += [node.x * term.scale, node.y * term.scale + term.offset]
        else:
            rest += term
    if not terms:
        return [formula]
    return [*terms, rest] if rest.node else [*terms[:-1], terms[-1] + rest]


def _may_hold_own_products(node: Input | Step | None) -> bool:
    return isinstance(node, OwnProduct) or (isinstance(node, Step) and node.op == Op.ADD)
