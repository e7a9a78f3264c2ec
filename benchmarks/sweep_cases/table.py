"""The table of cases, and the forms of input that they are tried on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

SIZES = (100, 3_000, 30_000)
STORABLE = SIZES[:2]
FEATURES = 27


class Case(NamedTuple):
    """``make(n, ours)`` prepares a contender, and returns the call to time."""

    title: str
    group: str
    n: int
    make: Callable
    tolerance: float
    dense_peer: bool  # it stores n x n, so past a size it is timed on fewer rows


CASES = []


def case(title, group, sizes=SIZES, options=None, tolerance=1e-6, dense_peer=False):
    """Each of the `options` is a further argument to the function, and ends the title."""

    def register(function):
        for option in options or [None]:
            name = title if option is None else f"{title}, {option}"
            extra = () if option is None else (option,)
            allowed = max(tolerance, 1e-3 * (option == "float32"))

            def make(n, ours, extra=extra):
                return function(n, ours, *extra)

            CASES.extend(
                Case(f"{name}, n = {n:,}", group, n, make, allowed, dense_peer) for n in sizes
            )
        return function

    return register


def rows(n, features=FEATURES, seed=0):
    """Points near a curved surface of 6 dimensions, with variances of about 1."""
    mixing = np.random.default_rng(features).normal(size=(6, features)) / 2
    rng = np.random.default_rng(seed)
    X = np.sin(rng.normal(size=(n, 6)) @ mixing)
    X += 0.05 * rng.random((n, features))
    return X * 1.5


def sparse_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    columns = (20_000 ** rng.random((n, 40))).astype(np.int32).ravel() - 1
    starts = np.arange(0, 40 * n + 1, 40, dtype=np.int32)
    X = sparse.csr_array((rng.random(40 * n), columns, starts), (n, 20_000))
    X.sum_duplicates()
    return X


PLAIN = f"{FEATURES} features"
# For each form: the samples, and the Gaussian kernel's gamma.
FORMS = {
    PLAIN: (rows, 1 / 40),
    "1 feature": (lambda n, seed: rows(n, 1, seed), 2),
    "5,000 features": (lambda n, seed: rows(n, 5000, seed), 1 / 7000),
    "sparse": (sparse_rows, 1 / 30),
    "float32": (lambda n, seed: rows(n, seed=seed).astype(np.float32), 1 / 40),
    "integers": (lambda n, seed: (10 * rows(n, seed=seed)).astype(int), 1 / 4000),
    "Fortran order": (lambda n, seed: np.asfortranarray(rows(n, seed=seed)), 1 / 40),
    "DataFrame": (lambda n, seed: pd.DataFrame(rows(n, seed=seed)).add_prefix("x"), 1 / 40),
    "tiny gamma": (rows, 1e-6),
    "huge gamma": (rows, 20),
}
GAMMA = FORMS[PLAIN][1]
RBF = {"kernel": "rbf", "gamma": GAMMA}


def formed(form, n, seed=0):
    make, gamma = FORMS[form]
    return make(n, seed=seed), gamma


def targets(n, count=None):
    """Smooth in `rows`, with noise."""
    noise = np.random.default_rng(1).normal(size=(n, count or 1))
    Y = np.cos(rows(n)[:, :3] @ np.linspace(0.5, 1, 3 * (count or 1)).reshape(3, -1)) + noise / 10
    return Y if count else Y[:, 0]


def labels(n):
    return np.digitize(targets(n), [-0.5, 0, 0.5])
