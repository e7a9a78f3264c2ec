"""Exact leave-one-out residuals of ridge regression, for many alphas.

With A = K + alpha I, leaving out row i gives the residual (A^-1 y)_i / (A^-1)_ii (Allen, 1974). In
the primal form that is r_i / (1 - h_i), for the fit's own residual r_i and the row's leverage h_i.
"""

import contextlib

import numpy as np
from scipy import sparse

from mercer._linalg.dense.shifts import shifts_seconds, solve_shifts
from mercer._linalg.solver import unreported
from mercer._matrix.arrays import largest_magnitude
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.scaled import scaled
from mercer._models.ridge.dual import Dual
from mercer._models.ridge.fit import can_factor, precise_leverages
from mercer._models.ridge.multiprecision import Multiprecision
from mercer._models.ridge.normal import NormalEquations
from mercer._models.ridge.orthogonal import Orthogonal
from mercer._models.ridge.primal import Primal
from mercer._models.ridge.problem import Problem, Targets
from mercer._runtime import rates
from mercer._runtime.execution import progress, serial_blas
from mercer._types import EPSILON, Array

# Shares of a bound on the dual form's rounding, which the error stays far below.
_EXACT_BOUND, _USABLE_BOUND = 1e-5, 0.05
_LEAST_MARGIN = 1e-3  # where 1 - h is smaller, too many of its digits have cancelled


@np.errstate(divide="ignore", invalid="ignore")
def leave_one_out(problem: Problem, targets: Array, alphas: Array) -> Array:
    """Residuals of shape (alphas, rows that count, targets).

    They are infinite for an alpha that is lost in the rounding of K, unless features can tell.
    """
    batch = Targets(problem, targets, np.arange(targets.shape[1]))
    with serial_blas:
        return np.asarray(_residuals(problem, batch, alphas) * batch.scales)


def _residuals(problem: Problem, targets: Targets, alphas: Array) -> Array:
    features, seconds, inexact = problem.features, shifts_seconds(problem.size), None
    if features is None:
        return _by_kernel(problem, targets, alphas)[0]
    # Each alpha's leverages cost about as much as the normal equations themselves.
    primal_seconds = (1 + len(alphas)) * problem.size * features.shape[1] ** 2 * rates.MULTIPLY
    if features.shape[1] < problem.size and primal_seconds < seconds:
        seconds = primal_seconds
        with contextlib.suppress(np.linalg.LinAlgError, MemoryError):
            normal = NormalEquations(problem, features, is_reused=True)
            if normal.at(alphas.min(), problem.size).has_exact_variances:
                residuals, margins = _by_leverages(normal, targets, alphas)
                if margins.min() >= _LEAST_MARGIN:
                    return residuals
    else:
        inexact, bounds = _by_kernel(problem, targets, alphas)
        if bounds.max() < _EXACT_BOUND:
            return inexact
    if can_factor(problem, len(targets.columns), seconds):
        return _by_orthogonal_factors(problem, features, targets, alphas)
    return _by_kernel(problem, targets, alphas)[0] if inexact is None else inexact


def _by_kernel(problem: Problem, targets: Targets, alphas: Array) -> tuple[Array, Array]:
    """With a bound on each alpha's relative error."""
    dual, roots = Dual(problem), np.sqrt(problem.weights)[:, None]
    largest = [float(np.abs(dual.offsets * problem.weights).max())]

    def entries() -> Array:
        array = scaled(dual.matrix, roots[:, 0]).toarray()
        largest[1:] = [largest_magnitude(array)]
        return array

    solutions, diagonals = solve_shifts(entries, np.hstack([roots, roots * targets.values]), alphas)
    # The inverse's size says how much of the entries' rounding reaches the result.
    bounds = problem.size * EPSILON * sum(largest) * np.abs(diagonals).max(axis=(1, 2))
    bounds[np.isnan(bounds)] = np.inf
    ones, solutions = solutions[..., :1], solutions[..., 1:]
    if problem.intercept:
        # The inverse of A bordered by the intercept's row and column.
        total = roots.T @ ones
        solutions = solutions - ones * (roots.T @ solutions) / total
        diagonals = diagonals - ones**2 / total
    residuals: Array = solutions / diagonals / roots
    residuals[(bounds >= _USABLE_BOUND)[:, None, None] | np.isnan(residuals)] = np.inf
    return residuals, bounds


def _by_leverages(primal: Primal, targets: Targets, alphas: Array) -> tuple[Array, Array]:
    """With the least 1 - h of each row."""
    residuals, margins = (
        np.empty((len(alphas), *targets.values.shape)),
        np.ones(len(targets.values)),
    )
    with progress("Leave-one-out", len(alphas) * primal.seconds(len(targets.columns))) as report:
        for k, alpha in enumerate(alphas):
            stage = primal.at(alpha, primal.problem.size)
            own, _ = stage.residuals(targets, stage.feature_weights(targets, unreported)[0])
            margin = (
                1 - primal.row_weights * stage.feature_variances(primal.raw.features) / stage.alpha
            )
            residuals[k], margins = own / margin[:, None], np.minimum(margins, margin)
            report((k + 1) / len(alphas))
    return residuals, margins


def _in_multiple_precision(form: Multiprecision, targets: Targets, alphas: Array) -> Array:
    residuals, count = np.empty((len(alphas), *targets.values.shape)), len(targets.columns)
    with progress("Leave-one-out", len(alphas) * form.seconds(count)) as report:
        for k, alpha in enumerate(alphas):
            residuals[k] = form.at(alpha, count).leave_one_out(targets)
            report((k + 1) / len(alphas))
    return residuals


def _by_orthogonal_factors(
    problem: Problem, features: FeatureMatrix, targets: Targets, alphas: Array
) -> Array:
    """Leaving a row out is the same as giving it a free feature of its own, which is 1 there.

    Rows of high leverage get their residual as that feature's weight, so that nothing cancels.
    """
    orthogonal, count = Orthogonal(problem, features, targets.values), len(targets.columns)
    if precise := precise_leverages(orthogonal, alphas, count, "leave-one-out errors"):
        return _in_multiple_precision(precise, targets, alphas)
    residuals, margins = _by_leverages(orthogonal, targets, alphas)
    (rows,) = (~(margins >= _LEAST_MARGIN)).nonzero()
    if not len(rows):
        return residuals
    indicators = sparse.eye_array(problem.size, format="csc")[:, rows]
    both = sparse.hstack([sparse.csr_array(targets.values), indicators], format="csr")
    orthogonal = Orthogonal(problem, features, both)
    for k, alpha in enumerate(alphas):
        coordinates = orthogonal.at(alpha, count).residual_coordinates
        of_targets, of_rows = coordinates[:, :count], coordinates[:, count : count + len(rows)]
        residuals[k, rows] = of_rows.T @ of_targets / (of_rows**2).sum(axis=0)[:, None]
    return residuals
