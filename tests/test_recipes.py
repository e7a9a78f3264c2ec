"""Our estimators inside scikit-learn's tools, and other kernel methods over `Nystroem`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import kernel_ridge
from sklearn.cross_decomposition import CCA
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mercer
from mercer import kernels


def features(count, gamma):
    return mercer.Nystroem(gamma=gamma, n_components=count, landmarks="pivoted", random_state=0)


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def test_parallel_grid_search_scores_as_scikit_learn_does(rng):
    X = rng.normal(size=(150, 2)) * [1, 100]
    y, gammas = np.sin(2 * X[:, 0]), [0.01, 0.5, 50]
    ours = GridSearchCV(
        make_pipeline(StandardScaler(), mercer.KernelRidge(0.1, kernel=kernels.Gaussian())),
        {"kernelridge__kernel__gamma": gammas},
        n_jobs=2,
    ).fit(X, y)
    theirs = GridSearchCV(
        make_pipeline(StandardScaler(), kernel_ridge.KernelRidge(0.1, kernel="rbf")),
        {"kernelridge__gamma": gammas},
    ).fit(X, y)
    assert ours.best_index_ == 1
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)), 1e-9)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("kind", [mercer.KernelPCA, mercer.Nystroem])
def test_set_output_names_the_columns(rng, kind, library):
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"], index=range(5, 35))
    pipeline = make_pipeline(StandardScaler(), kind(kernel="rbf", n_components=3, random_state=0))
    plain = pipeline.fit_transform(frame)
    pipeline.set_output(transform=library)
    for result in pipeline.fit_transform(frame), pipeline.transform(frame):
        assert type(result).__module__.startswith(library)
        assert list(result.columns) == [f"{kind.__name__.lower()}{i}" for i in range(3)]
        assert library == "polars" or result.index.equals(frame.index)
        assert_allclose(result.to_numpy(), plain, 0, 1e-9)


def test_logistic_regression_reaches_the_optimum_of_the_kernel_problem():
    X, y = make_circles(80, noise=0.1, factor=0.4, random_state=0)
    K, signs = rbf_kernel(X, gamma=2), 2 * y - 1
    root = np.linalg.cholesky(K + 1e-12 * np.eye(80))

    def objective(w):
        margins = signs * (root @ w)
        return np.logaddexp(0, -margins).sum() + w @ w / 2, w - root.T @ (signs * expit(-margins))

    best = minimize(objective, np.zeros(80), jac=True, tol=1e-10).x
    model = make_pipeline(features(80, 2), LogisticRegression(fit_intercept=False, tol=1e-10))
    assert_allclose(model.fit(X, y).decision_function(X), root @ best, 0, 1e-4)
    assert model.score(*make_circles(200, noise=0.1, factor=0.4, random_state=1)) > 0.95


def test_lasso_fits_a_curve_with_few_features(rng):
    X = rng.uniform(-6, 6, (600, 1))
    bump = np.exp(-(X[:, 0] ** 2))
    model = make_pipeline(features(30, 2), Lasso(2e-3))
    model.fit(X[:400], (bump + rng.normal(0, 0.05, 600))[:400])
    assert model.score(X[400:], bump[400:]) > 0.98
    assert np.count_nonzero(model[-1].coef_) <= 10


def test_cca_finds_a_dependence_that_is_not_linear(rng):
    A = rng.normal(size=(800, 2))
    B = np.column_stack([np.abs(A[:, 0]) + rng.normal(0, 0.05, 800), rng.normal(size=800)])

    def held_out(left, right):
        return correlation(*CCA(1).fit(left[:500], right[:500]).transform(left[500:], right[500:]))

    mapped = [make_pipeline(features(60, 0.3), PCA(20)).fit(V[:500]).transform(V) for V in (A, B)]
    assert held_out(*mapped) > 0.9
    assert held_out(A, B) < 0.3


def test_ica_recovers_a_source_that_no_linear_map_does(rng):
    radius, angle = rng.choice([1, 3], 600) + rng.normal(0, 0.05, 600), rng.uniform(0, 6.283, 600)
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    sources = make_pipeline(features(60, 0.2), FastICA(3, random_state=0)).fit_transform(X)
    assert max(correlation(source, radius) for source in sources.T) > 0.95
    assert max(correlation(column, radius) for column in X.T) < 0.2
