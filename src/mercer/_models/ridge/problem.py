"""A ridge problem, and what each form of its equations must offer."""

import abc
import dataclasses
import functools
import math

import numpy as np

from mercer._linalg.solver import norms, unreported
from mercer._matrix.expansion import Expansion
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Gram
from mercer._runtime.execution import Report
from mercer._types import Array, Indices

_LEAST_SPREAD = 1e-9  # of the largest target. Its own rounding is then near the tolerance


class Problem:
    """Minimise sum_i w_i (y_i - f(x_i) - b)^2 + alpha |f|^2, where b is 0 without an `intercept`.

    `gram` and `weights` are those of the rows that count, which stand at `counted` in `whole`.
    """

    def __init__(self, whole: Gram, weights: Array | None, intercept: bool) -> None:
        self.whole, self.intercept = whole, intercept
        weights = np.ones(whole.shape[0]) if weights is None else weights
        self.counted: Indices | None = None if weights.all() else np.flatnonzero(weights)
        self.gram = whole if self.counted is None else whole.block(self.counted, self.counted)
        self.weights = weights[self.rows]
        self.size = len(self.weights)

    @property
    def rows(self) -> Indices | slice:
        return slice(None) if self.counted is None else self.counted

    def position(self, row: int) -> int:
        """That of a counted row among all."""
        return int(row if self.counted is None else self.counted[row])

    @functools.cached_property
    def features(self) -> FeatureMatrix | None:
        features = self.gram.features()
        if features is not None and self.intercept:
            features = features.about(self.origin)
        return None if features is None else FeatureMatrix(features)

    @functools.cached_property
    def origin(self) -> Indices:
        """A few rows that have weight and are no outliers, the most central first."""
        return self.gram.typical_samples(self.weights)


class Targets:
    """Some `columns` of the targets, as ``(values + means) * scales``.

    Values below 2 keep squared norms in range. `spread` is their standard deviation.
    """

    def __init__(self, problem: Problem, targets: Array, columns: Indices) -> None:
        self.columns = columns
        values = np.asarray(targets.take(columns, axis=1)[problem.rows], float)
        self.scales = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
        values /= self.scales
        # About the first row, so that constant targets leave exactly nothing to fit.
        self.values, differences = values, values - values[0]
        spread = norms(differences - differences.sum(axis=0) / len(values)) / math.sqrt(len(values))
        self.spread = np.where(spread, np.maximum(spread, _LEAST_SPREAD), 1)
        self.means = np.zeros(len(columns))
        if problem.intercept:
            fractions = problem.weights / problem.weights.max()
            self.means = values[0] + fractions @ differences / fractions.sum()
            values -= self.means


@dataclasses.dataclass
class Solution:
    """For some `Targets`, in the units of their values. `offset` is as the form defines it."""

    coef: Array
    offset: Array
    weights: Array | None
    solver: str
    n_steps: int
    residual: float
    error: float


class Stage(abc.ABC):
    """The equations at one alpha. It keeps its factors, for any number of calls."""

    @property
    def has_exact_variances(self) -> bool:
        """False if another form would give them more accurately."""
        return True

    @property
    @abc.abstractmethod
    def batch(self) -> int:
        """How many targets, or queries, to give it at a time."""

    @property
    @abc.abstractmethod
    def nbytes(self) -> float: ...

    @abc.abstractmethod
    def solve(self, targets: Targets, report: Report = unreported) -> Solution:
        """Raises LinAlgError or MemoryError if another form must take over."""

    @abc.abstractmethod
    def variances(self, queries: Gram) -> Array:
        """Those of f(x) + b, under the Gaussian process whose mean is the fit."""


class Formulation(abc.ABC):
    """One form of a problem's equations."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abc.abstractmethod
    def at(self, alpha: float, n_targets: int, earlier: Stage | None = None) -> Stage:
        """It may draw on the work of an `earlier` stage, which had a smaller alpha."""

    @abc.abstractmethod
    def expansion(self, coef: Array, offset: Array, weights: Array | None) -> Expansion:
        """The model, from the solutions for all targets. `coef` has a row for every sample."""

    def rescaled(self, weights: Array, scales: Array) -> Array:
        """A solution's feature weights, in the units of the targets as given."""
        return np.asarray(weights * scales)

    @abc.abstractmethod
    def seconds(self, n_targets: int) -> float:
        """A rough cost of one stage."""
