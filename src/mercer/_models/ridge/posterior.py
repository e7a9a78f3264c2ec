"""The variance of the Gaussian process whose mean is a ridge fit. An intercept has a flat prior."""

import contextlib
import threading

import numpy as np

from mercer._matrix.gram import Gram
from mercer._models.ridge.dual import Dual
from mercer._models.ridge.fit import can_factor
from mercer._models.ridge.normal import NormalEquations
from mercer._models.ridge.orthogonal import Orthogonal
from mercer._models.ridge.problem import Formulation, Problem, Stage
from mercer._runtime.execution import serial_blas
from mercer._runtime.memory import fits_in_memory, holding
from mercer._types import Array

_MOST_QUERIES = 2048  # at a time


class Posterior:
    """Works from explicit features if the fit did, as `is_primal` says.

    It keeps the factors of each alpha for later calls, as far as they fit in the memory budget.
    """

    def __init__(self, problem: Problem, alphas: Array, is_primal: bool) -> None:
        self._alphas, self._distinct = alphas, sorted(set(alphas.tolist()))
        self._stages: dict[float, Stage] = {}
        self._lock = threading.Lock()  # stages build their factors on first use
        with serial_blas:
            self._formulation = (
                self._primal(problem) if is_primal else Dual(problem, is_reused=True)
            )

    def _primal(self, problem: Problem) -> Formulation:
        assert problem.features is not None
        normal, least = (
            NormalEquations(problem, problem.features, is_reused=True),
            self._distinct[0],
        )
        stage, seconds = normal.at(least, _MOST_QUERIES), normal.seconds(1)
        with contextlib.suppress(np.linalg.LinAlgError, MemoryError):
            if stage.has_exact_variances or not can_factor(problem, 0, seconds):
                self._stages[least] = stage
                return normal
        return Orthogonal(problem, problem.features, np.empty((problem.size, 0)))

    def variances(self, queries: Gram) -> Array:
        """A column for each alpha."""
        alphas, distinct = self._alphas, self._distinct
        variances = np.empty((queries.shape[0], len(alphas)))
        with self._lock, serial_blas:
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
