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
from mercer._models.ridge.normal import NormalEquations
from mercer._models.ridge.orthogonal import Orthogonal
from mercer._models.ridge.problem import Formulation, Problem, Solution, Targets
from mercer._runtime.execution import part_of, progress, serial_blas
from mercer._runtime.memory import fits_in_memory, holding
from mercer._types import Array

_FEW_FEATURES = 400  # with no more, the normal equations need no comparison of costs
_FEATURE_VECTORS = 4  # that the normal equations need at the least
# The orthogonal factorisation may take this long, or so many times as long as the other forms.
_ORTHOGONAL_SECONDS, _ORTHOGONAL_RATIO = 120, 50


@dataclasses.dataclass
class RidgeFit:
    expansion: Expansion
    solver: str
    n_iter: int
    residual: float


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
        seconds = 0.0
        for formulation in _tentative_forms(problem, targets.shape[1], solver):
            with contextlib.suppress(np.linalg.LinAlgError, MemoryError):
                return _fit(formulation, targets, alphas)
            seconds += formulation.seconds(targets.shape[1])
        if problem.features and can_factor(problem, targets.shape[1], seconds):
            values = Targets(problem, targets, np.arange(targets.shape[1])).values
            return _fit(Orthogonal(problem, problem.features, values), targets, alphas)
        return _fit(Dual(problem, solver), targets, alphas)


def can_factor(problem: Problem, n_targets: int, other_seconds: float) -> bool:
    """Whether the orthogonal factorisation fits in memory, and in a time that one would wait."""
    assert problem.features is not None
    if not problem.features.columns_at_once(1):
        return False
    shape = problem.size, int(np.count_nonzero(problem.features.extents)), n_targets
    patience = max(_ORTHOGONAL_SECONDS, _ORTHOGONAL_RATIO * other_seconds)
    return reduction_seconds(*shape) < patience and fits_in_memory(reduction_bytes(*shape))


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
            weights = np.empty((len(solution.weights), count)) if weights is None else weights
            weights[:, batch.columns] = solution.weights * batch.scales
        outcomes.append((solution.residual, solution.solver, solution.n_steps, solution.error))
    residual, solver, _, _ = max(outcomes)
    *_, steps, errors = zip(*outcomes, strict=True)
    accuracy.report_error(max(errors), has_features=problem.features is not None)
    return RidgeFit(formulation.expansion(coef, offset, weights), solver, max(*steps, 1), residual)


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
