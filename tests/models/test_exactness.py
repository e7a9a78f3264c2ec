"""Ridge regression against 200-digit arithmetic, on data that nobody has standardised."""

import decimal
import pickle
import warnings

import exact
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn import kernel_ridge
from sklearn.datasets import load_diabetes, load_wine

from mercer import KernelDiscriminantAnalysis, KernelRidge, KernelRidgeCV, kernels
from mercer._models.ridge import dual, fit
from mercer._runtime import rates

pytestmark = pytest.mark.filterwarnings("error::scipy.linalg.LinAlgWarning")


def assert_exact(model, oracle, X, y):
    """Within 1e-6 of the targets' spread, or of a prediction that lies beyond that."""
    expected = oracle.predict(X)
    assert (abs(model.predict(X) - expected) <= 1e-6 * np.maximum(y.std(), abs(expected))).all()


def check(case, layout=np.asarray, **options):
    options |= {"kernel": case.kernel, "fit_intercept": case.intercept}
    model = KernelRidge(case.alpha, **options).fit(layout(case.X), case.y, case.weights)
    oracle = case.exact()
    assert_exact(model, oracle, np.vstack([case.X, case.queries]), case.y)
    return model, oracle


@pytest.mark.parametrize("seed", range(80))
def test_linear_fits_their_variances_and_their_leave_one_out_errors(seed):
    check_all(exact.wild_case(seed), sparse.csr_array if seed % 5 == 0 else np.asarray)


def check_all(case, layout=np.asarray):
    model, oracle = check(case, layout)
    # Linear features stay in float64, which promises no relative accuracy at the outlier itself.
    own = np.delete(case.X, 2, axis=0) if isinstance(case.kernel, kernels.Linear) else case.X
    rows = np.vstack([own, case.queries])
    assert_allclose(model.predict(rows, return_std=True)[1], oracle.std(rows), 1e-5)
    tuned = KernelRidgeCV([case.alpha], kernel=case.kernel, fit_intercept=case.intercept)
    error = np.sqrt(-tuned.fit(case.X, case.y, case.weights).best_score_)
    expected = np.sqrt(np.average(oracle.leave_one_out() ** 2, weights=case.weights))
    assert error == pytest.approx(expected, rel=1e-6, abs=1e-6 * case.y.std())


@pytest.mark.parametrize("seed", range(80, 100))
@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_a_named_solver_is_as_exact(seed, solver):
    check(exact.wild_case(seed), solver=solver)


@pytest.mark.parametrize("seed", [*range(60), 97, 112, 120, 121, 139, 147, 148, 202, 207])
def test_polynomial_and_normalised_fits(seed):
    check_all(exact.wild_case(seed, exact.NONLINEAR), sparse.csr_array if seed % 4 else np.asarray)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("count", [8, 40])
@pytest.mark.parametrize("factor", [1e4, 1e6, 1e9])
def test_a_cubic_whose_terms_cancel_at_an_outlier(rng, factor, count, intercept):
    X = rng.normal(size=(count, 2))
    Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], 1e5 * X[:, 0]])
    X[3] *= factor
    model = KernelRidge([1, 0.01], kernel="poly", fit_intercept=intercept).fit(X, Y)
    assert model.solver_ == "multiprecision"
    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        predictions = pickle.loads(pickle.dumps(model)).predict(X)
    for y, alpha, found in zip(Y.T, model.alpha, predictions.T, strict=True):
        oracle = exact.Ridge(exact.polynomial(3, 0.5), X, y, alpha, None, intercept)
        assert_allclose(found, oracle.predict(X), rtol=0, atol=1e-6 * y.std())


@pytest.mark.parametrize("degree", [3, 5])
@pytest.mark.parametrize("span", [3600, 86400, 1e6])
def test_a_polynomial_of_timestamps(rng, span, degree):
    t = rng.random(50)
    X, y = 1.7e9 + span * t[:, None], np.sin(5 * t) + 0.1 * rng.normal(size=50)
    model = KernelRidge(kernel="poly", degree=degree).fit(X[:40], y[:40])
    assert_exact(model, exact.Ridge(exact.polynomial(degree, 1), X[:40], y[:40], 1), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("offset", "outlier"), [(0, 1e6), (1.7e9, 1)])
def test_a_discriminant_whose_terms_cancel(rng, offset, outlier, n_classes):
    X, labels = offset + rng.normal(size=(18, 2)), np.arange(18) % n_classes
    X[3] *= outlier
    with decimal.localcontext(prec=3):
        model = KernelDiscriminantAnalysis("poly").fit(X, labels)
    coordinates = model.transform(X)
    # Ridge on a coordinate's class means gives the coordinate back, shrunk by its explained share.
    for found, means, ratio in zip(coordinates.T, model.means_.T, model.eigenvalues_, strict=True):
        oracle = exact.Ridge(exact.polynomial(3, 0.5), X, means[labels], 1, None, True)
        assert_allclose(found * ratio / (1 + ratio), oracle.predict(X), rtol=0, atol=1e-9)


def test_cancelling_terms_are_reported_if_more_digits_would_take_too_long(rng, monkeypatch):
    monkeypatch.setattr(rates, "DECIMAL_MULTIPLY", 1)
    X = rng.normal(size=(12, 3))
    X[0] *= 1e6
    y, kernel, function = X.sum(axis=1) + rng.normal(size=12), *exact.NONLINEAR[1]
    with pytest.warns(linalg.LinAlgWarning, match="uncertain"):
        model = KernelRidge(1e-3, kernel=kernel).fit(X, y)
    assert_exact(model, exact.Ridge(function, X, y, 1e-3), X[1:], y[1:])


@pytest.mark.parametrize("seed", [1, 4, 21, 49, 112, 121])
def test_variances_and_leave_one_out_errors_wait_for_more_digits(seed, monkeypatch):
    monkeypatch.setattr(fit, "_DOUBT_SHARE", 0)  # as for thousands of rows
    check_all(exact.wild_case(seed, exact.NONLINEAR))


def test_variances_and_leave_one_out_errors_warn_if_they_cannot_wait(monkeypatch):
    monkeypatch.setattr(rates, "DECIMAL_MULTIPLY", 1e3)
    case = exact.wild_case(21, exact.NONLINEAR)
    model, _ = check(case)
    with pytest.warns(linalg.LinAlgWarning, match="spoil the standard deviations"):
        model.predict(case.queries, return_std=True)
    tuned = KernelRidgeCV([case.alpha], kernel=case.kernel, fit_intercept=case.intercept)
    with pytest.warns(linalg.LinAlgWarning, match="spoil the leave-one-out errors"):
        tuned.fit(case.X, case.y, case.weights)


def price_table(n, price):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.lognormal(np.log(price), 0.5, n), rng.normal(40, 10, n), rng.integers(0, 2, n)]
    )
    return X, X @ [1 / price, 0.05, 1] + rng.normal(0, 0.3, n)


def linear_ridge(X, y, alpha, intercept=False):
    """By the normal equations in 200 digits."""
    F = np.hstack([X, np.ones((len(X), int(intercept)))]).astype(object) * exact.mp.one
    penalty = np.diag([exact.mp.mpf(alpha)] * X.shape[1] + [0] * intercept)
    return (F @ (exact.inverse(F.T @ F + penalty) @ (F.T @ y))).astype(float)


@pytest.mark.parametrize(("n", "price"), [(1000, 2e6), (400, 1e7), (400, 1e10)])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_price_column(n, price, intercept):
    X, y = price_table(n, price)
    predictions = KernelRidge(fit_intercept=intercept).fit(X, y).predict(X)
    assert_allclose(predictions, linear_ridge(X, y, 1, intercept), rtol=0, atol=1e-6 * y.std())


def test_raw_diabetes_at_a_tiny_alpha():
    X, y = load_diabetes(scaled=False, return_X_y=True)
    model = KernelRidge(1e-9).fit(X, y)
    assert_allclose(model.predict(X), linear_ridge(X, y, 1e-9), rtol=0, atol=1e-6 * y.std())
    assert model.score(X, y) == pytest.approx(0.490, abs=5e-4)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize(
    ("stretch", "alpha"), [(1e6, 1), (1e7, 1), (1e10, 1), (1e8, 1e-8), (1e8, 1e-7)]
)
def test_a_feature_of_far_larger_scale(seed, stretch, alpha):
    X = np.random.default_rng(seed).normal(size=(100, 3))
    y, X = X @ [1, 2, 3], X * [stretch, 1, 1]
    assert_allclose(
        KernelRidge(alpha).fit(X, y).predict(X), linear_ridge(X, y, alpha), 0, 1e-6 * y.std()
    )


def test_a_cubic_on_raw_wine():
    X, y = load_wine(return_X_y=True)
    oracle = exact.Ridge(exact.polynomial(3, 1 / 13), X[::3], y[::3], 1)
    assert_exact(KernelRidge(kernel="poly").fit(X[::3], y[::3]), oracle, X[1::6], y)
    assert KernelRidge(kernel="poly").fit(X, y).score(X, y) > 0.999


def test_the_other_rows_fit_beside_a_huge_cell(rng):
    X = rng.normal(size=(100, 3))
    X[7, 1] = 999_999_999
    y = X @ [1, 2, 3]
    predictions = KernelRidge(fit_intercept=True).fit(X, y).predict(X)
    assert_allclose(predictions, linear_ridge(X, y, 1, True), rtol=1e-12, atol=1e-6)


def test_the_other_rows_fit_beside_a_huge_cell_without_features(rng):
    X = rng.normal(size=(40, 3))
    y = np.sin(X[:, 0])
    X[7, 1] = 1e7
    model = KernelRidge(kernel=kernels.Linear() + kernels.Gaussian(1), fit_intercept=True).fit(X, y)
    oracle = exact.Ridge(
        lambda a, b: exact.dot(a, b) + exact.gaussian(1)(a, b), X, y, 1, None, True
    )
    assert_exact(model, oracle, np.delete(X, 7, axis=0), y)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_huge_weights_hide_no_other_row(solver):
    X = np.linspace(0, 10, 100)[:, None]
    y, weights = np.sin(3 * X[:, 0]), np.where(np.isin(np.arange(100), [10, 50, 90]), 1e12, 1)
    model = KernelRidge(1e-7, kernel="rbf", gamma=1, fit_intercept=True, solver=solver)
    A = np.pad(np.exp(-((X - X.T) ** 2)) + np.diag(1e-7 / weights), (0, 1), constant_values=1)
    A[-1, -1] = 0
    solution = np.linalg.solve(A, np.append(y, 0))
    expected = np.exp(-((X - X.T) ** 2)) @ solution[:-1] + solution[-1]
    assert_allclose(model.fit(X, y, weights).predict(X), expected, rtol=0, atol=1e-6 * y.std())


def test_wide_sparse_rows_with_a_price_column(rng):
    X = sparse.hstack(
        [sparse.random_array((20, 300), density=0.02, rng=rng), price_table(20, 1e9)[0]]
    )
    X, y = X.toarray(), rng.normal(size=20)
    model = KernelRidge().fit(sparse.csr_array(X[:15]), y[:15])
    assert_exact(model, exact.Ridge(exact.dot, X[:15], y[:15], 1), X, y)


@pytest.mark.parametrize("features", [5, 150])
@pytest.mark.parametrize("intercept", [False, True])
def test_dependent_columns_without_alpha_get_the_least_weights(rng, features, intercept):
    X, y = rng.normal(size=(3000, features)) + 1, rng.normal(size=3000)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.zeros(3000)])
    model = KernelRidge(0, fit_intercept=intercept).fit(X, y)
    expected = np.linalg.lstsq(X - intercept * X.mean(axis=0), y - intercept * y.mean())[0]
    assert model.solver_ == "qr"
    assert_allclose(model.coef_, expected, atol=1e-12)
    assert_allclose(X.T @ model.dual_coef_, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("kernel", "odd"),
    [("poly", 9.97e36), ("linear", 1e101), (kernels.Linear().normalized(), 1e-200)],
)
def test_an_extreme_query_leaves_the_others_alone(kernel, odd):
    X, y = price_table(100, 1e7)
    model = KernelRidge(kernel=kernel).fit(X, y)
    predictions = model.predict(np.vstack([X[:3], odd * X[3] / X[3, 0]]))
    assert_allclose(predictions[:3], model.predict(X[:3]), rtol=1e-9)
    assert odd > 1 or predictions[3] == pytest.approx(model.predict(X[3:4])[0], rel=1e-9)


def test_a_query_whose_features_overflow_gets_its_normalised_value(rng):
    X = rng.normal(size=(100, 2))
    model = KernelRidge(kernel=kernels.Polynomial().normalized()).fit(X, X[:, 0])
    assert_allclose(model.predict([[1e200, 1e200]]), model.predict([[1e20, 1e20]]))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("offset", "masked", "weight"), [(0, 1e15, 0), (1e12, 0, 0), (0, 1e9, 1e-40)]
)
def test_rows_without_weight_do_not_count_however_many_they_are(
    rng, offset, masked, weight, layout
):
    X, counts = np.round(1024 * rng.normal(size=(1500, 3))) / 1024, np.arange(1500) % 10 == 0
    y, model = X @ [1, 2, 3] + rng.normal(size=1500), KernelRidge(fit_intercept=True)
    model.fit(layout(np.where(counts[:, None], X + offset, masked)), y, np.where(counts, 1, weight))
    expected = linear_ridge(X[counts], y[counts], 1, intercept=True)
    assert_allclose(model.predict(layout(X[counts] + offset)), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_wide_fit_near_the_tolerance_is_measured_and_kept(rng, intercept, monkeypatch):
    monkeypatch.delattr("mercer._models.ridge.fit.NormalEquations")
    measured, by_features = [], dual._DualStage._by_features
    monkeypatch.setattr(
        dual._DualStage, "_by_features", lambda *a: measured.append(1) or by_features(*a)
    )
    rows, kernel, function = rng.normal(size=(50, 8)) + 20, *exact.NONLINEAR[1]
    X, y = rows[:40], rows[:40, 0] + rng.normal(size=40)
    model = KernelRidge(kernel=kernel, fit_intercept=intercept).fit(X, y)
    assert measured
    assert_exact(model, exact.Ridge(function, X, y, 1, None, intercept), rows, y)


def test_dual_coefficients_give_the_predictions_as_well_as_float64_can(rng):
    X = 100 * rng.normal(size=(1200, 4))
    model = KernelRidge(1e-9).fit(X, X[:, 0] + 1e-4 * rng.normal(size=1200))
    rounding = 1e-15 * abs(X) @ np.linalg.norm(X * model.dual_coef_[:, None], axis=0)
    assert (abs(X @ (X.T @ model.dual_coef_) - model.predict(X)) < 10 * rounding).all()


# Without features


def dense_errors(K, cross, y, alpha, expected):
    """Those of scikit-learn and of elimination, both on correctly rounded entries."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = kernel_ridge.KernelRidge(alpha, kernel="precomputed").fit(K, y).predict(cross)
    eliminated = cross @ np.linalg.solve(K + alpha * np.eye(len(K)), y)
    return [np.std(each - expected) for each in (theirs, eliminated)]


def test_smooth_fits_are_as_close_as_dense_solutions():
    ratios = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        rows, alpha = rng.uniform(-1, 1, (40, 1 + seed % 2)), 10.0 ** rng.uniform(-12.5, -9)
        X, y = (
            rows[:30],
            np.sin(3 * rows[:30].sum(axis=1)) + (seed % 3 > 0) * rng.normal(0, 0.1, 30),
        )
        expected = exact.Ridge(exact.gaussian(1), X, y, alpha).predict(rows)
        cross = exact.gram(exact.gaussian(1), rows, X).astype(float)
        error = np.std(KernelRidge(alpha, kernel="rbf", gamma=1).fit(X, y).predict(rows) - expected)
        ratios.append(
            error / max(1e-6 * y.std(), *dense_errors(cross[:30], cross, y, alpha, expected))
        )
    # Two roundings of one matrix differ by chance, so single cases scatter.
    assert np.median(ratios) <= 1
    assert max(ratios) < 4


@pytest.mark.parametrize("alpha", [1e-8, 1e-12, 1e-16, 0])
@pytest.mark.parametrize("n", [60, 2500])
def test_noise_free_interpolation_is_ordinary_use(alpha, n):
    X = np.linspace(0, 1, n)[:, None]
    if n > 60 and alpha < 1e-12:
        X = X[::5]
    model = KernelRidge(alpha, kernel="rbf", gamma=10).fit(X, np.sin(6 * X[:, 0]))
    queries = np.linspace(0.01, 0.99, 77)[:, None]
    assert abs(model.predict(queries) - np.sin(6 * queries[:, 0])).max() < (
        1e-4 if alpha > 1e-9 else 1e-6
    )


@pytest.mark.parametrize("n", range(400, 560, 10))
def test_interpolation_does_not_depend_on_the_luck_of_the_pivots(n, isa):
    X, queries = np.linspace(0, 1, n)[:, None], np.linspace(0.01, 0.99, 77)[:, None]
    model = KernelRidge(1e-16, kernel="rbf", gamma=10).fit(X, np.sin(6 * X[:, 0]))
    assert_allclose(model.predict(queries), np.sin(6 * queries[:, 0]), rtol=0, atol=5e-7)


@pytest.mark.parametrize("price", [2e6, 4e6, 1e7])
def test_what_scikit_learn_can_use_is_not_refused(price):
    X, y = price_table(400, price)
    K, expected = X @ X.T, linear_ridge(X, y, 1)
    with pytest.warns(linalg.LinAlgWarning, match="standardise the features"):
        model = KernelRidge(kernel="precomputed").fit(K, y)
    assert np.std(model.predict(K) - expected) < 1.5 * max(dense_errors(K, K, y, 1, expected))
    assert model.score(K, y) > 0.85


@pytest.mark.parametrize("alpha", [1e-9, 1e-12])
def test_a_lost_alpha_on_a_matrix_of_low_rank_gives_least_squares(alpha):
    X, y = load_diabetes(scaled=False, return_X_y=True)
    with pytest.warns(linalg.LinAlgWarning):
        model = KernelRidge(alpha, kernel="precomputed").fit(X @ X.T, y)
    assert model.score(X @ X.T, y) == pytest.approx(0.490, abs=5e-4)


@pytest.mark.parametrize("alpha", [1, 1e-9])
@pytest.mark.parametrize(
    "kernel", [kernels.Linear() + kernels.Gaussian(), kernels.Custom(np.inner)]
)
def test_noise_is_refused_by_its_cause(alpha, kernel):
    X, y = price_table(200, 1e11)
    with pytest.raises(ValueError, match=r"is lost in the rounding.*standardise the features"):
        KernelRidge(alpha, kernel=kernel).fit(X, y)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=True).fit(standardised, y)
    assert model.score(standardised, y) > 0.85
