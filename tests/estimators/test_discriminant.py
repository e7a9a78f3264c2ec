import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_circles, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import KernelDiscriminantAnalysis, kernels


@parametrize_with_checks([KernelDiscriminantAnalysis()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def classes(n_samples, n_classes):
    X, y = make_classification(
        n_samples, 5, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0
    )
    uneven = (y > 0) | (np.arange(n_samples) % 3 == 0)
    return np.round(X[uneven] * 2**20) / 2**20, y[uneven]


def assert_same_but_for_signs(actual, expected, tolerance):
    signs = np.sign((actual * expected).sum(axis=0))
    assert_allclose(actual * signs, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_linear_kernel_is_linear_discriminant_analysis(n_classes, offset):
    X, y = classes(240, n_classes)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    model = KernelDiscriminantAnalysis("linear", 1e-5).fit(X + offset, y)
    assert_allclose(model.predict_proba(X + offset), expected.predict_proba(X), atol=1e-6)
    assert_allclose(model.explained_variance_ratio_, expected.explained_variance_ratio_, atol=1e-6)
    coordinates = expected.transform(X)
    assert_same_but_for_signs(model.transform(X + offset), coordinates - coordinates.mean(0), 1e-6)


@pytest.mark.parametrize("alpha", [1e-2, 1, 1e9])
def test_matches_the_eigenproblem_on_explicit_features(alpha, rng):
    X, y = classes(200, 4)
    weights, priors = rng.uniform(0.5, 2, len(y)), np.array([4, 3, 2, 1])
    features = np.einsum("ni,nj->nij", X, X).reshape(len(X), -1)
    features -= np.average(features, 0, weights)
    means = np.array([np.average(features[y == c], 0, weights[y == c]) for c in range(4)])
    between, within = ((Z.T * weights) @ Z for Z in (means[y], features - means[y]))
    covariance = (within + alpha * np.eye(25)) / weights.sum()
    ratios, directions = linalg.eigh(between / weights.sum(), covariance)
    squares = cdist(features, means, "mahalanobis", VI=linalg.inv(covariance)) ** 2

    model = KernelDiscriminantAnalysis(kernels.Polynomial(2, 1, 0), alpha, 2, priors=priors)
    model.fit(X, y, weights)
    assert_allclose(model.eigenvalues_, ratios[:-3:-1], rtol=1e-8)
    assert_same_but_for_signs(model.transform(X), features @ directions[:, :-3:-1], 1e-7)
    expected = special.log_softmax(np.log(priors) - squares / 2, axis=1)
    assert_allclose(model.predict_log_proba(X), expected, atol=1e-7)


def test_directions_that_the_means_do_not_span_are_zero():
    X, y = classes(300, 5)
    model = KernelDiscriminantAnalysis("linear", 1e-5).fit(X[:, :2], y)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X[:, :2], y)
    assert_allclose(model.predict_proba(X[:, :2]), expected.predict_proba(X[:, :2]), atol=1e-6)
    assert not model.transform(X[:, :2])[:, 2:].any()


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_equal_samples_leave_the_priors(kernel):
    model = KernelDiscriminantAnalysis(kernel).fit(np.full((7, 2), 0.3), list("aabbbbc"))
    assert_allclose(model.predict_proba([[0.3, 0.3], [1, 2]]), [[2 / 7, 4 / 7, 1 / 7]] * 2)


def test_separates_rings_even_with_a_tiny_alpha():
    X, y = make_circles(300, factor=0.4, noise=0.05, random_state=0)
    model = KernelDiscriminantAnalysis(alpha=1e-8, gamma=2).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) == 1
    assert model.means_[0] < 0 < model.means_[1]


def test_matrix_free_and_precomputed_agree():
    X, y = classes(2200, 3)
    kernel = kernels.Gaussian(0.02)
    K = kernel(X)
    expected = KernelDiscriminantAnalysis("precomputed").fit(K, y).predict_proba(K[:50])
    with mercer.config_context(max_memory=K.nbytes / 4):
        model = KernelDiscriminantAnalysis(kernel).fit(X, y)
    assert_allclose(model.predict_proba(X[:50]), expected, atol=1e-5)


@pytest.mark.parametrize("scales", [[1, 1, 1, 1], [1e10, 1e-2, 1, 1e5]])
def test_with_features_any_alpha_and_any_scales_give_linear_discriminants(scales):
    X, y = load_iris(return_X_y=True)
    model = KernelDiscriminantAnalysis("linear", alpha=1e-15).fit(X * scales, y)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X * scales), expected, atol=1e-7)


def test_classifies_strings():
    model = KernelDiscriminantAnalysis(kernels.Spectrum(2))
    model.fit(["abab", "baba", "aabb", "cdcd", "dcdc"], ["ab", "ab", "ab", "cd", "cd"])
    assert model.predict(["bab", "dcd"]).tolist() == ["ab", "cd"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 3}, "3 classes give only 2"),
        ({"alpha": 0}, "alpha"),
        ({"priors": [1, 1]}, "3 positive numbers"),
        ({"priors": [1, 0, 1]}, "3 positive numbers"),
        ({"kernel": "sigmoid", "gamma": 0.02, "alpha": 0.1}, "not positive semidefinite"),
        ({"kernel": kernels.Custom(np.inner), "alpha": 1e-15}, "lost in the rounding"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        KernelDiscriminantAnalysis(**options).fit(*load_iris(return_X_y=True))
