"""A kernel's explicit features give its values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import mercer
from mercer import kernels
from mercer._formula.features import MAX_MONOMIALS
from mercer._matrix.gram import Gram

LINEAR = kernels.Linear(0.5)
ON_VECTORS = [
    LINEAR,
    kernels.Cosine(),
    kernels.Bilinear(np.eye(3) + 1),
    kernels.Bilinear(np.outer([1, 2, 8], [1, 2, 8])),
    *(kernels.Polynomial(degree, 0.3, coef0) for degree in (1, 2, 5) for coef0 in (0, 2)),
    2 * LINEAR + kernels.Cosine() * 3 + 1,
    LINEAR * kernels.Cosine().on([0, 2]),
    (LINEAR + kernels.Cosine()) ** 3,
    (LINEAR + kernels.Polynomial(2)).normalized(),
    kernels.Linear().normalized(),
    kernels.Polynomial(2).scaled([1, 2, 3]),
    LINEAR.weighted(lambda X: X.sum(axis=1) - 1),
    LINEAR.compose(lambda X: 2 * X),
]
PATH = np.eye(3, k=1) + np.eye(3, k=-1)
WORDS = ["gatta", "cata", "", "tagg"], ["xgat", "yy", "ata"]
GRAPHS = [(PATH, "aba"), (PATH, "aab")], [(PATH, "abc"), (1 - np.eye(3), "aab")]
ON_OBJECTS = [
    (kernels.Spectrum(2), *WORDS),
    ((kernels.Spectrum(1) + 2 * kernels.Spectrum(3) + 1).normalized(), *WORDS),
    (
        kernels.WeisfeilerLehman(2).normalized(),
        *([(a, list(s)) for a, s in side] for side in GRAPHS),
    ),
    (
        kernels.Bayesian.from_labels([["a"], ["b"], ["a"]], [0, 1, 1]),
        [["a"], ["b"]],
        [["c"], ["a"]],
    ),
]


def features(kernel, train, queries=None):
    y = kernel._samples(train, "Y")
    found = Gram(kernel, y if queries is None else kernel._samples(queries, "X"), y).features()
    return found and found.dense_rows(slice(None))


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array, np.float32])
@pytest.mark.parametrize("kernel", ON_VECTORS, ids=repr)
def test_on_vectors(kernel, layout, rng):
    rows = np.round(8 * rng.normal(size=(12, 3))) / 8
    rows[0] = 0
    train, queries = layout(rows[:8]), layout(rows[8:])
    products = features(kernel, train, queries) @ features(kernel, train).T
    assert_allclose(products, kernel(rows[8:], rows[:8]), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("kernel", "train", "queries"), ON_OBJECTS, ids=range(len(ON_OBJECTS)))
def test_on_objects(kernel, train, queries):
    products = features(kernel, train, queries) @ features(kernel, train).T
    assert_allclose(products, kernel(queries, train), atol=1e-14)


def test_bilinear_features_do_not_depend_on_the_pivots_of_a_factorisation():
    A, X = np.eye(3) + 2, np.array([[1.0, 2, 3]])
    nudged = [A + 1e-15 * np.diag(nudge) for nudge in np.eye(3)]
    for each in nudged:
        assert_allclose(features(kernels.Bilinear(each), X), X @ linalg.sqrtm(A))


def test_a_cubic_has_each_monomial_once():
    assert features(kernels.Polynomial(), np.ones((1, 13))).shape == (1, 560)


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (LINEAR + kernels.Gaussian(), [[1.0]]),
        (kernels.Linear(-1), [[1.0]]),
        (kernels.Polynomial(2.5), [[1.0]]),
        (kernels.Polynomial(2), np.ones((1, int((2 * MAX_MONOMIALS) ** 0.5) + 1))),
        (kernels.Polynomial(), [[1e60]]),
        (kernels.Linear().normalized(), [[1.0], [1e-200]]),
    ],
    ids=range(6),
)
def test_where_there_are_none(kernel, X):
    assert features(kernel, X) is None


def test_a_subclass_with_its_own_formula_does_not_inherit_features(rng):
    class Squared(kernels.Linear):
        def formula(self, pair):
            return pair.dot() ** 2

    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    expected = np.linalg.solve((X @ X.T) ** 2 + np.eye(50), y)
    assert_allclose(mercer.KernelRidge(kernel=Squared()).fit(X, y).dual_coef_, expected)
