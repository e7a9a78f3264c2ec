import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import bordered_solution
from scipy import linalg, sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import kernel_ridge, linear_model
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import mercer
from mercer import KernelRidge, KernelRidgeClassifier, kernels
from mercer._linalg.iterative import solver as iterative
from mercer._models.ridge import dual


@pytest.fixture
def data(rng):
    X = rng.normal(size=(330, 4))
    Y = np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2]]) + rng.normal(3, 0.1, (330, 2))
    return X[:300], Y[:300], X[300:]


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian", "cosine"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_agrees_with_scikit_learn(rng, data, solver, kernel, layout):
    X, Y, queries = data
    options, weights = {"alpha": [0.1, 2], "kernel": kernel, "gamma": 0.3}, rng.uniform(0.1, 5, 300)
    ours = KernelRidge(solver=solver, **options).fit(layout(X), Y, weights)
    theirs = kernel_ridge.KernelRidge(**options).fit(X, Y, weights)
    tolerance = 1e-6 if solver == "cg" else 1e-9
    np.testing.assert_allclose(
        ours.predict(layout(queries)), theirs.predict(queries), atol=tolerance
    )
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=100 * tolerance)
    assert ours.solver_ == solver.replace("auto", "cholesky")


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("n", [1, 2, 95, 96, 97, 193, 1500])
def test_cholesky_around_its_blocks(rng, n):
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    model = KernelRidge(0.5, kernel="rbf", solver="cholesky").fit(X, y)
    exact = linalg.solve(rbf_kernel(X) + 0.5 * np.eye(n), y, assume_a="pos")
    np.testing.assert_allclose(model.dual_coef_, exact, atol=1e-11)


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize(
    ("kernel", "features", "alpha"),
    [
        (kernels.Gaussian(0.1), 2, 1e-6),
        (kernels.Gaussian(0.01), 6, 1e-7),
        (kernels.Gaussian(0.2), 8, 0.01),
        (kernels.Gaussian(30), 3, 1e-3),
        (kernels.Exponential(0.5), 3, 1e-4),
        (kernels.Laplacian(0.2), 6, 0.1),
        (kernels.Polynomial(), 5, 1e-3),
    ],
    ids=repr,
)
def test_iteration_is_exact_whatever_the_spectrum(rng, solver, kernel, features, alpha):
    X = rng.normal(size=(2700, features))
    X, queries, y = X[:2500], X[2500:], np.sin(2 * X[:2500, 0]) + rng.normal(0, 0.1, 2500)
    model = KernelRidge(alpha, kernel=kernel, solver=solver).fit(X, y)
    A = kernel(X) + alpha * np.eye(2500)
    exact = kernel(queries, X) @ linalg.cho_solve(linalg.cho_factor(A), y)
    assert abs(model.predict(queries) - exact).max() <= 1e-6 * y.std()
    # Not A @ coef: at the least alpha its rounding, which varies by BLAS, exceeds the residual.
    fitted = mercer.GramOperator(X, kernel=kernel) @ model.dual_coef_ + alpha * model.dual_coef_
    residual = np.linalg.norm(y - fitted) / np.linalg.norm(y)
    assert model.residual_ == pytest.approx(residual, rel=0.01, abs=1e-8)


@pytest.mark.parametrize("features", [3, 60])
def test_max_memory_is_kept(rng, features):
    X = rng.normal(size=(4000, features))
    y = np.sin(X[:, 0])
    tracemalloc.start()
    with mercer.config_context(max_memory=2e7):
        model = KernelRidge(0.1, kernel="rbf").fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7 + X.nbytes
    np.testing.assert_allclose(model.predict(X) + 0.1 * model.dual_coef_, y, atol=1e-6)
    with mercer.config_context(max_memory=2e7), pytest.raises(MemoryError, match='solver="cg"'):
        KernelRidge(kernel="rbf", solver="cholesky").fit(X, y)


def test_it_changes_course_or_raises_when_iteration_fails(rng, monkeypatch):
    X, y = rng.normal(size=(2500, 3)), rng.normal(size=2500)
    monkeypatch.setattr(iterative, "MAX_STEPS", 0)
    monkeypatch.setattr(dual, "ITERATION_TOLERANCE", 1e-30)
    model = KernelRidge(0.1, kernel="rbf").fit(X, y)
    assert model.solver_ == "cholesky"
    assert model.residual_ < 1e-10
    before = model.predict(X[:5])
    with pytest.raises(np.linalg.LinAlgError, match="Conjugate gradients failed"):
        model.set_params(solver="cg", gamma=3).fit(X[:, :2], y)
    np.testing.assert_array_equal(model.predict(X[:5]), before)


def test_many_dependent_targets(rng, data):
    X, Y, queries = data
    Y = np.hstack([Y @ rng.normal(size=(2, 60)), np.zeros((300, 1)), 1e200 * Y, 1e-200 * Y])
    fits = [KernelRidge(0.1, kernel="rbf", solver=s).fit(X, Y) for s in ("cg", "cholesky")]
    error = abs(fits[0].predict(queries) - fits[1].predict(queries))
    assert (error <= 1e-6 * np.ptp(Y, axis=0) / 5).all()


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("kernel", ["rbf", "additive_chi2", "precomputed"])
def test_intercept(rng, data, solver, kernel):
    X, Y, queries = map(abs, data)
    name, weights = kernel.replace("precomputed", "rbf"), rng.uniform(0.1, 5, 300)
    K, cross = pairwise_kernels(X, metric=name), pairwise_kernels(queries, X, name)
    coef, intercept = bordered_solution(K, Y, 0.3 / weights)
    model = KernelRidge(0.3, kernel=kernel, fit_intercept=True, solver=solver)
    model.fit(K if kernel == "precomputed" else X, Y, weights)
    predictions = model.predict(cross if kernel == "precomputed" else queries)
    np.testing.assert_allclose(predictions, cross @ coef + intercept, atol=1e-6)
    np.testing.assert_allclose(predictions, cross @ model.dual_coef_ + model.intercept_, atol=1e-9)


def test_linear_intercept_far_from_the_origin(data):
    X, Y, queries = (np.round(part * 1024) / 1024 for part in data)
    model = KernelRidge(fit_intercept=True).fit(X + 1.7e9, Y)
    expected = linear_model.Ridge().fit(X, Y).predict(queries)
    np.testing.assert_allclose(model.predict(queries + 1.7e9), expected, atol=1e-9)


def test_constant_targets(data):
    model = KernelRidge(kernel="rbf", fit_intercept=True).fit(data[0], np.full(300, 500))
    assert (model.predict(100 * data[2]) == 500).all()


def test_singular_systems_get_least_squares():
    X, y = [[1], [1], [2]], np.array([0, 2, 5])
    model = KernelRidge([0, 1], kernel="rbf").fit(X, np.column_stack([y, y]))
    np.testing.assert_allclose(model.predict(X)[:, 0], [1, 1, 5])
    np.testing.assert_allclose(
        KernelRidge(0, kernel="rbf").fit(X, y, [3, 1, 1]).predict(X), [0.5, 0.5, 5]
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_singular_system_that_rounding_makes_definite(seed):
    X, y = np.split(np.random.default_rng(seed).normal(size=(4, 4)), [3], axis=1)
    np.testing.assert_allclose(
        KernelRidge(0).fit(X, y).predict(X), X @ linalg.lstsq(X, y)[0], atol=1e-8
    )


@pytest.mark.parametrize("n", [300, 2200])
def test_indefinite_systems(rng, n):
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    model = KernelRidge(0.1, kernel="sigmoid", gamma=1).fit(X, y)
    exact = linalg.solve(np.tanh(X @ X.T + 1) + 0.1 * np.eye(n), y)
    np.testing.assert_allclose(model.dual_coef_, exact, atol=1e-6 * abs(exact).max())


def test_float32_loses_nothing_at_tiny_alpha():
    X = np.linspace(0, 1, 200, dtype=np.float32)[:, None]
    y = np.sin(6 * X[:, 0])
    predictions = KernelRidge(1e-8, kernel="rbf", gamma=1).fit(X, y).predict(X)
    assert predictions.dtype == np.float32
    assert abs(predictions - y).max() < 0.001


def test_a_zero_weight_drops_the_row(data):
    X, Y, queries = data
    weighted = KernelRidge(kernel="rbf").fit(X, Y, np.arange(300) >= 100)
    dropped = KernelRidge(kernel="rbf").fit(X[100:], Y[100:])
    np.testing.assert_allclose(weighted.predict(queries), dropped.predict(queries))


@pytest.mark.parametrize(
    ("options", "X", "weights", "message"),
    [
        ({}, [[1], [2]], [1, -1], r"sample_weight\[1\] is -1"),
        ({"kernel": "precomputed"}, [[2, 1], [99, 2]], None, "not symmetric"),
        ({"kernel": "precomputed"}, [[2], [1]], None, "square"),
        ({"alpha": [1, 2]}, [[1], [2]], None, "alpha must be"),
        ({"alpha": 0, "solver": "cg"}, [[1], [2]], None, "alpha > 0"),
        ({"kernel": kernels.Gaussian(), "gamma": "median"}, [[1], [2]], None, "by name"),
    ],
)
def test_bad_input_is_named(options, X, weights, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(**options).fit(X, [0, 1], weights)


def test_the_model_is_its_own(data):
    X, Y, queries = data
    kernel = kernels.Gaussian(0.5)
    model = KernelRidge(kernel=kernel).fit(X, Y)
    before = model.predict(queries)
    X[:], Y[:] = 0, 0
    kernel.set_params(gamma=5)
    np.testing.assert_array_equal(model.predict(queries), before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(queries), before)


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
def test_median_gamma(data, kernel, metric):
    model = KernelRidge(kernel=kernel, gamma="median").fit(*data[:2])
    assert model.kernel_.gamma == pytest.approx(1 / np.median(pdist(data[0], metric)))


@pytest.mark.parametrize("max_memory", [None, 4e5])
def test_std_is_the_gaussian_process_s(rng, data, max_memory):
    X, Y, queries = data
    weights = rng.uniform(0.5, 2, 300)
    process = GaussianProcessRegressor(RBF(1, "fixed"), alpha=0.1 / weights).fit(X, Y)
    with mercer.config_context(max_memory=max_memory):
        model = KernelRidge(0.1, kernel="rbf", gamma=0.5).fit(X, Y, weights)
        ours = model.predict(queries, return_std=True)
    np.testing.assert_allclose(ours, process.predict(queries, return_std=True), atol=1e-6)


def test_std_with_an_intercept(rng, data):
    X, Y, queries = data
    weights = rng.uniform(0.5, 2, 300)
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=True).fit(X, Y[:, 0], weights)
    A, cross = rbf_kernel(X) + np.diag(0.1 / weights), rbf_kernel(X, queries)
    solved = linalg.solve(A, cross)
    variance = 1 - (cross * solved).sum(0) + (1 - solved.sum(0)) ** 2 / linalg.inv(A).sum()
    np.testing.assert_allclose(model.predict(queries, return_std=True)[1], np.sqrt(variance))


@pytest.mark.parametrize("intercept", [False, True])
def test_nystroem_solver_is_ridge_on_nystroem_features(rng, intercept):
    X = rng.normal(size=(3000, 4))
    X[1::2] = X[::2]
    Y = np.sin(X[:, :2]) + rng.normal(1, 0.1, (3000, 2))
    shared, weights = (
        {"kernel": "rbf", "n_components": 150, "random_state": 3},
        rng.uniform(1, 2, 3000),
    )
    model = KernelRidge([0.01, 1], solver="nystroem", fit_intercept=intercept, **shared)
    features = Nystroem(**shared).fit_transform(X)
    linear = linear_model.Ridge(np.array([0.01, 1]), fit_intercept=intercept).fit(
        features, Y, weights
    )
    difference = model.fit(X, Y, weights).predict(X) - linear.predict(features)
    assert np.sqrt((difference**2).mean()) < 2e-3
    assert len(model.X_fit_) == len(model.dual_coef_) <= 150
    assert cdist(model.X_fit_, X).min(axis=1).max() == 0


@pytest.mark.parametrize("classes", [["no", "yes"], [3, 5, 9]])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classifier_with_the_linear_kernel_is_scikit_learn_s(data, classes, class_weight):
    X, Y, queries = data
    labels = np.array(classes)[np.digitize(Y[:, 0], [2.6, 3.6][: len(classes) - 1])]
    ours = KernelRidgeClassifier(class_weight=class_weight).fit(X, labels)
    theirs = linear_model.RidgeClassifier(class_weight=class_weight).fit(X, labels)
    np.testing.assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("intercept", [False, True])
def test_a_kernel_whose_products_are_cheaper_than_its_entries(rng, intercept):
    n = 30_000
    ring = sparse.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n)).tocsr()
    y = rng.normal(size=n)
    model = KernelRidge(0.1, kernel=kernels.Diffusion(ring, 0.5), fit_intercept=intercept)
    # The Fourier basis diagonalises the ring's Laplacian.
    spectrum = np.exp(-0.5 * (2 - 2 * np.cos(2 * np.pi * np.arange(n) / n)))
    exact = np.fft.ifft(np.fft.fft(y - intercept * y.mean()) / (spectrum + 0.1)).real
    np.testing.assert_allclose(model.fit(np.arange(n), y).dual_coef_, exact, atol=1e-5)


@pytest.mark.parametrize("offset", [1e2, 1e4, 1.7e9])
def test_nystroem_with_an_intercept_far_from_the_origin(rng, offset):
    X = rng.normal(size=(600, 3)) + offset
    y = np.sin(X[:, 0] - offset)
    model = KernelRidge(solver="nystroem", n_components=50, fit_intercept=True, random_state=0)
    linear = linear_model.Ridge().fit(X - offset, y)
    np.testing.assert_allclose(model.fit(X, y).predict(X), linear.predict(X - offset), atol=1e-3)
    if offset < 1e3:
        plain = X @ model.X_fit_.T @ model.dual_coef_ + model.intercept_
        np.testing.assert_allclose(plain, model.predict(X), atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "outlier", "stretch", "scale"),
    [("poly", 200, 1, 1), ("linear", 0, 1e5, 1), ("linear", 0, 1, 1e-170), ("linear", 0, 1, 1e170)],
)
def test_nystroem_keeps_its_centres_at_uneven_scales(rng, kernel, outlier, stretch, scale):
    X = rng.normal(size=(300, 3))
    y = X @ [1, 2, 3]
    X[0], y[0] = outlier, 6 * outlier
    X[:, 0] *= stretch
    model = KernelRidge(kernel=kernel, solver="nystroem", random_state=0).fit(X, scale * y)
    assert np.std(model.predict(X[1:]) / scale - y[1:]) < 0.05


def test_nystroem_refuses_an_indefinite_kernel_but_not_a_rounded_one(rng):
    X = rng.normal(size=(300, 3))
    with pytest.raises(ValueError, match="positive semidefinite"):
        KernelRidge(kernel="sigmoid", solver="nystroem", random_state=0).fit(X, X[:, 0])
    K = mercer.gram(X, kernel="rbf", gamma=0.05).astype(np.float32)
    model = KernelRidge(0.01, kernel="precomputed", solver="nystroem", random_state=0)
    assert model.fit(K, X[:, 0]).score(K, X[:, 0]) > 0.999


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_coef_is_that_of_linear_ridge(data, intercept, layout):
    X, Y, _ = data
    for y in Y, Y[:, 0]:
        ours = KernelRidge(fit_intercept=intercept).fit(layout(X + 100), y)
        theirs = linear_model.Ridge(fit_intercept=intercept).fit(X + 100, y)
        np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8, strict=True)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-8)


@pytest.mark.parametrize("n", [3, 300], ids=["dual", "primal"])
@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Polynomial(1, 0.5),
        kernels.Bilinear(np.eye(4) + 1),
        kernels.Linear().on([2, 0]) + 3 * kernels.Linear().on(slice(2, None)),
        2 * kernels.Linear().scaled([1, 2, 3, 4]) + kernels.Linear() + 1,
    ],
    ids=repr,
)
def test_coef_gives_the_predictions_of_any_linear_kernel(data, kernel, n):
    X, Y, queries = data
    labels = np.arange(n) % 3
    ridge = KernelRidge(kernel=kernel, fit_intercept=True).fit(X[:n], Y[:n])
    np.testing.assert_allclose(queries @ ridge.coef_.T + ridge.intercept_, ridge.predict(queries))
    for model in KernelRidgeClassifier(kernel=kernel), mercer.KernelPerceptron(kernel):
        scores = model.fit(X[:n], labels).decision_function(queries)
        np.testing.assert_allclose(
            np.diff(queries, axis=0) @ model.coef_.T, np.diff(scores, axis=0)
        )


@pytest.mark.parametrize(
    "kernel", ["rbf", "poly", "cosine", kernels.Linear().compose(np.sin), kernels.Constant()]
)
def test_only_a_linear_kernel_has_coef(data, kernel):
    assert not hasattr(KernelRidge(), "coef_")
    with pytest.raises(AttributeError, match="needs a linear kernel"):
        _ = KernelRidge(kernel=kernel).fit(*data[:2]).coef_


def test_a_model_follows_its_fitted_kernel_s_parameters(data):
    X, Y, queries = data
    model = KernelRidge(kernel=kernels.Anova(0.5).normalized()).fit(X, Y)
    model.predict(queries, return_std=True)
    model.kernel_.set_params(kernel__degree=2)
    fresh = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        model.predict(queries, return_std=True), fresh.predict(queries, return_std=True)
    )


@pytest.mark.parametrize("intercept", [False, True])
def test_an_edited_model_follows_its_formula_and_not_its_old_feature_weights(data, intercept):
    X, Y, queries = data
    model = KernelRidge(kernel=kernels.Polynomial(2, 0.5), fit_intercept=intercept).fit(X, Y)
    model.predict(queries)
    for edit in (
        lambda: setattr(model, "dual_coef_", 2 * model.dual_coef_),
        lambda: model.fit(X, Y).kernel_.set_params(degree=3),
    ):
        edit()
        expected = model.kernel_(queries, X) @ model.dual_coef_ + model.intercept_
        for each in pickle.loads(pickle.dumps(model)), model:
            np.testing.assert_allclose(each.predict(queries), expected)


def test_a_negative_variance_is_an_error():
    model = KernelRidge(kernel="sigmoid", coef0=-1).fit([[1], [2], [4]], [1, 2, 3])
    with pytest.raises(ValueError, match="not positive semidefinite"):
        model.predict([[0]], return_std=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.array([["2020"], ["NaT"], ["2021"]], "M8[D]")}, "X holds dates"),
        ({"X": pd.DataFrame({"t": pd.to_datetime(["2020", None, "2021"])})}, "X holds dates"),
        ({"y": np.ma.masked_equal([0, 1, -9], -9)}, "y has masked"),
        ({"y": 3.0}, "a value for each|at least 1 dimension|1d array"),
        ({"sample_weight": np.ma.masked_equal([1, 1, 9], 9)}, "sample_weight has masked"),
        ({"sample_weight": np.nan}, "sample_weight contains NaN"),
    ],
)
@pytest.mark.parametrize("kind", [KernelRidge, mercer.KernelRidgeClassifier])
def test_missing_values_are_named(kind, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kind().fit(**{"X": np.eye(3), "y": [0, 1, 1]} | changes)


def test_a_refit_forgets_the_old_fit():
    model = KernelRidge().fit(pd.DataFrame({"a": [1, 2]}), [1, 2])
    model.set_params(kernel=mercer.kernels.Spectrum(1)).fit(["a", "ab"], [1, 2])
    assert not {"n_features_in_", "feature_names_in_"} & vars(model).keys()
