"""What fits and predictions keep, and what they share."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.metrics.pairwise import rbf_kernel

import mercer
from mercer import KernelRidge, geometry, kernels
from mercer._linalg.dense import solvers
from mercer._linalg.iterative import solver as iterative


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def kept_bytes(work, rounds=20):
    """What so many calls leave behind, once a first one has filled the caches."""
    work(0)
    tracemalloc.start()
    try:
        for k in range(rounds):
            work(k + 1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def dna(rng, count, length=60):
    return ["".join(rng.choice(list("acgt"), length)) for _ in range(count)]


@pytest.mark.parametrize("intercept", [False, True])
def test_variances_without_a_factor_are_those_with_one(rng, intercept):
    X, queries = rng.normal(size=(2500, 2)), rng.normal(size=(40, 2))
    model = KernelRidge(1e-6, kernel="rbf", gamma=0.5, fit_intercept=intercept)
    expected = model.fit(X, np.sin(X[:, 0])).predict(queries, return_std=True)[1]
    with mercer.config_context(max_memory=2e7):
        model.fit(X, np.sin(X[:, 0]))
        assert peak_bytes(lambda: model.predict(queries, return_std=True)) < 2e7
        assert_allclose(model.predict(queries, return_std=True)[1], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "kernel", [kernels.Spectrum(2), kernels.Spectrum(6), kernels.GapWeighted()], ids=repr
)
@pytest.mark.parametrize("intercept", [False, True])
def test_queries_leave_nothing_behind(rng, kernel, intercept):
    model = KernelRidge(kernel=kernel.normalized(), fit_intercept=intercept)
    model.fit(dna(rng, 300), rng.normal(size=300))
    assert kept_bytes(lambda _: model.predict(dna(rng, 2), return_std=True)) < 3e4


def test_dual_vectors_keep_nothing_of_each_other(rng):
    w = geometry.center_of_mass(dna(rng, 300), kernel=kernels.Spectrum(5))
    assert kept_bytes(lambda _: w @ geometry.center_of_mass(dna(rng, 2), kernel=w.kernel)) < 3e4


def test_a_kernel_s_earlier_parameters_leave_nothing_behind(rng):
    X = rng.normal(size=(2000, 20))
    model = KernelRidge(kernel=kernels.Linear().scaled(1.0).exp().normalized()).fit(X, X[:, 0])

    def predict(k):
        model.kernel_.set_params(kernel__kernel__length_scale=2.0 + k)
        model.predict(X[:2])

    assert kept_bytes(predict) < X.nbytes


@pytest.fixture
def factors(monkeypatch):
    made, factor = [], solvers.Factor
    monkeypatch.setattr(solvers, "Factor", lambda *a, **k: made.append(1) or factor(*a, **k))
    return made


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_alpha_s_factor_is_made_once(rng, factors, kernel):
    X, alphas = rng.normal(size=(200, 3)), [0.1, 3, 0.1, 1]
    model = KernelRidge(alphas, kernel=kernel).fit(X, rng.normal(size=(200, 4)))
    factors.clear()
    results = [model.predict(X[:5], return_std=True)[1] for _ in range(3)]
    assert len(factors) == 3
    K = mercer.gram(X, kernel=kernel)
    for alpha, std in zip(alphas, results[-1].T, strict=True):
        covariance = K - K @ linalg.solve(K + alpha * np.eye(200), K)
        assert_allclose(std**2, covariance.diagonal()[:5], rtol=1e-8)


def test_kept_factors_count_in_max_memory(rng):
    X, alphas = rng.normal(size=(1000, 3)), np.geomspace(0.1, 10, 12)
    model = KernelRidge(alphas, kernel="rbf").fit(X, rng.normal(size=(1000, 12)))
    with mercer.config_context(max_memory=2e7):  # the twelve would take 53 MB
        assert peak_bytes(lambda: model.predict(X[:100], return_std=True)) < 2e7


@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": True, "alpha": np.resize([0.3, 1, 30], 300)}, {"kernel": "poly"}],
)
def test_many_targets_stay_within_max_memory(rng, options):
    X = rng.normal(size=(4000, 3))
    Y, model = np.sin(X @ rng.normal(size=(3, 300))), KernelRidge(**{"kernel": "rbf"} | options)
    with mercer.config_context(max_memory=5e7):
        assert peak_bytes(lambda: model.fit(X, Y)) < 5e7
    assert_allclose(model.predict(X) + model.alpha * model.dual_coef_, Y, atol=1e-6)


@pytest.mark.parametrize("width", [2**18, 2**31 - 2])
def test_very_wide_sparse_rows_stay_within_max_memory(rng, width):
    columns = np.sort(rng.integers(0, width // 8, (3000, 8)) + width // 8 * np.arange(8))
    X = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), 8 * np.arange(3001)), (3000, width)
    )
    model = mercer.KernelRidgeClassifier()
    with mercer.config_context(max_memory=5e7):
        assert peak_bytes(lambda: mercer.GramOperator(X) @ np.ones((3000, 60))) < 5e7
        assert peak_bytes(lambda: model.fit(X, np.arange(3000) % 40).predict(X)) < 5e7
    assert model.score(X, np.arange(3000) % 40) == 1


def test_iteration_takes_thousands_of_targets_a_few_at_a_time(rng, monkeypatch):
    """Each step is one stretch of NumPy's calls, which Ctrl-C cannot enter."""
    widths, cg = [], iterative.ConjugateGradients
    monkeypatch.setattr(
        iterative, "ConjugateGradients", lambda *a: widths.append(a[2].shape[1]) or cg(*a)
    )
    X, Y = rng.normal(size=(300, 3)), rng.normal(size=(300, 3000))
    model = KernelRidge(kernel="rbf", solver="cg").fit(X, Y)
    assert max(widths) <= 256
    assert_allclose(model.dual_coef_, linalg.solve(rbf_kernel(X) + np.eye(300), Y), atol=1e-5)


@pytest.mark.parametrize("max_memory", [None, 3e6])
@pytest.mark.parametrize("kernel", ["rbf", "linear", kernels.Spectrum(4).normalized()], ids=str)
def test_threads_may_predict_at_once(rng, kernel, max_memory):
    X = rng.normal(size=(1100, 40)) if isinstance(kernel, str) else dna(rng, 1100)
    y = rng.normal(size=(1100, 2))

    def fitted():
        return KernelRidge([1, 5], kernel=kernel, fit_intercept=True).fit(X, y)

    def predict(model, k):
        with mercer.config_context(max_memory=max_memory):
            return model.predict(X[3 * k : 3 * k + 3], return_std=True)

    alone, shared = fitted(), fitted()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(predict, [shared] * 8, range(8)))
    assert_array_equal(together, [predict(alone, k) for k in range(8)])
