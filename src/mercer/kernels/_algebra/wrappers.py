"""Kernels made from the values of one other kernel."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._data.floats import as_floats
from mercer._data.samples import Identity, Samples
from mercer._data.tables import as_table
from mercer._formula import features
from mercer._formula.expression import Expression, exp, rise
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._formula.separation import Separation
from mercer._runtime import sweeps
from mercer._types import Array, Definiteness
from mercer.kernels._algebra.arithmetic import KERNEL, Binary, Composite, Multiplicative
from mercer.kernels._base import Kernel, logarithm
from mercer.kernels._domains import CALLABLE, whole
from mercer.kernels._tuning import Variable


class Wrapper(Composite):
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

    def _argument(self, samples: Samples) -> Any:
        """The samples as the caller's function gets them, whatever kernels stand beside this."""
        if self.requires_vector_input:
            return samples.rows.values
        return samples.data if self._reads_objects else as_table(samples.data)

    def _written(self, suffix: str) -> str:
        bracketed = isinstance(self.kernel, Binary | Exponentiation)
        return f"({self.kernel!r}){suffix}" if bracketed else f"{self.kernel!r}{suffix}"


class Exponentiation(Multiplicative, Wrapper):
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
        with contextlib.suppress(ValueError):  # the diagonal may be positive only in the power
            return self.kernel.normalized_formula(pair).in_double() ** self.exponent
        return super().normalized_formula(pair)

    def _separation_from_parts(self, pair: Pair) -> Separation:
        return self.kernel._separation(pair).power(int(self.exponent))

    def log_diagonal(self, own: Pair) -> Array:
        return (
            self.exponent * self.kernel.log_diagonal(own) if self.exponent else np.zeros(len(own.x))
        )

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.power(self.kernel._explicit_features(pair), self.exponent)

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

    def feature_distance_formula(self, pair: Pair) -> Expression:
        if self.definiteness() != "positive":
            return super().feature_distance_formula(pair)
        return self.kernel._separation(pair).squared_of_exp()

    def _normalized_distance(self, pair: Pair) -> Expression:
        if self.definiteness() != "positive":
            return super()._normalized_distance(pair)
        return 2 * rise(0.5 * self.kernel.feature_distance_formula(pair))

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

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self.kernel._normalized_distance(pair)

    _normalized_distance = feature_distance_formula

    def _explicit_features(self, pair: Pair) -> Features | None:
        if (inner := self.kernel._explicit_features(pair)) is None:
            return None
        logs = self.kernel._log_diagonals(pair)[0]
        if inner.is_in_range and (logs[logs > -np.inf] > -2 * math.log(features.RANGE)).all():
            return features.RowScaled(inner, self.kernel._normalizers(pair)[0], magnitude=1)
        # A squared norm would leave float64. These still serve queries, though nothing is fitted.
        with np.errstate(over="ignore"):
            return features.RowScaled(
                inner, np.where(logs > -np.inf, np.exp(-logs / 2), 0), math.inf
            )

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        def relative_change(own: Pair) -> Array:
            change = own.compile(self._inner_derivative("kernel", own, by), self)
            return np.asarray(sweeps.diagonal(change) * self.kernel._normalizers(own)[0] ** 2)

        changes = pair.outer_sum(*pair.per_sample((self._cache_key, by), relative_change))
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
        Takes all the samples, and returns a number for each. With a kernel on vectors they are an
        array, and else as for `Composed`.
    """

    f: Callable[[Any], Any]

    domains = Wrapper.domains | {"f": CALLABLE}
    _stretches = False

    def formula(self, pair: Pair) -> Expression:
        return self.kernel.formula(pair) * pair.outer_product(*self._weights(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        signs = map(np.sign, self._weights(pair))
        return self.kernel.normalized_formula(pair) * pair.outer_product(*signs)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        left, right = self._weights(pair)
        step, middle = pair.outer_sum(left, -right), pair.outer_sum(left / 2, right / 2)
        of_weights = Separation(step**2, 2 * step * middle, middle**2 + step**2 / 4)
        return self.kernel._separation(pair).times(of_weights).squared

    def log_diagonal(self, own: Pair) -> Array:
        return np.asarray(self.kernel.log_diagonal(own) + 2 * logarithm(abs(self._weights(own)[0])))

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        return self._inner_derivative("kernel", pair, by) * pair.outer_product(*self._weights(pair))

    def _explicit_features(self, pair: Pair) -> Features | None:
        if (inner := self.kernel._explicit_features(pair)) is None:
            return None
        weights = self._weights(pair)[0]
        largest = float(np.abs(weights).max(initial=0))
        return features.RowScaled(inner, weights, inner.magnitude * largest)

    def _weights(self, pair: Pair) -> tuple[Array, Array]:
        def weigh(own: Pair) -> Array:
            values = self.f(self._argument(own.with_scales_applied().x))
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
