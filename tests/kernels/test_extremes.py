"""Long integers, long rows and long sums, and what a subclass may inherit."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import Tensor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import mercer
from mercer import geometry, kernels

EPOCH = 1_700_000_000_000_000_000
TIMES = np.array([[0, 3], [100, 1], [171, 2], [350, 0], [37, 5]])
STATIONARY = [
    kernels.Gaussian(sigma=100),
    kernels.Laplacian(0.01),
    kernels.Matern([100, 2]),
    kernels.Periodic(period=1000),
    kernels.Periodic(0.005, period=2**17),
    kernels.Anova(1e-4),
    kernels.Wavelet(200),
    kernels.BSpline().scaled(300),
    kernels.Gaussian(sigma=100).on(0) * kernels.Cauchy().on(1),
]


def mixed(X):
    return {"time": X[:, 0], "size": X[:, 1].astype(float)}


@pytest.mark.parametrize(
    "make",
    [
        np.asarray,
        np.ndarray.tolist,
        lambda X: X.astype(np.uint64) + np.array([2**63, 0], np.uint64),
        lambda X: X.astype(object) * np.array([1, 1.0], object),
        lambda X: pd.DataFrame(mixed(X)),
        lambda X: pl.DataFrame(mixed(X)),
        lambda X: pa.table(mixed(X)),
        sparse.coo_array,
        Tensor,
    ],
)
@pytest.mark.parametrize("kernel", STATIONARY, ids=repr)
def test_integers_too_long_for_float64_keep_their_differences(kernel, make):
    X, y = TIMES + np.array([EPOCH, 0]), np.arange(5)
    assert_allclose(kernel(make(X)), kernel(TIMES), rtol=0, atol=1e-12)
    assert_allclose(kernel(make(X[:1]), make(X)), kernel(TIMES)[:1], rtol=0, atol=1e-12)
    model = pickle.loads(pickle.dumps(mercer.KernelRidge(kernel=kernel).fit(make(X), y)))
    assert_allclose(model.predict(make(X)), clone(model).fit(TIMES, y).predict(TIMES), atol=1e-9)


def test_long_integers_far_from_each_other_and_in_many_columns(rng):
    centres = rng.integers(-(2**62), 2**62, (3, 200))
    X = np.vstack([centres, centres + 1])
    expected = np.kron([[1, np.exp(-1)], [np.exp(-1), 1]], np.eye(3))
    assert_allclose(kernels.Gaussian()(X), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Bilinear([[2, 1], [1, 2]])])
def test_linear_models_on_long_integers(kernel):
    X, y = TIMES + np.array([EPOCH, 0]), np.arange(5)
    model = mercer.KernelRidge(kernel=kernel, fit_intercept=True)
    assert_allclose(model.fit(X, y).predict(X), model.fit(TIMES, y).predict(TIMES), atol=1e-9)
    centered = [mercer.gram(rows, kernel=kernel, center=True) for rows in (X, TIMES)]
    assert_allclose(*centered, atol=1e-9)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("count", "width"), [(1, 300_000), (3, 300_000), (1, 4_000_000), (3, 4_000_000)]
)
def test_long_rows_of_like_values(layout, count, width):
    X, Y = (layout(np.full((count, width), value)) for value in (0.3, 0.4))
    assert_allclose(kernels.Linear()(X), float(width * Fraction(0.3) ** 2), rtol=1e-12)
    assert_allclose(kernels.Cosine()(X, Y), 1, rtol=1e-12)
    assert_allclose(kernels.Tanimoto()(X), 1, rtol=1e-12)
    exponent = float((Fraction(0.4) - Fraction(0.3)) ** 2 * 100)
    assert_allclose(kernels.Gaussian(100 / width)(X, Y), np.exp(-exponent), rtol=0, atol=1e-12)


@pytest.mark.parametrize("count", [151, 1200])
def test_sums_and_products_may_have_any_length(rng, count):
    X, gammas = rng.normal(size=(6, 2)), np.linspace(0.1, 2, count) / count
    parts = np.exp(-gammas * ((X[:, None] - X) ** 2).sum(axis=2)[..., None])
    total = sum(kernels.Gaussian(gamma) for gamma in gammas)
    for twin in total, clone(total), pickle.loads(pickle.dumps(total)):
        assert_allclose(twin(X), parts.sum(axis=2), rtol=1e-12)
    assert_allclose(total.normalized()(X), parts.mean(axis=2), rtol=1e-12)
    assert repr(total).count("Gaussian") == count
    product = kernels.Constant(1)
    for gamma in gammas:
        product = kernels.Gaussian(gamma) * product
    assert_allclose(product(X), parts.prod(axis=2), rtol=1e-12)


def test_a_long_sum_keeps_the_order_of_its_parameters():
    gammas = np.arange(1.0, 152)
    assert_allclose(np.exp(sum(map(kernels.Gaussian, gammas)).theta), gammas)


@pytest.mark.parametrize("parent", [kernels.Kernel, kernels.Gaussian, kernels.Linear])
def test_a_new_formula_inherits_no_claims(rng, parent):
    class Growing(parent):
        def formula(self, pair):
            return 2 + pair.squared_distance() ** 2

    X = rng.normal(size=(5, 2))
    K = 2 + ((X[:, None] - X) ** 2).sum(axis=2) ** 2
    assert Growing().definiteness() == "indefinite"
    with pytest.raises(ValueError, match="not positive semidefinite"):
        geometry.distances(X, kernel=Growing())
    assert_allclose(Growing().diag(X), 2)
    assert_allclose(Growing().normalized()(X), K / 2)
    assert_allclose(mercer.gram(X, kernel=Growing(), center=True), mercer.center(K))


def test_a_subclass_keeps_the_claims_of_its_authors_own_base():
    class Valid(kernels.Kernel):
        def definiteness(self, n_features=None):
            return "positive"

    class Dot(Valid):
        def formula(self, pair):
            return pair.dot()

    assert Dot().definiteness() == "positive"
