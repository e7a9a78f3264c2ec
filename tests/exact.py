"""Ridge regression in 200-digit arithmetic, and seeded problems on which float64 struggles."""

from typing import NamedTuple

import mpmath
import numpy as np

from mercer import kernels

mp = mpmath.mp.clone()
mp.dps = 200


def dot(x, y):
    return mp.fdot(x, y)


def cosine(x, y):
    return dot(x, y) and dot(x, y) / mp.sqrt(dot(x, x) * dot(y, y))


def gaussian(gamma):
    return lambda x, y: mp.exp(-gamma * mp.fsum((a - b) ** 2 for a, b in zip(x, y, strict=True)))


def polynomial(degree, gamma, coef0=1):
    return lambda x, y: (gamma * dot(x, y) + coef0) ** degree


def gram(function, X, Y):
    X, Y = ([list(map(mp.mpf, row)) for row in np.asarray(Z, float).tolist()] for Z in (X, Y))
    return np.array([[function(x, y) for y in Y] for x in X], object)


def inverse(A):
    """Gauss-Jordan elimination with partial pivoting."""
    n = len(A)
    work = np.hstack([A, np.eye(n, dtype=int)]) * mp.one
    for k in range(n):
        pivot = k + np.argmax([abs(value) for value in work[k:, k]])
        work[[k, pivot]] = work[[pivot, k]]
        work[k] = work[k] / work[k, k]
        others = np.arange(n) != k
        work[others, k:] -= np.outer(work[others, k], work[k, k:])
    return work[:, n:]


class Ridge:
    """The intercept borders the system."""

    def __init__(self, function, X, y, alpha, weights=None, intercept=False):
        self.function, self.X, self.border, n = function, X, int(intercept), len(X)
        system = np.pad(gram(function, X, X), (0, self.border), constant_values=1)
        system[n:, n:] = 0
        for i, weight in enumerate(np.ones(n) if weights is None else weights):
            system[i, i] += mp.mpf(alpha) / mp.mpf(weight)
        self.inverse = inverse(system)
        self.solution = self.inverse[:, :n] @ np.array(list(map(mp.mpf, y)))

    def _rows(self, queries):
        rows = gram(self.function, queries, self.X)
        return np.pad(rows, [(0, 0), (0, self.border)], constant_values=1)

    def predict(self, queries):
        return (self._rows(queries) @ self.solution).astype(float)

    def std(self, queries):
        rows, prior = self._rows(queries), gram(self.function, queries, queries).diagonal()
        return np.sqrt((prior - (rows @ self.inverse * rows).sum(axis=1)).astype(float))

    def leave_one_out(self):
        return (self.solution / self.inverse.diagonal())[: len(self.X)].astype(float)


class Case(NamedTuple):
    kernel: kernels.Kernel
    function: object
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    alpha: float
    weights: np.ndarray | None
    intercept: bool

    def exact(self):
        return Ridge(self.function, self.X, self.y, self.alpha, self.weights, self.intercept)


LINEAR = [(kernels.Linear(), dot), (kernels.Linear(2), polynomial(1, 1, 2))]
NONLINEAR = [
    (kernels.Polynomial(2, 0.5), polynomial(2, 0.5)),
    (kernels.Polynomial(3, 0.25), polynomial(3, 0.25)),
    (3 * kernels.Linear() + kernels.Cosine(), lambda x, y: 3 * dot(x, y) + cosine(x, y)),
]


def wild_case(seed, choices=LINEAR, outliers=True):
    """Columns from 1e-8 to 1e10 in scale, some dependent, with outliers, weights and any alpha."""
    rng = np.random.default_rng(seed)
    kernel, function = choices[seed % len(choices)]
    n, count = rng.choice([5, 12, 24]), rng.integers(1, 6)
    if isinstance(kernel, kernels.Linear) and rng.random() < 0.3:
        count = rng.integers(n - 2, 2 * n)
    rows = rng.normal(size=(n + 8, count)) + rng.choice([0, 0, 3, 30], count)
    if rng.random() < 0.25:
        rows[:, 0] = rng.integers(0, 2, len(rows))
    targets = rows @ rng.normal(size=count) + rng.choice([0, 1e-3, 1]) * rng.normal(size=n + 8)
    rows *= 10.0 ** rng.uniform(-8, 10, count)
    if rng.random() < 0.25:
        rows = np.column_stack([rows, rows[:, 0] * 2.0 ** rng.integers(-9, 3)])
    if rng.random() < 0.15:
        rows[1] = rows[0]
    if rng.random() < 0.3 and outliers:
        factor = 10.0 ** rng.uniform(2, 8)
        rows[2, slice(None) if rng.random() < 0.5 else -1] *= factor
        targets[2] *= factor
    weights = [None, rng.lognormal(0, 3, n), np.where(np.arange(n) % 4, 1, 1e12)][rng.integers(3)]
    alpha = 10.0 ** rng.uniform(-14, 3)
    return Case(
        kernel, function, rows[:n], targets[:n], rows[n:], alpha, weights, rng.random() < 0.5
    )
