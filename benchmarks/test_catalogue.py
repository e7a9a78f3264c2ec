"""The Gram matrix of each kernel that scikit-learn has no name for, against NumPy and SciPy.

Peers work in place where they can. A peer that takes seconds is timed on fewer rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics.pairwise import rbf_kernel

from mercer import kernels as k

ROWS = 5000


class Peer(NamedTuple):
    function: Callable
    rows: int = ROWS


def squared_distances(X):
    if X.shape[1] < 8:
        return cdist(X, X, "sqeuclidean")
    norms, ones = (X * X).sum(axis=1), np.ones(len(X))
    D = np.column_stack([-2 * X, norms, ones]) @ np.column_stack([X, ones, norms]).T
    np.fill_diagonal(D, 0)
    return D


def radial(function, rows=ROWS):
    """A function of the squared distances: on all of them, and on one triangle."""

    def on_triangle(X):
        K = squareform(function(pdist(X, "sqeuclidean")))
        np.fill_diagonal(K, function(np.zeros(1)))
        return K

    return {
        "NumPy": Peer(lambda X: function(squared_distances(X)), rows),
        "SciPy pdist": Peer(on_triangle, rows),
    }


def steps(*operations):
    """Applies ufuncs in place. A tuple holds a ufunc and its second argument."""

    def apply(D):
        for operation in operations:
            ufunc, *arguments = operation if isinstance(operation, tuple) else (operation,)
            ufunc(D, *arguments, out=D)
        return D

    return apply


def over_argument(function):
    def apply(D):
        z = steps((np.maximum, 1e-40), np.sqrt)(D)
        return np.divide(function(z), z, out=z)

    return apply


def circular(D):
    u = steps((np.multiply, 0.25), (np.minimum, 1))(D)
    chord = steps((np.multiply, u), np.sqrt)(1 - u)
    return steps(np.sqrt, np.arccos, (np.subtract, chord), (np.multiply, 2 / np.pi))(u)


def spherical(D):
    u = np.sqrt(steps((np.multiply, 0.25), (np.minimum, 1))(D))
    return steps((np.multiply, 0.5), (np.subtract, 1.5), (np.multiply, u), (np.add, 1))(D)


def tanimoto(X):
    norms, K = (X * X).sum(axis=1), X @ X.T.copy()
    return np.divide(K, steps((np.subtract, K))(np.add.outer(norms, norms)), out=K)


def periodic(X):
    circle = np.hstack([np.cos(X), np.sin(X)])
    return steps((np.subtract, X.shape[1]), np.exp)(circle @ circle.T.copy())


def by_feature(term, combine):
    def gram(X):
        K = np.full((len(X), len(X)), float(combine.identity))
        for column in X.T.copy():
            combine(K, term(column[:, None], column), out=K)
        return K

    return {"NumPy": Peer(gram, ROWS // 5)}


def spline(x, y):
    m, K = np.minimum(x, y), x * y
    K *= steps((np.multiply, 0.5), (np.add, 1))(m.copy())
    K -= steps((np.multiply, m), (np.multiply, 1 / 6))(m * m)
    return steps((np.add, 1))(K)


def b_spline(x, y):
    outer = steps(np.abs, np.negative, (np.add, 2), (np.maximum, 0))(x - y)
    inner = steps((np.maximum, 0))(outer - 1)
    inner = steps((np.multiply, inner), (np.multiply, 4))(inner * inner)
    return steps((np.multiply, outer), (np.subtract, inner), (np.multiply, 1 / 6))(outer * outer)


def wavelet(X):
    K = steps((np.multiply, -0.5), np.exp)(squared_distances(X))
    for column in 1.75 * X.T:
        circle = np.column_stack([np.cos(column), np.sin(column)])
        K *= circle @ circle.T.copy()
    return K


def intersection(X):
    sums = X.sum(axis=1) / 2
    K = squareform(steps((np.multiply, -0.5))(pdist(X, "cityblock")))
    return steps((np.add, sums), (np.add, sums[:, None]))(K)


def overlap(X):
    K = np.zeros((len(X), len(X)), np.uint8)
    for column in X.T.astype(np.uint8):
        K += column[:, None] == column
    return K / X.shape[1]


def bayesian(kernel):
    def gram(X):
        tables = [np.array([table[c] for c in sorted(table)]) for table in kernel.posteriors]
        features = np.hstack([table[column] for table, column in zip(tables, X.T, strict=True)])
        return features @ features.T.copy()

    return gram


def cases(features):
    """For each title: the kernel, its peers, the goal and the samples."""
    rng = np.random.default_rng(0)
    X = rng.random((ROWS, features)) * (6 / features) ** 0.5
    codes = rng.integers(0, 5, (ROWS, features))
    fitted = k.Bayesian.from_labels(codes, codes[:, 0] % 3)
    A = np.cov(rng.normal(size=(features, 200)))
    inverse = (np.add, 1), np.reciprocal
    table = {
        k.Tanimoto: {"NumPy": Peer(tanimoto)},
        k.Cauchy: radial(steps(*inverse)),
        k.StudentT: radial(steps(np.sqrt, *inverse)),
        k.InverseMultiquadric: radial(steps((np.add, 1), np.sqrt, np.reciprocal)),
        k.Multiquadric: radial(steps((np.add, 1), np.sqrt)),
        k.Power: radial(steps(np.sqrt, np.negative)),
        k.Log: radial(steps(np.sqrt, np.log1p, np.negative)),
        k.Wave: radial(over_argument(np.sin)),
        k.Spline: by_feature(spline, np.multiply),
        k.BSpline: by_feature(b_spline, np.multiply),
        k.Wavelet: {"NumPy": Peer(wavelet, ROWS // 5)},
        k.HistogramIntersection: {"SciPy pdist": Peer(intersection)},
    }
    anova = steps(np.square, np.negative, np.exp)
    rational = steps((np.multiply, 1 / 3), np.log1p, (np.multiply, -1.5), np.exp)
    usual = [
        *[(kind(), peers) for kind, peers in table.items()],
        (k.Exponential(1), radial(steps(np.sqrt, np.negative, np.exp))),
        (k.Periodic(period=2 * np.pi), {"NumPy": Peer(periodic)}),
        (k.RationalQuadratic(alpha=1.5), radial(rational)),
        (k.Circular(2), radial(circular)),
        (k.Spherical(2), radial(spherical)),
        (k.Anova(1), by_feature(lambda x, y: anova(x - y), np.add)),
    ]
    materns = [(k.Matern(nu=nu), {"scikit-learn": Peer(theirs.Matern(nu=nu))}) for nu in (1.5, 2.5)]
    with_bessel = [
        (k.Bessel(), radial(over_argument(lambda z: 2 * special.j1(z)))),
        (k.Matern(nu=0.8), {"scikit-learn": Peer(theirs.Matern(nu=0.8), ROWS // 5)}),
    ]
    return {
        **{repr(kernel): (kernel, peers, "5x", X) for kernel, peers in usual},
        **{f"Matern(nu={m.nu})": (m, peers, "15x", X) for m, peers in materns},
        **{repr(kernel): (kernel, peers, "2x", X) for kernel, peers in with_bessel},
        "Bilinear(A)": (k.Bilinear(A), {"NumPy": Peer(lambda X: X @ A @ X.T)}, "5x", X),
        "Overlap()": (k.Overlap(), {"NumPy": Peer(overlap)}, "5x", codes),
        "Bayesian, 3 classes": (fitted, {"NumPy": Peer(bayesian(fitted))}, "5x", codes),
    }


CASES = {features: cases(features) for features in (3, 50)}


@pytest.mark.parametrize(
    ("features", "name", "contender"),
    [
        (features, name, contender)
        for features, named in CASES.items()
        for name, (_, peers, _, _) in named.items()
        for contender in ["mercer", *peers]
    ],
)
def test_gram(measure, features, name, contender):
    kernel, peers, goal, X = CASES[features][name]
    title = f"{name}, {ROWS:,} x {features}"
    if contender == "mercer":
        K, other = measure(title, lambda: kernel(X), goal), next(iter(peers.values())).function
    else:
        (function, rows), other = peers[contender], kernel
        K = measure(title, lambda: function(X[:rows]), goal, rounds=2, scale=(ROWS / rows) ** 2)
        if rows < ROWS:
            measure.note(f"scaled from {rows:,} rows")
    np.testing.assert_allclose(K[:200, :200], other(X[:200]), atol=1e-9 * abs(K[:200, :200]).max())


@pytest.mark.parametrize("features", [3, 50])
@pytest.mark.parametrize("contender", ["mercer", "mercer, one Gaussian"])
def test_sum_of_three_gaussians(measure, features, contender):
    X = np.random.default_rng(0).normal(size=(ROWS, features)) / features**0.5
    gammas = (0.1, 1, 10) if contender == "mercer" else (1,)
    kernel = sum(map(k.Gaussian, gammas))
    title = f"A sum of three Gaussians, {ROWS:,} x {features}"
    K = measure(title, lambda: kernel(X), "0.4x, in the same memory", rounds=5)
    measure.note(f"{measure.row.peak_bytes[contender] / 1e6:.0f} MB")
    np.testing.assert_allclose(K[:99], sum(rbf_kernel(X[:99], X, g) for g in gammas), atol=1e-12)
