"""Fits ridge regression by the cheapest form of its equations whose result passes the test."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from mercer._linalg.dense.orthogonal import reduction_bytes, reduction_seconds
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._models.ridge import accuracy
from mercer._models.ridge.dual import Dual
from mercer._models.ridge.multiprecision import Multiprecision
from mercer._models.ridge.normal import NormalEquations
from mercer._models.ridge.orthogonal import Orthogonal
from mercer._models.ridge.problem import Formulation, Problem, Solution, Targets
from mercer._runtime.execution import part_of, progress, serial_blas
from mercer._runtime.memory import fits_if_needed, holding
from mercer._types import Array

_FEW_FEATURES = 400  # with no more, the normal equations need no comparison of costs
_FEATURE_VECTORS = 4  # that the normal equations need at the least
# A more accurate form may take this long, or so many times as long as those before it.
_PATIENCE_SECONDS, _PATIENCE_RATIO = 120, 50
_DOUBT_SHARE = 1 / 60  # of that time, if only a bound that is seldom reached speaks against float64


@dataclasses.dataclass
class RidgeFit:
    expansion: Expansion
    solver: str
    n_iter: int
    residual: float
    error: float = 0.0


def fit_ridge(
    gram: Gram,
    targets: Array,
    alphas: Array | float,
    weights: Array | None = None,
    intercept: bool = False,
    solver: str = "auto",
) -> RidgeFit:
    """Minimise sum_i w_i (y_i - f(x_i) - b)^2 + alpha |f|^2 for each column of `targets`."""
    problem, alphas = Problem(gram, weights, intercept), np.full(targets.shape[1], alphas)
    if solver == "cg" and not alphas.all():
        raise ValueError('solver="cg" needs alpha > 0.')
    with serial_blas, holding(8.0 * targets.size):  # for the coefficients
        fit = _best_fit(problem, targets, alphas, solver)
    accuracy.report_error(fit.error, has_features=problem.features is not None)
    return fit


def _best_fit(problem: Problem, targets: Array, alphas: Array, solver: str) -> RidgeFit:
    n_targets, seconds = targets.shape[1], 0.0
    for formulation in _tentative_forms(problem, n_targets, solver):
        with contextlib.suppress(np.linalg.LinAlgError, MemoryError):
            return _fit(formulation, targets, alphas)
        seconds += formulation.seconds(n_targets)
    if not (problem.features and can_factor(problem, n_targets, seconds)):
        return _fit(Dual(problem, solver), targets, alphas)
    values = Targets(problem, targets, np.arange(n_targets)).values
    orthogonal = Orthogonal(problem, problem.features, values)
    fit = _fit(orthogonal, targets, alphas)
    has_failed = fit.error > accuracy.TOLERANCE
    precise = _more_precise(orthogonal, alphas, n_targets, 1 if has_failed else _DOUBT_SHARE)
    if precise and (has_failed or orthogonal.feels_rounding(alphas.min())):
        return _fit(precise, targets, alphas)
    return fit


def precise_leverages(
    orthogonal: Orthogonal, alphas: Array, n_targets: int, purpose: str
) -> Multiprecision | None:
    """The form to take, or else a warning, where the features' rounding can reach the leverages.

    Unlike a fit they pass no test, so that doubt is enough.
    """
    if not (alphas.all() and orthogonal.feels_rounding(alphas.min())):
        return None
    precise = _more_precise(orthogonal, alphas, n_targets)
    if precise is None:
        accuracy.report_doubt(purpose)
    return precise


def _more_precise(
    orthogonal: Orthogonal, alphas: Array, n_targets: int, share: float = 1
) -> Multiprecision | None:
    """The form in multiple precision, if it fits in memory and that share of the time."""
    if not alphas.all():  # features that depend on each other but for rounding are then meant to
        return None
    precise = Multiprecision(orthogonal.problem, orthogonal.raw, alphas.min())
    seconds = len(set(alphas.tolist())) * precise.seconds(n_targets)
    is_quick = seconds < share * _patience(orthogonal.seconds(n_targets))
    return precise if is_quick and fits_if_needed(precise.nbytes(n_targets)) else None


def _patience(spent_seconds: float) -> float:
    return max(_PATIENCE_SECONDS, _PATIENCE_RATIO * spent_seconds)


def can_factor(problem: Problem, n_targets: int, other_seconds: float) -> bool:
    """Whether the orthogonal factorisation fits in memory, and in a time that one would wait."""
    assert problem.features is not None
    if not problem.features.columns_at_once(1):
        return False
    shape = problem.size, int(np.count_nonzero(problem.features.extents)), n_targets
    is_quick = reduction_seconds(*shape) < _patience(other_seconds)
    return is_quick and fits_if_needed(reduction_bytes(*shape))


def _tentative_forms(problem: Problem, n_targets: int, solver: str) -> Iterator[Formulation]:
    """The forms that are quick but may fail, in the order of their cost."""
    if (features := problem.features) is None:
        return
    n_samples, n_features = features.shape
    if n_features <= min(n_samples, _FEW_FEATURES):
        yield NormalEquations(problem, features, solver)
        return
    dual = Dual(problem, solver, tentative=True)
    if n_features > n_samples:
        yield dual
        del dual
    if features.columns_at_once(_FEATURE_VECTORS) < _FEATURE_VECTORS:
        return
    last_resort = reduction_seconds(n_samples, n_features, n_targets)
    normal = NormalEquations(problem, features, solver, max(last_resort, 1))
    if n_features <= n_samples and dual.seconds(n_targets) < normal.seconds(n_targets):
        yield dual
    if n_features <= n_samples or normal.seconds(n_targets) < last_resort:
        yield normal


def _fit(formulation: Formulation, targets: Array, alphas: Array) -> RidgeFit:
    problem, count = formulation.problem, targets.shape[1]
    coef, offset, weights = np.zeros(targets.shape), np.zeros(count), None
    outcomes = []
    for batch, solution in solutions(formulation, targets, alphas):
        rows = problem.rows if problem.counted is None else problem.counted[:, None]
        coef[rows, batch.columns] = solution.coef * batch.scales
        offset[batch.columns] = (batch.means + solution.offset) * batch.scales
        if solution.weights is not None:
            if weights is None:
                weights = np.empty((len(solution.weights), count), solution.weights.dtype)
            weights[:, batch.columns] = formulation.rescaled(solution.weights, batch.scales)
        outcomes.append((solution.residual, solution.solver, solution.n_steps, solution.error))
    residual, solver, _, _ = max(outcomes)
    *_, steps, errors = zip(*outcomes, strict=True)
    expansion = formulation.expansion(coef, offset, weights)
    return RidgeFit(expansion, solver, max(*steps, 1), residual, max(errors))


def solutions(
    formulation: Formulation, targets: Array, alphas: Array
) -> Iterator[tuple[Targets, Solution]]:
    """By rising alpha, and as many targets at a time as fit in memory."""
    distinct, stage, done = sorted(set(alphas.tolist())), None, 0
    seconds = len(distinct) * formulation.seconds(math.ceil(len(alphas) / len(distinct)))
    with progress("Ridge", seconds) as report:
        for alpha in distinct:
            (columns,) = (alphas == alpha).nonzero()
            stage = formulation.at(alpha, len(columns), stage)
            while len(columns):
                step = stage.batch
                batch, columns = (
                    Targets(formulation.problem, targets, columns[:step]),
                    columns[step:],
                )
                share = len(batch.columns) / len(alphas)
                yield batch, stage.solve(batch, part_of(report, done / len(alphas), share))
                done += len(batch.columns)
