"""What every solver of (K + diag(shift)) X = B can do."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from mercer._matrix.operator import Operator
from mercer._runtime.execution import Report
from mercer._types import Array

# A product with this many columns costs little more than with one.
BLOCK = 4

_DEFAULT_TOLERANCE = 1e-10


class Iterate(Protocol):
    """An approximate X, with B - A X and estimates of each error's A-norm."""

    @property
    def solution(self) -> Array: ...
    @property
    def residuals(self) -> Array: ...
    @property
    def energies(self) -> Array: ...


# Gives an iterate's error over the error that is allowed, so 1 or less ends the iteration.
Tolerance = Callable[[Iterate], float]


class Estimate(NamedTuple):
    value: float
    standard_error: float = 0


def relative_tolerance(targets: Array, fractions: Array | float = _DEFAULT_TOLERANCE) -> Tolerance:
    """Allows residuals of these fractions of the targets' norms."""

    def excess(iterate: Iterate) -> float:
        allowed = np.maximum(fractions * norms(targets), np.finfo(float).tiny)
        return float((norms(iterate.residuals) / allowed).max())

    return excess


def norms(columns: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns)))


def unreported(_: float) -> None:
    pass


class Solver(abc.ABC):
    """Solves with A = `matrix` + diag(`shift`). It raises LinAlgError if A does not suit it.

    A solver does not judge its results. That is for the model, which knows what they are for.
    """

    name: ClassVar[str]  # as `solver_` reports it
    n_steps = 0  # the most that one solution has taken
    resolution = 0.0  # eigenvalues up to this size were taken for 0

    def __init__(self, matrix: Operator, shift: Array) -> None:
        self.matrix, self.shift = matrix, shift

    @abc.abstractmethod
    def _solve(self, targets: Array, tolerance: Tolerance | None, report: Report) -> Array: ...

    @abc.abstractmethod
    def with_shift(self, shift: Array) -> "Solver":
        """The solver for another shift. It shares whatever does not depend on that."""

    @abc.abstractmethod
    def log_determinant(self) -> Estimate:
        """The logarithm of |det A|."""

    @property
    @abc.abstractmethod
    def nbytes(self) -> float:
        """The memory that it keeps, besides the matrix's own."""

    def multiply(self, columns: Array) -> Array:
        product = self.matrix.multiply(columns)
        product += self.shift[:, None] * columns
        return product

    def solve(
        self,
        targets: Array,
        start: Array | None = None,
        tolerance: Tolerance | None = None,
        report: Report = unreported,
    ) -> Array:
        """A^-1 targets. Iteration goes from `start` to `tolerance`, and factors refine `start`."""
        if start is None:
            return self._solve(targets, tolerance, report)
        tolerance = tolerance or relative_tolerance(targets)
        return start + self._solve(targets - self.multiply(start), tolerance, report)

    def quadratic(self, columns: Array, ceilings: Array | None = None) -> Array:
        """B' A^-1 b for each column b. What it leaves of the `ceilings` is to be accurate too."""
        return np.asarray(np.einsum("ij,ij->j", columns, self.solve(columns)))

    def energies(self, columns: Array) -> Array:
        """A quick estimate of sqrt(b' A^-1 b) for each column b."""
        return np.asarray(np.sqrt(np.abs(self.quadratic(columns))))
