import numpy as np
import pytest
from sklearn import kernel_approximation
from sklearn.metrics.pairwise import rbf_kernel

import mercer
from mercer import Nystroem


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "poly", "degree": 4}, {"kernel": "sigmoid"}, {"kernel_params": {"gamma": 2}}],
)
def test_agrees_with_scikit_learn(rng, options):
    X = rng.normal(size=(5000, 4))
    ours, theirs = (
        cls(n_components=30, random_state=1, **options).fit(X)
        for cls in (Nystroem, kernel_approximation.Nystroem)
    )
    np.testing.assert_array_equal(ours.component_indices_, theirs.component_indices_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-7)


def test_pivoted_landmarks_find_the_rare_points(rng):
    X = np.vstack([rng.normal(0, 0.05, (990, 2)), rng.uniform(5, 50, (10, 2))])
    errors = {}
    for landmarks in "uniform", "pivoted":
        model = Nystroem(n_components=30, landmarks=landmarks, random_state=0)
        features = model.fit_transform(X)
        errors[landmarks] = abs(features @ features.T - rbf_kernel(X)).max()
        assert features.shape == (1000, 30)
    assert errors["pivoted"] < 1e-4 < 0.9 < errors["uniform"]


def test_pivoting_stops_at_the_rank(rng):
    X = rng.normal(size=(200, 3))
    features = Nystroem("linear", landmarks="pivoted", random_state=0).fit_transform(X)
    assert features.shape == (200, 3)
    np.testing.assert_allclose(features @ features.T, X @ X.T, atol=1e-9)


def test_given_landmarks(rng):
    X, Z = rng.normal(size=(50, 3)), rng.normal(size=(7, 3))
    features = Nystroem(landmarks=Z).fit_transform(X)
    expected = rbf_kernel(X, Z) @ np.linalg.solve(rbf_kernel(Z), rbf_kernel(Z, X))
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-12)


def test_precomputed(rng):
    X = rng.normal(size=(50, 3))
    model = Nystroem("precomputed", n_components=9, random_state=0).fit(rbf_kernel(X))
    expected = Nystroem(n_components=9, random_state=0).fit(X).transform(-X)
    np.testing.assert_allclose(model.transform(rbf_kernel(-X, X)), expected, atol=1e-10)


def test_a_kernel_of_tiny_values(rng):
    X = 1e-8 * rng.normal(size=(50, 3))
    features = mercer.Nystroem("linear", n_components=10, random_state=0).fit_transform(X)
    np.testing.assert_allclose(features @ features.T, X @ X.T, atol=1e-22)


def test_parameters_of_other_kernels_are_ignored_as_in_scikit_learn():
    model = mercer.Nystroem(kernel_params={"sigma": 2, "gamma": 3}, n_components=2).fit(np.eye(2))
    assert model.kernel_ == mercer.kernels.Gaussian(3)
