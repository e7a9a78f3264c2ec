"""Hyperparameters and gradients, against scikit-learn's own kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

from mercer import kernels as k
from mercer.testing import check_kernel

LENGTHS = [0.5, 2.0, 3.0]
UNIT_GAUSSIAN = k.Gaussian(sigma=1, sigma_bounds="fixed")
TWINS = [
    (k.Gaussian(sigma=0.7), theirs.RBF(0.7), 3),
    (UNIT_GAUSSIAN.scaled(LENGTHS), theirs.RBF(LENGTHS), 3),
    *[
        (k.Matern(length, nu), theirs.Matern(length, nu=nu), 3)
        for nu in (0.5, 1.5, 2.5, np.inf)
        for length in (0.7, LENGTHS)
    ],
    *[(k.RationalQuadratic(0.7, a), theirs.RationalQuadratic(0.7, a), 3) for a in (1, 0.3)],
    (k.Periodic(0.7, 1.3), theirs.ExpSineSquared(0.7, 1.3), 1),
    (k.Periodic(period_bounds="fixed"), theirs.ExpSineSquared(periodicity_bounds="fixed"), 1),
    (
        2 * k.Matern(length_scale_bounds=(0.1, 9)) * k.Periodic() + k.Gaussian(sigma=2) ** 2 + 0.5,
        2 * theirs.Matern(length_scale_bounds=(0.1, 9)) * theirs.ExpSineSquared()
        + theirs.RBF(2) ** 2
        + 0.5,
        1,
    ),
    (k.Matern() + theirs.WhiteKernel(), theirs.Matern() + theirs.WhiteKernel(), 3),
]


@pytest.mark.parametrize(("ours", "twin", "features"), TWINS, ids=[repr(t[0]) for t in TWINS])
def test_values_and_gradients_are_scikit_learns(ours, twin, features, rng):
    X = rng.normal(size=(110, features))
    X[1] = X[0]
    assert_allclose(ours.theta, twin.theta)
    assert_allclose(ours.bounds, twin.bounds)
    moved = twin.theta + rng.normal(size=twin.n_dims) / 3
    for a, b in (ours, twin), (ours.clone_with_theta(moved), twin.clone_with_theta(moved)):
        for actual, expected in zip(a(X, None, True), b(X, None, True), strict=True):
            assert_allclose(actual, expected, rtol=0, atol=1e-12 * abs(expected).max())


def first_feature(X):
    return X[:, 0]


@pytest.mark.parametrize(
    ("kernel", "n_dims"),
    [
        (k.Gaussian(), 1),
        (k.Constant(2), 1),
        (2 * k.Linear(), 1),
        (sum(k.Matern(LENGTHS, nu) for nu in (0.5, 1.5, 2.5, 3.5, 4.5)), 15),
        (k.Gaussian(0.3).scaled(2), 2),
        (k.Gaussian(0) + 0 * k.Wave(2), 0),
        (k.Matern(LENGTHS, 0.8) + k.Matern(2, 1.2) + k.Matern(nu=3.3), 5),
        (k.RationalQuadratic(LENGTHS, 1e4), 4),
        (k.Periodic(2, 3).scaled(LENGTHS), 5),
        ((2 * k.Matern(LENGTHS) + k.Periodic()).exp().scaled(LENGTHS), 9),
        ((k.Linear() + 2 * k.Gaussian()).normalized().scaled(2), 2),
        ((k.Matern().on([0]) * k.Gaussian().compose(np.sin)).weighted(first_feature), 2),
    ],
    ids=repr,
)
def test_gradients_match_differences(kernel, n_dims, rng):
    assert kernel.n_dims == len(kernel.bounds) == n_dims
    check_kernel(kernel, rng.normal(size=(15, 3)))


def test_gradients_of_other_input(rng):
    X = rng.integers(0, 9, (20, 3)) / 4
    kernel = k.Matern(LENGTHS) * k.Periodic(2, 3)
    _, expected = kernel(X, eval_gradient=True)
    assert_allclose(kernel(X + 1.7e9, eval_gradient=True)[1], expected, atol=1e-12)
    assert_allclose(kernel(sparse.csr_array(X), eval_gradient=True)[1], expected, atol=1e-12)
    assert_allclose(kernel(X[:7], X, eval_gradient=True)[1], expected[:7], atol=1e-12)
    assert_allclose(kernel(X.astype("f4"), eval_gradient=True)[1], expected, atol=1e-5)
    assert kernel(X[:0], X, eval_gradient=True)[1].shape == (0, 20, 5)
    assert not k.Matern([1, 2])([[0, 0], [1e200, 1]], eval_gradient=True)[1].any()


@pytest.fixture
def wave(rng):
    X = rng.uniform(-3, 3, (60, 2))
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + 0.1 * rng.normal(size=60)


@pytest.mark.parametrize(
    ("ours", "twin"),
    [
        (k.Gaussian(), theirs.RBF()),
        (k.Gaussian(0.5), theirs.RBF()),
        (k.Matern([1, 1], 2.5), theirs.Matern([1, 1], nu=2.5)),
    ],
    ids=repr,
)
def test_the_regressor_finds_the_same_optimum(ours, twin, wave):
    X, y = wave
    fits = [
        GaussianProcessRegressor(1.0 * a + theirs.WhiteKernel()).fit(X, y) for a in (ours, twin)
    ]
    assert_allclose(*(fit.log_marginal_likelihood_value_ for fit in fits), rtol=1e-7)
    assert_allclose(*(fit.predict(X + 0.1, return_std=True) for fit in fits), atol=1e-4)


def test_the_classifier_finds_the_same_optimum(wave):
    X, y = wave
    fits = [GaussianProcessClassifier(1.0 * a).fit(X, y > 0) for a in (k.Matern(), theirs.Matern())]
    assert_allclose(*(fit.kernel_.theta for fit in fits), atol=1e-5)
    assert_allclose(*(fit.predict_proba(X) for fit in fits), atol=1e-5)


@pytest.mark.parametrize("kernel", [k.Gaussian(), k.Wave(2), theirs.WhiteKernel() + k.Wave(2)])
def test_no_optimizer_leaves_the_kernel_as_it_is(kernel, wave):
    fit = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(*wave)
    assert_allclose(fit.kernel_(wave[0]), kernel(wave[0]))


@pytest.mark.parametrize("source", ["blas", "sparse", "strings", "callback", "tall"])
def test_gradients_over_tiles_of_every_size(rng, source):
    X, Y, kernel = rng.normal(size=(1200, 128)), None, k.Gaussian(1 / 128)
    if source == "sparse":
        X = sparse.csr_array(X * (X > 1.5))
    elif source == "strings":
        X, kernel = ["".join(row) for row in rng.choice(list("abc"), (1200, 9))], k.GapWeighted(2)
    elif source == "callback":
        kernel = k.Custom(lambda A, B: A @ B.T)
    elif source == "tall":
        X, Y = rng.normal(size=(33_000, 2)), rng.normal(size=(100, 2))
    value, gradient = (2 * kernel)(X, Y, eval_gradient=True)
    expected = 2 * kernel(X, Y)
    assert abs(value - expected).max() <= 1e-13 * expected.max()
    assert abs(gradient[..., 0] - expected).max() <= 1e-13 * expected.max()
