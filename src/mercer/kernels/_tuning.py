"""Hyperparameters and their gradients, with which scikit-learn's Gaussian processes tune."""

import abc
import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.gaussian_process import kernels as sklearn_kernels

from mercer._formula.compiler import store_results
from mercer._formula.expression import Expression, constant
from mercer._formula.pair import Pair
from mercer._runtime.memory import require_memory
from mercer._types import Array

_PLANES_AT_ONCE = 12  # bounds the tiles that each thread holds


class Variable(NamedTuple):
    """The logarithm of a hyperparameter, or with no name, of a length that divides the input.

    `feature` picks one, where each feature has its own.
    """

    name: str | None
    feature: int | None = None


class Tunable(sklearn_kernels.Kernel):
    # Parameters that `derivative` knows. Each has a parameter <name>_bounds.
    tunable: ClassVar[tuple[str, ...]] = ()

    @abc.abstractmethod
    def formula(self, pair: Pair) -> Expression:
        """Express k(x, y) in the metrics that `pair` offers."""

    @property
    def hyperparameters(self) -> list[sklearn_kernels.Hyperparameter]:
        """The parameters that have a gradient: this kernel's, then those of inner kernels."""
        found = []
        for name, bounds in self._tuned().items():
            value = getattr(self, name)
            bounds = bounds if np.all(value) else "fixed"  # 0 has no logarithm
            found.append(sklearn_kernels.Hyperparameter(name, "numeric", bounds, np.size(value)))
        for name, inner in self.get_params(deep=False).items():
            if isinstance(inner, Tunable) and self._chains_derivatives:
                found += [h._replace(name=f"{name}__{h.name}") for h in inner.hyperparameters]
        return found

    def derivative(self, pair: Pair, by: Variable) -> Expression:
        """Express the derivative of k(x, y) by the logarithm of one of the `tunable` parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative by {by.name}.")

    # Whether `derivative` passes on to inner kernels.
    _chains_derivatives: ClassVar[bool] = False

    @property
    def _stretches(self) -> bool:
        """Whether `derivative` also takes a variable with no name."""
        return False

    def _tuned(self) -> dict[str, Any]:
        return {name: getattr(self, f"{name}_bounds") for name in self.tunable}

    def _inner_derivative(self, inner: str, pair: Pair, by: Variable) -> Expression:
        if by.name is not None:
            owner, _, name = by.name.partition("__")
            if owner != inner:
                return constant(0)
            by = Variable(name, by.feature)
        kernel: Tunable = getattr(self, inner)
        return kernel.derivative(pair, by)

    def _with_gradient(self, pair: Pair, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        variables = [
            Variable(h.name, feature if h.n_elements > 1 else None)
            for h in self.hyperparameters
            for feature in range(0 if h.fixed else h.n_elements)
        ]
        shape = 1 + len(variables), *pair.shape
        require_memory(
            math.prod(shape) * dtype.itemsize,
            f"A matrix with its gradient by {len(variables)} hyperparameters",
            'Use fewer samples, or set some bounds to "fixed".',
        )
        planes = np.empty(shape, dtype)
        formulas = [self.formula(pair), *(self.derivative(pair, by) for by in variables)]
        for start in range(0, len(formulas), _PLANES_AT_ONCE):
            group = slice(start, start + _PLANES_AT_ONCE)
            store_results(formulas[group], pair.symmetric, self, planes[group])
        # scikit-learn reads each plane transposed, so this order suits it where both are right.
        return planes[0], planes[1:].T if pair.symmetric else planes[1:].transpose(1, 2, 0)
