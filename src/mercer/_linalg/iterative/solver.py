"""The solver that only multiplies."""

import math

import numpy as np

from mercer._linalg.iterative.cg import ConjugateGradients, NotConvergedError
from mercer._linalg.iterative.quadrature import log_determinant
from mercer._linalg.precondition.base import Preconditioner
from mercer._linalg.solver import (
    Estimate,
    Iterate,
    Solver,
    Tolerance,
    relative_tolerance,
    unreported,
)
from mercer._matrix.operator import Operator
from mercer._runtime.execution import Report
from mercer._types import EPSILON, Array

MAX_STEPS = 5000
_QUADRATIC_ERROR = 1e-7  # relative
_FIRST_ALLOWANCE = 1e-20  # of the error bound, while nothing is known of the value
_MISJUDGED = 1.5  # times the patience: an end that always looks near is given up here
_LEAST_WINDOW = 4  # steps over which the rate of convergence is measured
# After so many steps, an error that falls by a smaller share in each has stalled.
_STALLED_STEPS, _STALLED_RATE = 300, 1e-4


class IterativeSolver(Solver):
    """Preconditioned conjugate gradients, for a positive definite A.

    It keeps `history` search directions, and gives up once it expects to need more than `patience`
    further steps.
    """

    name = "cg"

    def __init__(
        self,
        matrix: Operator,
        shift: Array,
        preconditioner: Preconditioner,
        history: int,
        patience: float = math.inf,
    ) -> None:
        super().__init__(matrix, shift)
        self.preconditioner = preconditioner
        self._history, self._patience = history, patience

    @property
    def nbytes(self) -> float:
        return self.preconditioner.nbytes

    def with_shift(self, shift: Array) -> Solver:
        preconditioner = self.preconditioner.with_shift(shift)
        return IterativeSolver(self.matrix, shift, preconditioner, self._history, self._patience)

    @np.errstate(over="ignore", invalid="ignore")  # `_check_progress` names an overflow
    def _solve(self, targets: Array, tolerance: Tolerance | None, report: Report) -> Array:
        tolerance = tolerance or relative_tolerance(targets)
        cg = ConjugateGradients(self.multiply, self.preconditioner.solve, targets, self._history)
        errors = [tolerance(cg)]
        while not errors[-1] <= 1:
            self._check_progress(errors)
            report(1 - math.log(errors[-1]) / math.log(max(errors)))
            cg.step()
            errors.append(tolerance(cg))
        self.n_steps = max(self.n_steps, cg.n_steps)
        return cg.solution

    def quadratic(self, columns: Array, ceilings: Array | None = None) -> Array:
        """By 2 b'x - x'Ax, which is never too large, and falls short by r' A^-1 r."""

        def tolerance(iterate: Iterate) -> float:
            values = np.einsum("ij,ij->j", columns, iterate.solution)
            wanted = values if ceilings is None else ceilings - values
            allowed = _QUADRATIC_ERROR * np.abs(wanted) + EPSILON * np.abs(values)
            # A is at least its shift.
            bound = np.einsum("ij,ij,i->j", iterate.residuals, iterate.residuals, 1 / self.shift)
            return float(
                np.sqrt(
                    bound / np.maximum(allowed, _FIRST_ALLOWANCE * bound + np.finfo(float).tiny)
                ).max()
            )

        solution = self._solve(columns, tolerance, unreported)
        residuals = columns - self.multiply(solution)
        return np.asarray(np.einsum("ij,ij->j", solution, columns + residuals))

    def energies(self, columns: Array) -> Array:
        products = np.einsum("ij,ij->j", columns, self.preconditioner.solve(columns))
        return np.asarray(np.sqrt(np.abs(products)))

    def log_determinant(self) -> Estimate:
        return log_determinant(self.multiply, self.preconditioner)

    def _check_progress(self, errors: list[float]) -> None:
        n_steps, window = len(errors) - 1, max(len(errors) // 2, _LEAST_WINDOW)
        if not math.isfinite(errors[-1]):
            raise NotConvergedError("The residual overflowed.")
        if len(errors) < 2 * window:
            return
        rate = math.log(min(errors[:-window]) / min(errors[-window:])) / window
        remaining = math.log(max(errors[-1], 2)) / max(rate, _STALLED_RATE**2)
        # Convergence speeds up as it goes, so the estimate is halved, and trusted only so far.
        is_too_slow = min(remaining / 2, 3 * len(errors)) > self._patience
        has_stalled = n_steps > _STALLED_STEPS and rate < _STALLED_RATE
        is_too_slow |= n_steps > _MISJUDGED * self._patience
        if is_too_slow or has_stalled or n_steps > MAX_STEPS:
            raise NotConvergedError(
                f"The error is {errors[-1]:.1e} times the tolerance after {n_steps} steps."
            )
