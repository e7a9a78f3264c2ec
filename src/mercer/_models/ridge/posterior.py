"""The variance of the Gaussian process whose mean is a ridge fit. An intercept has a flat prior."""

import contextlib
import functools
import threading

import numpy as np

from mercer._matrix.gram import Gram
from mercer._models.ridge.dual import Dual
from mercer._models.ridge.fit import can_factor, precise_leverages
from mercer._models.ridge.normal import NormalEquations
from mercer._models.ridge.orthogonal import Orthogonal
from mercer._models.ridge.problem import Formulation, Problem, Stage
from mercer._runtime.execution import serial_blas
from mercer._runtime.memory import fits_in_memory, holding
from mercer._types import Array

_MOST_QUERIES = 2048  # at a time


class Posterior:
    """Works from explicit features if the fit did, as `is_primal` says, or if K rounds too much."""

    def __init__(self, problem: Problem, alphas: Array, is_primal: bool) -> None:
        self._problem, self._alphas, self._is_primal = problem, alphas, is_primal
        self._lock = threading.Lock()  # stages build their factors on first use

    def variances(self, queries: Gram) -> Array:
        """A column for each alpha."""
        with self._lock, serial_blas:
            if self._is_primal:
                return self._primal.variances(queries)
            try:
                return self._dual.variances(queries)
            except np.linalg.LinAlgError:
                if not self._may_factor:
                    raise
            with holding(self._dual.nbytes):
                return self._factored.variances(queries)

    @functools.cached_property
    def _may_factor(self) -> bool:
        return self._problem.features is not None and can_factor(self._problem, 0, 0)

    @functools.cached_property
    def _dual(self) -> "_Stages":
        dual = Dual(self._problem, tentative=self._may_factor, is_reused=True)
        return _Stages(dual, self._alphas)

    @functools.cached_property
    def _primal(self) -> "_Stages":
        problem, least = self._problem, self._alphas.min()
        assert problem.features is not None
        normal = NormalEquations(problem, problem.features, is_reused=True)
        stage = normal.at(least, _MOST_QUERIES)
        with contextlib.suppress(np.linalg.LinAlgError, MemoryError):
            if stage.has_exact_variances or not can_factor(problem, 0, normal.seconds(1)):
                return _Stages(normal, self._alphas, {least: stage})
        return self._factored

    @functools.cached_property
    def _factored(self) -> "_Stages":
        problem = self._problem
        assert problem.features is not None
        orthogonal = Orthogonal(problem, problem.features, np.empty((problem.size, 0)))
        precise = precise_leverages(orthogonal, self._alphas, 0, "standard deviations")
        return _Stages(precise or orthogonal, self._alphas)


class _Stages:
    """Keeps the factors of each alpha for later calls, as far as they fit in the memory budget."""

    def __init__(
        self, formulation: Formulation, alphas: Array, stages: dict[float, Stage] | None = None
    ) -> None:
        self._formulation, self._alphas, self._stages = formulation, alphas, stages or {}
        self._distinct = sorted(set(alphas.tolist()))

    @property
    def nbytes(self) -> float:
        return sum(stage.nbytes for stage in self._stages.values())

    def variances(self, queries: Gram) -> Array:
        alphas, distinct = self._alphas, self._distinct
        variances = np.empty((queries.shape[0], len(alphas)))
        for alpha in distinct:
            others = sum(stage.nbytes for key, stage in self._stages.items() if key != alpha)
            with holding(others):
                stage = self._stages.get(alpha) or self._formulation.at(alpha, _MOST_QUERIES)
                variances[:, alphas == alpha] = _in_batches(stage, queries)[:, None]
                # Room is left for the alphas whose factors are not kept.
                is_last = self._stages.keys() >= set(distinct) - {alpha}
                if alpha not in self._stages and (is_last or fits_in_memory(3 * stage.nbytes)):
                    self._stages[alpha] = stage
            del stage
        return variances


def _in_batches(stage: Stage, queries: Gram) -> Array:
    count, step = queries.shape[0], stage.batch
    if count <= step:
        return stage.variances(queries)
    parts = np.array_split(np.arange(count), -(-count // step))
    return np.concatenate([stage.variances(queries.block(part, None)) for part in parts])
