"""The contract on random shapes, offsets, scales, duplicates, precisions and layouts."""

import gc

import catalogue
import numpy as np
import oracles
import psutil
import pytest
from forms import FORMS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import mercer
from mercer import geometry, kernels

SIZES = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 47, 95, 96, 97, 130, 255, 257])
CATALOGUE = [
    (kernel, oracle)
    for kernel, oracle in catalogue.with_width(1) + catalogue.WITHOUT_WIDTH
    if getattr(kernel, "p", 0) < 20
]


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    features = draw(st.sampled_from([1, 2, 9, 31, 33, 129]))
    scale = 10.0 ** draw(st.integers(-12, 12))
    offset = scale * draw(st.sampled_from([0, 1, 1e3, 1e9]))
    pool = offset + scale * rng.random((draw(SIZES), features))
    pool *= rng.random(pool.shape) < draw(st.sampled_from([0, 0.1, 0.9, 1, 1]))
    X, Y = (pool[rng.integers(len(pool), size=draw(SIZES))].astype(dtype) for _ in range(2))
    name = draw(st.sampled_from(list(oracles.basic_kernels(1))))
    power = 1 if name in ("exponential", "laplacian", "chi2") else 2
    size = scale + offset * (name == "polynomial")
    kernel, oracle = oracles.basic_kernels(size**-power / features)[name]
    return kernel, oracle, X, draw(st.sampled_from([None, Y]))


@settings(max_examples=120)
@given(problems(), st.sampled_from(sorted(FORMS)))
def test_entries_and_products(problem, form):
    kernel, oracle, X, Y = problem
    exact = oracle(X, X if Y is None else Y)
    if abs(exact).max() > np.finfo(X.dtype).max:
        with pytest.raises(ValueError, match="overflows"):
            kernel(X, Y)
        return
    oracles.assert_meets_contract(kernel, oracle, X, Y)
    bound = 2 * oracles.TOLERANCE[X.dtype] * max(abs(exact).max(), *(kernel.diag(X)))
    operator = mercer.GramOperator(FORMS[form](X), None if Y is None else FORMS[form](Y), kernel)
    assert abs(operator.toarray() - exact).max() <= bound
    weights = np.full(exact.shape[1], 1 / exact.shape[1], X.dtype)
    assert abs(operator @ weights - exact @ weights).max() <= bound


@st.composite
def catalogue_problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    features = draw(st.sampled_from([1, 4, 17, 33]))
    offset = draw(st.sampled_from([0, 0, 30, 1e6]))
    pool = rng.normal(size=(draw(SIZES), features)) / features**0.5
    pool = (pool + offset * rng.integers(-1, 2, (len(pool), 1))) * (rng.random(pool.shape) < 0.8)
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    X, Y = (pool[rng.integers(len(pool), size=n)].astype(dtype) for n in (13, draw(SIZES)))
    return *draw(st.sampled_from(CATALOGUE)), X, Y


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(problem=catalogue_problems(), form=st.sampled_from(["fortran", "strided", "messy csr"]))
@pytest.mark.usefixtures("isa", "path")
def test_the_catalogue_on_each_instruction_set_and_path(problem, form):
    kernel, oracle, X, Y = problem
    exact = oracle(X, Y)
    scale = max(abs(exact).max(), *kernel.diag(X), *kernel.diag(Y))
    bound = oracles.TOLERANCE[X.dtype] * scale
    operator = mercer.GramOperator(FORMS[form](X), FORMS[form](Y), kernel)
    assert abs(operator.toarray() - exact).max() <= bound
    means = np.full((len(X), 3), 1 / len(X), X.dtype)
    assert abs(operator.T @ means - exact.T @ means).max() <= 2 * bound


@settings(max_examples=60)
@given(SIZES, st.integers(0, 300), st.sampled_from("CF"), st.booleans(), st.booleans())
def test_out_may_overlap_the_input_anywhere(n, start, order, center, normalize):
    memory = np.random.default_rng(n).random(n * n + 3 * n + 300)
    X, out = memory[start : start + 3 * n].reshape(n, 3), memory[: n * n].reshape(n, n, order=order)
    options = {"kernel": "poly", "center": center, "normalize": normalize}
    expected = mercer.gram(X.copy(), **options)
    np.testing.assert_allclose(mercer.gram(X, out=out, **options), expected, rtol=0, atol=1e-13)


EXTREMES = [0, 0, 1, -1, 0.3, 5e-324, 1e-300, -1e-160, 1e-40, 1e9, 1e38, 1e154, -1e200, 1.7e308]
WILD_ROWS = arrays(
    float, st.tuples(st.integers(0, 9), st.integers(0, 3)), elements=st.sampled_from(EXTREMES)
)
EVERY_KERNEL = [
    *(kernel for kernel, _ in oracles.basic_kernels(0.5).values()),
    *(kernel for kernel, _ in CATALOGUE + catalogue.NEAR_THE_ORIGIN),
    kernels.Bessel(),
    kernels.Matern(nu=0.8),
]


def finite_or_refused(work):
    try:
        result = work()
    except ValueError as error:
        return bool(str(error))
    return np.isfinite(result).all()


MATRICES = {
    "gram": lambda k, X: k(X),
    "normalized": lambda k, X: k.normalized()(X, X[:2]),
    "diagonal": lambda k, X: k.diag(X),
    "centered": lambda k, X: mercer.gram(X, kernel=k, center=True),
    "product": lambda k, X: mercer.GramOperator(X, kernel=k) @ np.ones(X.shape[0]),
    "distances": lambda k, X: geometry.distances(X, kernel=k),
}


@settings(max_examples=500)
@given(WILD_ROWS, st.sampled_from(EVERY_KERNEL), st.sampled_from([np.array, sparse.csr_array]))
def test_no_rows_give_nan_silently(X, kernel, layout):
    X = layout(X)
    for work in MATRICES.values():
        assert finite_or_refused(lambda work=work: work(kernel, X))


@pytest.mark.parametrize("kernel", EVERY_KERNEL, ids=repr)
def test_tame_rows_get_an_answer(kernel, rng):
    X = rng.uniform(0.1, 0.9, (9, 2))
    # These two need a feature space.
    allowed = {
        "positive": [],
        "conditional": ["normalized"],
        "indefinite": ["normalized", "distances"],
    }
    for name in MATRICES.keys() - allowed[kernel.definiteness(2)]:
        assert np.isfinite(MATRICES[name](kernel, X)).all()


FITS = {
    "ridge": lambda k, X, y: mercer.KernelRidge(kernel=k).fit(X, y).predict(X, return_std=True),
    "cg": lambda k, X, y: mercer.KernelRidge(kernel=k, solver="cg").fit(X, y).predict(X),
    "nystroem": lambda k, X, y: (
        mercer.KernelRidge(kernel=k, solver="nystroem").fit(X, y).predict(X)
    ),
    "cv": lambda k, X, y: mercer.KernelRidgeCV(kernel=k).fit(X, y).mse_path_,
    "classifier": lambda k, X, y: mercer.KernelRidgeClassifier(kernel=k).fit(X, y).dual_coef_,
    "pca": lambda k, X, y: mercer.KernelPCA(2, kernel=k).fit(X).transform(X),
    "features": lambda k, X, y: mercer.Nystroem(k, n_components=2).fit_transform(X),
    "perceptron": lambda k, X, y: mercer.KernelPerceptron(k).fit(X, y).decision_function(X),
    "k-means": lambda k, X, y: mercer.KernelKMeans(2, kernel=k, n_init=1).fit_transform(X),
    "discriminant": lambda k, X, y: mercer.KernelDiscriminantAnalysis(k).fit(X, y).predict_proba(X),
    "mmd": lambda k, X, y: geometry.mmd_test(X, X[::2], kernel=k, n_permutations=3)[:2],
    "hsic": lambda k, X, y: geometry.hsic(X, X[::-1], kernel=k),
    "alignment": lambda k, X, y: geometry.alignment(X, X[::-1], kernel=k),
    "variance": lambda k, X, y: geometry.total_variance(X, kernel=k),
    "dual vector": lambda k, X, y: geometry.DualVector(X, y, kernel=k).distances(X),
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FITS)
@settings(max_examples=100)
@given(X=WILD_ROWS, kernel=st.sampled_from(["linear", "rbf", "poly", "sigmoid", kernels.Power()]))
def test_no_fit_gives_nan_silently(name, X, kernel):
    assert finite_or_refused(lambda: FITS[name](kernel, X, np.arange(len(X)) % 2))


@pytest.mark.filterwarnings("error", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", FITS)
@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(4, 30), st.integers(1, 4)),
    seed=st.integers(0, 99),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
)
def test_every_fit_answers_on_tame_rows(name, shape, seed, kernel):
    X = np.random.default_rng(seed).normal(size=shape)
    assert np.isfinite(FITS[name](kernel, X, np.arange(len(X)) % 2)).all()


@pytest.mark.process_memory
def test_ten_thousand_calls_leak_nothing(rng):
    X = rng.random((40, 3))
    composite = kernels.Gaussian() + kernels.Linear().normalized()
    failing = [kernels.Polynomial(1.5, coef0=-9), kernels.Custom(lambda A, B: 1 / 0)]

    def resident_after(rounds):
        for _ in range(rounds):
            composite(X)
            mercer.GramOperator(X, kernel="rbf") @ X
            mercer.center(kernels.Spectrum(2)(["abc", "abd"]))
            for kernel in failing:
                try:
                    kernel(X)
                except (ValueError, ZeroDivisionError):
                    continue
                pytest.fail(f"{kernel} should have failed")
        gc.collect()
        return psutil.Process().memory_info().rss, len(gc.get_objects())

    (memory, objects), (later_memory, later_objects) = resident_after(200), resident_after(2000)
    assert later_objects - objects < 500
    assert later_memory - memory < 2e6
