"""Kernels made from the values of other kernels."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mercer import _sweeps
from mercer._rows import as_floats
from mercer._samples import Identity
from mercer._types import Array, Definiteness
from mercer.kernels._base import Kernel, Variable, logarithm
from mercer.kernels._domains import BOUNDS, CALLABLE, DEFAULT_BOUNDS, NON_NEGATIVE, Domain, whole
from mercer.kernels._expression import Expression, constant, exp
from mercer.kernels._pair import Pair
from mercer.kernels._tables import as_table

MAX_DEPTH = 150
_SAFE_LOG = 600


def _depth(kernel: Kernel) -> int:
    level, depth = [kernel], 0
    while level and depth <= MAX_DEPTH:
        inner = {id(p): p for k in level for p in vars(k).values() if isinstance(p, Kernel)}
        level, depth = list(inner.values()), depth + 1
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


def _log_diagonals(kernel: Kernel, pair: Pair) -> tuple[Array, Array]:
    return pair.per_sample((Identity(kernel), "log diagonal"), kernel.log_diagonal)


class Constant(Kernel):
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
    requires_vector_input = False

    def formula(self, pair: Pair) -> Expression:
        return constant(self.c)

    def formula_for_centering(self, pair: Pair) -> Expression:
        return constant(0)

    def normalized_formula(self, pair: Pair) -> Expression:
        return constant(self.c > 0)

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return constant(self.c if by.name else 0)


class Binary(Kernel):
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
        totals = _log_diagonals(self, pair)
        if all(((abs(side) < _SAFE_LOG) | (side == -np.inf)).all() for side in totals):
            return super().normalized_formula(pair)
        # The sum would leave float64, so mix the normalised parts by their shares of it.
        mixed = constant(0)
        for part in self.k1, self.k2:
            shares = [
                np.exp((own - np.where(total > -np.inf, total, 0)) / 2)
                for own, total in zip(_log_diagonals(part, pair), totals, strict=True)
            ]
            mixed += part.normalized_formula(pair) * pair.outer_product(*shares)
        return mixed

    def log_diagonal(self, own: Pair) -> Array:
        return np.asarray(np.logaddexp(self.k1.log_diagonal(own), self.k2.log_diagonal(own)))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self._inner_derivative("k1", pair, by) + self._inner_derivative("k2", pair, by)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return max(self._grades(n_features), key=["positive", "conditional", "indefinite"].index)

    def __repr__(self) -> str:
        return self._written("+")


class Product(Binary):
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
        return self.k1.normalized_formula(pair) * self.k2.normalized_formula(pair)

    def log_diagonal(self, own: Pair) -> Array:
        return self.k1.log_diagonal(own) + self.k2.log_diagonal(own)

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


class Wrapper(Kernel):
    """A kernel made from one other, and positive semidefinite if that one is."""

    kernel: Kernel

    domains = {"kernel": KERNEL}
    _chains_derivatives = True

    @property
    def _stretches(self) -> bool:
        return self.kernel._stretches

    @property
    def requires_vector_input(self) -> bool:
        return bool(self.kernel.requires_vector_input)

    def is_stationary(self) -> bool:
        return self.kernel.is_stationary()

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "positive" if self.kernel.definiteness(n_features) == "positive" else "indefinite"

    def _written(self, suffix: str) -> str:
        bracketed = isinstance(self.kernel, Binary | Exponentiation)
        return f"({self.kernel!r}){suffix}" if bracketed else f"{self.kernel!r}{suffix}"


class Exponentiation(Wrapper):
    """k(x, y)^exponent, written ``k ** exponent``.

    Parameters
    ----------
    kernel : Kernel
    exponent : whole number >= 0
    """

    exponent: int

    domains = Wrapper.domains | {"exponent": whole(0, 10_000)}

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.formula(pair).in_double() ** self.exponent

    def normalized_formula(self, pair: Pair) -> Expression:
        return self.kernel.normalized_formula(pair).in_double() ** self.exponent

    def log_diagonal(self, own: Pair) -> Array:
        return (
            self.exponent * self.kernel.log_diagonal(own) if self.exponent else np.zeros(len(own.x))
        )

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        lower = self.kernel.formula(pair).in_double() ** max(self.exponent - 1, 0)
        return self.exponent * lower * self._inner_derivative("kernel", pair, by)

    def __repr__(self) -> str:
        return self._written(f" ** {self.exponent}")


class Exp(Wrapper):
    """exp(k(x, y)), written ``k.exp()``.

    Parameters
    ----------
    kernel : Kernel
    """

    def formula(self, pair: Pair) -> Expression:
        return exp(self.kernel.formula(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        return exp(-0.5 * self.kernel.feature_distance_formula(pair))

    def log_diagonal(self, own: Pair) -> Array:
        return self.kernel._diagonal(own)

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self.formula(pair) * self._inner_derivative("kernel", pair, by)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "indefinite" if self.kernel.definiteness(n_features) == "indefinite" else "positive"

    def __repr__(self) -> str:
        return self._written(".exp()")


class Normalized(Wrapper):
    """k(x, y) / sqrt(k(x, x) k(y, y)), written ``k.normalized()``. It is 0 where k(x, x) is.

    Parameters
    ----------
    kernel : Kernel
    """

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.normalized_formula(pair)

    normalized_formula = formula

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        def relative_change(own: Pair) -> Array:
            change = own.compile(self._inner_derivative("kernel", own, by), self)
            return np.asarray(_sweeps.diagonal(change) * self.kernel._normalizers(own)[0] ** 2)

        changes = pair.outer_sum(*pair.per_sample((Identity(self), by), relative_change))
        scaling = pair.outer_product(*self.kernel._normalizers(pair))
        change = self._inner_derivative("kernel", pair, by)
        return (change - 0.5 * changes * self.kernel.formula(pair)) * scaling

    def __repr__(self) -> str:
        return self._written(".normalized()")


class Weighted(Wrapper):
    """f(x) k(x, y) f(y), written ``k.weighted(f)``.

    Parameters
    ----------
    kernel : Kernel
    f : callable
        Takes all the samples, and returns a number for each.
    """

    f: Callable[[Any], Any]

    domains = Wrapper.domains | {"f": CALLABLE}
    _stretches = False

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.formula(pair) * pair.outer_product(*self._weights(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        signs = map(np.sign, self._weights(pair))
        return self.kernel.normalized_formula(pair) * pair.outer_product(*signs)

    def log_diagonal(self, own: Pair) -> Array:
        return np.asarray(self.kernel.log_diagonal(own) + 2 * logarithm(abs(self._weights(own)[0])))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self._inner_derivative("kernel", pair, by) * pair.outer_product(*self._weights(pair))

    def _weights(self, pair: Pair) -> tuple[Array, Array]:
        def weigh(own: Pair) -> Array:
            values = self.f(as_table(own.with_scales_applied().x.data))
            weights: Array = as_floats(values, "f(X)", ensure_2d=False, ensure_all_finite=True)
            if weights.shape not in [(len(own.x),), (len(own.x), 1)]:
                raise ValueError(f"f must give {len(own.x)} weights, not shape {weights.shape}.")
            return weights.ravel().astype(float)

        return pair.per_sample((Identity(self.f), "weights"), weigh)

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self._written(f".weighted({function_name(self.f)})")


def function_name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", repr(function))
