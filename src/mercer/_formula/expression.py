"""Formulas as data: arithmetic on an `Expression` records steps for the engine to run."""

import math
from collections.abc import Callable, Sequence

from mercer._engine.simd.loops import Op
from mercer._engine.source import Source

_LOG2_E = math.log2(math.e)
_DOUBLE_ONLY = frozenset({Op.LOG, Op.LOG1P, Op.SINPI, Op.EXP2})


def suits_single(value: float) -> bool:
    """Whether float32 can square this, and multiply it by a few like it, without harm."""
    return 1e-9 < abs(value) < 1e9 or value == 0


class Input:
    """A matrix that a formula starts from. ``make(itemsize)`` gives its tile source."""

    __slots__ = ("make", "needs_double")

    def __init__(self, make: Callable[[int], Source], needs_double: bool) -> None:
        self.make, self.needs_double = make, needs_double


class Step:
    __slots__ = ("needs_double", "op", "x", "y")

    def __init__(self, op: Op | str, x: "Expression", y: "Expression | float") -> None:
        self.op, self.x, self.y = op, x, y
        self.needs_double: bool = (
            op in _DOUBLE_ONLY
            or isinstance(op, str)  # a special function
            or x.needs_double
            or (y.needs_double if isinstance(y, Expression) else not suits_single(y))
        )


class Expression:
    """``scale * node + offset`` for each pair of samples. Without a node it is a constant.

    Every step applies a scale and an offset to its operands at no cost, so they wait here.
    """

    __slots__ = ("node", "offset", "scale")

    def __init__(self, node: Input | Step | None, scale: float = 1, offset: float = 0) -> None:
        self.node, self.scale, self.offset = node, scale, offset

    @property
    def needs_double(self) -> bool:
        """Whether float32 arithmetic could miss the accuracy that float32 results promise."""
        if self.node is not None and self.node.needs_double:
            return True
        return not (suits_single(self.scale) and suits_single(self.offset))

    def in_double(self) -> "Expression":
        step = Step(Op.COPY, self, 0)
        step.needs_double = True
        return Expression(step)

    def __add__(self, other: "Expression | float") -> "Expression":
        if not isinstance(other, Expression):
            return Expression(self.node, self.scale, self.offset + other)
        if other.node is None:
            return self + other.offset
        return other + self.offset if self.node is None else apply(Op.ADD, self, other)

    def __mul__(self, other: "Expression | float") -> "Expression":
        if not isinstance(other, Expression):
            node = self.node if other else None
            return Expression(node, self.scale * other, self.offset * other)
        if other.node is None:
            return self * other.offset
        return other * self.offset if self.node is None else apply(Op.MULTIPLY, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Expression":
        return self * -1

    def __sub__(self, other: "Expression | float") -> "Expression":
        return self + -other

    def __rsub__(self, other: float) -> "Expression":
        return -self + other

    def __truediv__(self, other: "Expression | float") -> "Expression":
        return (
            apply(Op.DIVIDE, self, other) if isinstance(other, Expression) else self * (1 / other)
        )

    def __rtruediv__(self, other: float) -> "Expression":
        return apply(Op.INVERSE, self) * other

    def __abs__(self) -> "Expression":
        return constant(abs(self.offset)) if self.node is None else apply(Op.ABS, self)

    def __pow__(self, exponent: float) -> "Expression":
        if exponent < 0 or exponent != int(exponent):
            return exp(exponent * log(self))
        if exponent <= 1:
            return self if exponent else constant(1)
        half = self ** (int(exponent) // 2)
        return half * half * self if exponent % 2 else half * half


def constant(value: float) -> Expression:
    return Expression(None, 0, value)


def apply(op: Op | str, x: Expression, y: Expression | float = 0) -> Expression:
    return Expression(Step(op, x, y))


def decay(x: Expression) -> Expression:
    """exp(-x) for x >= 0, the fastest exponential. It gives 0 in place of a subnormal."""
    return Expression(Step(Op.DECAY2, x * -_LOG2_E, 0))


def rise(x: Expression) -> Expression:
    """1 - exp(-x) for x >= 0, with its relative accuracy near 0."""
    half = tanh(x / 2)
    return 2 * half / (1 + half)


def exp(x: Expression) -> Expression:
    return apply(Op.EXP2, x * _LOG2_E)


def log(x: Expression) -> Expression:
    return apply(Op.LOG, x)


def log1p(x: Expression) -> Expression:
    """log(1 + x) for x >= 0."""
    return apply(Op.LOG1P, x)


def softplus(x: Expression) -> Expression:
    """log(1 + exp(x)), without overflow."""
    return maximum(x, 0) + log1p(decay(abs(x)))


def sqrt(x: Expression) -> Expression:
    return apply(Op.SQRT, x)


def tanh(x: Expression) -> Expression:
    return apply(Op.TANH, x)


def sinpi(x: Expression) -> Expression:
    """sin(pi x)."""
    return apply(Op.SINPI, x)


def minimum(x: Expression, y: Expression | float) -> Expression:
    return apply(Op.MINIMUM, x, y)


def maximum(x: Expression, y: Expression | float) -> Expression:
    return apply(Op.MAXIMUM, x, y)


def clip(x: Expression, least: float, most: float) -> Expression:
    return minimum(maximum(x, least), most)


def select(is_positive: Expression, then: Expression, otherwise: Expression) -> Expression:
    """One of two finite values, by the sign of a number that is 0 or no smaller than 1e-300."""
    choice = clip(is_positive.in_double() * 1e300, 0, 1)
    return then * choice + otherwise * (1 - choice)


def polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """The highest degree comes first."""
    value = constant(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value
