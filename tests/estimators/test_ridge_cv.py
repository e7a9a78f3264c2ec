import numpy as np
import pytest
from oracles import bordered_solution
from sklearn import kernel_ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, KFold

import mercer
from mercer import KernelRidge, KernelRidgeCV, kernels

ALPHAS = [1e-3, 0.1, 10]


def sample(rng, n):
    X = rng.normal(size=(n, 3))
    return X, np.sin(X[:, :2]) + rng.normal(2, [0.01, 2], (n, 2))


def refitted_error(K, Y, alpha, weights, intercept):
    residuals = []
    for i in range(len(K)):
        rest = np.flatnonzero((np.arange(len(K)) != i) & (weights > 0))
        block, shift = K[np.ix_(rest, rest)], alpha / weights[rest]
        if intercept:
            coef, constant = bordered_solution(block, Y[rest], shift)
        else:
            coef, constant = np.linalg.solve(block + np.diag(shift), Y[rest]), 0
        residuals.append(Y[i] - K[i, rest] @ coef - constant)
    return np.average(np.square(residuals), axis=0, weights=weights)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("kernel", "n"), [("rbf", 5), ("rbf", 49), ("rbf", 97), ("linear", 150), ("sigmoid", 60)]
)
def test_leave_one_out_equals_refitting(rng, kernel, n, intercept):
    X, Y = sample(rng, n)
    weights = rng.uniform(0.2, 3, n) * (np.arange(n) != 2)
    model = KernelRidgeCV(ALPHAS, kernel=kernel, fit_intercept=intercept).fit(X, Y, weights)
    K = pairwise_kernels(X, metric=kernel)
    expected = [refitted_error(K, Y, alpha, weights, intercept) for alpha in ALPHAS]
    np.testing.assert_allclose(model.mse_path_[0], expected, rtol=1e-7)
    assert model.alpha_ == ALPHAS[np.mean(expected, axis=1).argmin()]


def test_leave_one_out_across_many_tiles(rng):
    X, Y = sample(rng, 700)
    inverse = np.linalg.inv(pairwise_kernels(X, metric="laplacian") + 0.1 * np.eye(700))
    expected = ((inverse @ Y / inverse.diagonal()[:, None]) ** 2).mean()
    assert KernelRidgeCV(0.1, kernel="laplacian").fit(X, Y).best_score_ == pytest.approx(-expected)


def test_an_alpha_for_each_target(rng):
    X, Y = sample(rng, 200)
    model = KernelRidgeCV(ALPHAS, gammas=[0.1, 9], kernel=kernels.Gaussian(), alpha_per_target=True)
    model.fit(X, Y)
    assert model.gamma_ == 0.1
    assert model.alpha_[0] < model.alpha_[1]
    direct = KernelRidge(model.alpha_, kernel="rbf", gamma=0.1).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), direct.predict(X))


def test_folds_agree_with_a_grid_search(rng):
    X, Y = sample(rng, 120)
    folds, gammas = KFold(4, shuffle=True, random_state=0), [0.05, 1]
    model = KernelRidgeCV(ALPHAS, gammas=gammas, kernel="rbf", cv=folds).fit(X, Y)
    search = GridSearchCV(
        kernel_ridge.KernelRidge(kernel="rbf"),
        {"alpha": ALPHAS, "gamma": gammas},
        cv=folds,
        scoring="neg_mean_squared_error",
    ).fit(X, Y)
    scores = search.cv_results_["mean_test_score"].reshape(3, 2).T
    np.testing.assert_allclose(model.mse_path_.mean(axis=2), -scores)
    assert {"alpha": model.alpha_, "gamma": model.gamma_} == search.best_params_


def test_a_decomposition_that_cannot_fit_names_the_way_out(rng):
    X, Y = sample(rng, 900)
    with mercer.config_context(max_memory=2e6):
        with pytest.raises(MemoryError, match="cv=5"):
            KernelRidgeCV(kernel="rbf").fit(X, Y)
        assert KernelRidgeCV([1, 10], kernel="rbf", cv=2).fit(X, Y).solver_ == "cg"


@pytest.mark.parametrize("n", [100, 300])
def test_without_features_an_alpha_that_rounding_swallows_is_never_chosen(rng, n):
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    model = KernelRidgeCV([1e-14, 1e-3], kernel="precomputed").fit(X @ X.T, y)
    assert (model.alpha_, model.mse_path_[0, 0, 0]) == (1e-3, np.inf)
    with pytest.raises(ValueError, match="lost in the rounding"):
        KernelRidgeCV(kernel="precomputed").fit(kernels.Polynomial()(1e4 * X), y)


def test_a_singular_candidate_is_never_chosen():
    assert KernelRidgeCV(kernel="precomputed").fit(np.diag([-1.0, 1, 2]), [1, 2, 3]).alpha_ != 1


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_the_choice_does_not_depend_on_the_targets_scale(rng, scale):
    X, y = rng.normal(size=(40, 9)), rng.normal(size=40)
    assert KernelRidgeCV().fit(X, scale * y).alpha_ == KernelRidgeCV().fit(X, y).alpha_ == 10


def test_gammas_replace_a_sigma(rng):
    X = rng.normal(size=(40, 2))
    model = KernelRidgeCV(kernel=mercer.kernels.Gaussian(sigma=1), gammas=[0.1, 100])
    assert model.fit(X, X[:, 0]).gamma_ == 0.1


def test_a_fold_without_weight_is_named(rng):
    with pytest.raises(ValueError, match="fold of cv"):
        KernelRidgeCV(cv=2).fit(rng.random((40, 2)), np.ones(40), np.arange(40) < 20)
