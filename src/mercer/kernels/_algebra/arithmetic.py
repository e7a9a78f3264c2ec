"""Constants, and the sums and products of two kernels."""

import abc
import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer._formula import features
from mercer._formula.expression import Expression, constant
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._formula.separation import Separation
from mercer._types import Array, Definiteness
from mercer.kernels._base import Kernel, Positive, are_moderate
from mercer.kernels._domains import BOUNDS, DEFAULT_BOUNDS, NON_NEGATIVE, Domain
from mercer.kernels._tuning import Variable

MAX_DEPTH = 150
_MAX_CHAIN = 32  # a longer run of sums or of products is regrouped
_SAFE_LOG = 600


class Composite(Positive):
    """A kernel made from others."""

    __slots__ = ("_known_depth",)  # no parameter, so it is neither compared nor stored

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        object.__setattr__(self, "_known_depth", 0)


class Multiplicative(Composite):
    """A product or a power, whose distance and gap come from one `Separation`, made once."""

    @abc.abstractmethod
    def _separation_from_parts(self, pair: Pair) -> Separation: ...

    def _separation(self, pair: Pair) -> Separation:
        return pair.once((self._cache_key, "separation"), lambda: self._separation_from_parts(pair))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self._separation(pair).squared

    def _diagonal_gap(self, pair: Pair) -> Expression:
        return self._separation(pair).gap


def _depth(kernel: Kernel) -> int:
    if not (depth := getattr(kernel, "_known_depth", 0)):
        depth = 1 + max(map(_depth, kernel._parts.values()), default=0)
        if isinstance(kernel, Composite):
            object.__setattr__(kernel, "_known_depth", depth)
    return depth


KERNEL = Domain(
    f"a mercer kernel nested less than {MAX_DEPTH} deep",
    lambda value: isinstance(value, Kernel) and _depth(value) < MAX_DEPTH,
)


def operand(kernel: Kernel, *needs_brackets: type) -> str:
    """The kernel as it is written inside a larger expression."""
    if isinstance(kernel, Constant) and kernel == Constant(kernel.c):
        return repr(kernel.c)
    return f"({kernel!r})" if isinstance(kernel, needs_brackets) else repr(kernel)


class Constant(Positive):
    """k(x, y) = c, on samples of any kind.

    Parameters
    ----------
    c : float >= 0
    c_bounds : (low, high) or "fixed"
        Where a Gaussian process may move c.
    """

    c: float = 1.0
    c_bounds: Any = DEFAULT_BOUNDS

    domains = {"c": NON_NEGATIVE, "c_bounds": BOUNDS}
    tunable = ("c",)
    _stretches = True
    stationary = True
    requires_vector_input = _reads_positions = False

    def formula(self, pair: Pair) -> Expression:
        return constant(self.c)

    def formula_for_centering(self, pair: Pair) -> Expression:
        return constant(0)

    def normalized_formula(self, pair: Pair) -> Expression:
        return constant(self.c > 0)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return constant(0)

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.constant(pair, self.c)

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return constant(self.c if by.name else 0)


class Binary(Composite):
    k1: Kernel
    k2: Kernel

    domains = {"k1": KERNEL, "k2": KERNEL}
    _chains_derivatives = True

    @property
    def _stretches(self) -> bool:
        return self.k1._stretches and self.k2._stretches

    @property
    def requires_vector_input(self) -> bool:
        # A part that picks columns by name needs the frame; the others check their own rows.
        parts = [k for k in (self.k1, self.k2) if not isinstance(k, Constant)]
        return bool(parts) and all(k.requires_vector_input for k in parts)

    def is_stationary(self) -> bool:
        return self.k1.is_stationary() and self.k2.is_stationary()

    def _shallow(self) -> Kernel:
        """With a long chain regrouped as a balanced tree, so that it may have any length."""
        if _depth(self) <= _MAX_CHAIN or self._chain_length() <= _MAX_CHAIN:
            return self
        operands: list[Kernel] = []
        pending: list[Kernel] = [self]
        while pending:
            if isinstance(kernel := pending.pop(), Binary) and type(kernel) is type(self):
                pending += kernel.k2, kernel.k1
            else:
                operands.append(kernel)
        while len(operands) > 1:
            odd = operands[-1:] if len(operands) % 2 else []
            operands = [*map(type(self), operands[::2], operands[1::2]), *odd]
        return operands[0]

    def _chain_length(self) -> int:
        """How far its own kind goes on, by way of the deeper operands."""
        kernel: Kernel = self
        length = 0
        while type(kernel) is type(self):
            kernel, length = max(kernel._parts.values(), key=_depth), length + 1
        return length

    def _written(self, sign: str, *needs_brackets: type) -> str:
        # Two bare numbers would read as a number.
        both = isinstance(self.k1, Constant) and isinstance(self.k2, Constant)
        left = repr(self.k1) if both else operand(self.k1, *needs_brackets)
        return f"{left} {sign} {operand(self.k2, type(self), *needs_brackets)}"

    def _grades(self, n_features: int | None) -> Iterator[Definiteness]:
        return (k.definiteness(n_features) for k in (self.k1, self.k2))


class Sum(Binary):
    """k1(x, y) + k2(x, y), written ``k1 + k2``.

    Parameters
    ----------
    k1, k2 : Kernel
    """

    def formula(self, pair: Pair) -> Expression:
        return self.k1.formula(pair) + self.k2.formula(pair)

    def formula_for_centering(self, pair: Pair) -> Expression:
        return self.k1.formula_for_centering(pair) + self.k2.formula_for_centering(pair)

    def normalized_formula(self, pair: Pair) -> Expression:
        if self.definiteness() != "positive":
            return super().normalized_formula(pair)
        totals = self._log_diagonals(pair)
        if are_moderate(totals, _SAFE_LOG):
            return super().normalized_formula(pair)
        # The sum would leave float64, so mix the normalised parts by their shares of it.
        mixed = constant(0)
        for part in self.k1, self.k2:
            shares = [
                np.exp((own - np.where(total > -np.inf, total, 0)) / 2)
                for own, total in zip(part._log_diagonals(pair), totals, strict=True)
            ]
            mixed += part.normalized_formula(pair) * pair.outer_product(*shares)
        return mixed

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self.k1.feature_distance_formula(pair) + self.k2.feature_distance_formula(pair)

    def _diagonal_gap(self, pair: Pair) -> Expression:
        return self.k1._diagonal_gap(pair) + self.k2._diagonal_gap(pair)

    def log_diagonal(self, own: Pair) -> Array:
        return np.asarray(np.logaddexp(self.k1.log_diagonal(own), self.k2.log_diagonal(own)))

    def _explicit_features(self, pair: Pair) -> Features | None:
        first = self.k1._explicit_features(pair)
        return first and features.joined(first, self.k2._explicit_features(pair))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self._inner_derivative("k1", pair, by) + self._inner_derivative("k2", pair, by)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return max(self._grades(n_features), key=["positive", "conditional", "indefinite"].index)

    def __repr__(self) -> str:
        return self._written("+")


class Product(Multiplicative, Binary):
    """k1(x, y) k2(x, y), written ``k1 * k2``.

    Parameters
    ----------
    k1, k2 : Kernel
    """

    def formula(self, pair: Pair) -> Expression:
        return self.k1.formula(pair) * self.k2.formula(pair)

    def formula_for_centering(self, pair: Pair) -> Expression:
        if scaling := self._as_scaling():
            return scaling[0] * scaling[1].formula_for_centering(pair)
        return self.formula(pair)

    def normalized_formula(self, pair: Pair) -> Expression:
        with contextlib.suppress(ValueError):  # the diagonal may be positive only in the product
            return self.k1.normalized_formula(pair) * self.k2.normalized_formula(pair)
        return super().normalized_formula(pair)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        if scaling := self._as_scaling():
            return scaling[0] * scaling[1].feature_distance_formula(pair)
        return super().feature_distance_formula(pair)

    def _separation_from_parts(self, pair: Pair) -> Separation:
        return self.k1._separation(pair).times(self.k2._separation(pair))

    def log_diagonal(self, own: Pair) -> Array:
        return self.k1.log_diagonal(own) + self.k2.log_diagonal(own)

    def _explicit_features(self, pair: Pair) -> Features | None:
        if scaling := self._as_scaling():
            inner = scaling[1]._explicit_features(pair)
            return inner and inner.times(math.sqrt(scaling[0]))
        first = self.k1._explicit_features(pair)
        return first and features.products(first, self.k2._explicit_features(pair))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        first, second = (self._inner_derivative(name, pair, by) for name in ("k1", "k2"))
        return first * self.k2.formula(pair) + self.k1.formula(pair) * second

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        if scaling := self._as_scaling():
            return scaling[1].definiteness(n_features)
        return "positive" if set(self._grades(n_features)) == {"positive"} else "indefinite"

    def _as_scaling(self) -> tuple[float, Kernel] | None:
        if isinstance(self.k1, Constant):
            return self.k1.c, self.k2
        return (self.k2.c, self.k1) if isinstance(self.k2, Constant) else None

    def __repr__(self) -> str:
        return self._written("*", Sum)
