"""Kernels made from kernels."""

import pickle
from typing import NamedTuple

import catalogue
import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_meets_contract, extended, in_mpmath
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR

from mercer import GramOperator, gram
from mercer import kernels as k
from mercer._formula import pair
from mercer.testing import check_kernel


def weight(X):
    return X.sum(axis=1) - 0.5


def reversed_and_doubled(X):
    return 2 * X[:, ::-1]


def diagonal(oracle, X):
    return np.array([oracle(x[None], x[None])[0, 0] for x in X])


def normalized(oracle):
    def values(X, Y):
        X, Y = extended(X), extended(Y)
        roots = np.outer(np.sqrt(diagonal(oracle, X)), np.sqrt(diagonal(oracle, Y)))
        return oracle(X, Y) / np.where(roots > 0, roots, np.inf)

    return values


class Case(NamedTuple):
    kernel: k.Kernel
    oracle: object


def mapped(oracle, function):
    return lambda X, Y: oracle(function(extended(X)), function(extended(Y)))


LENGTHS = [0.5, 2.0, 3.0]
UNARY = [
    lambda a, f: Case(2.5 * a, lambda X, Y: 2.5 * f(X, Y)),
    lambda a, f: Case(a + 0.25, lambda X, Y: f(X, Y) + 0.25),
    lambda a, f: Case(0 * a, lambda X, Y: 0 * f(X, Y)),
    lambda a, f: Case(a**2, lambda X, Y: f(X, Y) ** 2),
    lambda a, f: Case(a**0, lambda X, Y: f(X, Y) ** 0),
    lambda a, f: Case(a.normalized(), normalized(f)),
    lambda a, f: Case(a.normalized().exp(), lambda X, Y: np.exp(normalized(f)(X, Y))),
    lambda a, f: Case(a.on([2, 0, 0]), mapped(f, lambda X: X[:, [2, 0, 0]])),
    lambda a, f: Case(a.scaled(LENGTHS), mapped(f, lambda X: X / LENGTHS)),
    lambda a, f: Case(a.compose(reversed_and_doubled), mapped(f, reversed_and_doubled)),
    lambda a, f: Case(
        a.weighted(weight),
        lambda X, Y: f(X, Y) * np.outer(weight(extended(X)), weight(extended(Y))),
    ),
]
BINARY = [
    lambda a, b: Case(a.kernel + b.kernel, lambda X, Y: a.oracle(X, Y) + b.oracle(X, Y)),
    lambda a, b: Case(a.kernel * b.kernel, lambda X, Y: a.oracle(X, Y) * b.oracle(X, Y)),
]
LEAVES = [
    Case(kernel, oracle)
    for kernel, oracle in [
        *oracles.basic_kernels(0.5).values(),
        *catalogue.with_width(1),
        *catalogue.WITHOUT_WIDTH,
        *catalogue.NEAR_THE_ORIGIN,
        (k.Constant(1.5), lambda X, Y: np.full((len(X), len(Y)), 1.5)),
    ]
    if kernel.definiteness(3) == "positive" and kernel != k.BSpline(20)
]
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(lambda op, a: op(*a), st.sampled_from(UNARY), inner)
        | st.builds(lambda op, a, b: op(a, b), st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(EXPRESSIONS, st.sampled_from([np.float64, np.float32]), st.integers(0, 1000))
def test_random_expressions(case, dtype, seed):
    # Sixteenths, so that the test's own maps are exact in either precision.
    X = (np.random.default_rng(seed).integers(0, 16, (9, 3)) / 16).astype(dtype)
    X[0], X[1] = 0, X[2]
    assert case.kernel.definiteness(3) == "positive" or "compose" in repr(case.kernel)
    assert_meets_contract(*case, X)
    assert_meets_contract(*case, X[:4], X[2:])
    check_kernel(case.kernel, X)
    assert eval(repr(case.kernel), vars(k) | globals()) == case.kernel


@pytest.mark.parametrize(
    "text",
    [
        "Gaussian(gamma=0.5) + 0.1 * Polynomial(degree=2).normalized()",
        "(Linear() + 1) * (Cauchy() * Wave(theta=2)) ** 2",
        "Linear() + (Cosine() + Tanimoto())",
        "(2 * Matern(nu=2.5)).exp().on(['a', 'b']).scaled([1, 2])",
        "Constant(c=2) * 3",
        "Constant(c=2, c_bounds='fixed') * Linear().weighted(weight)",
    ],
)
def test_repr_reads_as_the_expression(text):
    kernel = eval(text, vars(k) | globals())
    assert repr(kernel) == text
    assert clone(kernel) == pickle.loads(pickle.dumps(kernel)) == kernel != kernel + 1


def test_nested_parameters_in_a_grid_search(rng):
    X = rng.uniform(-2, 2, (60, 1))
    kernel = 2 * k.Gaussian(1e-4) + k.Linear().normalized()
    grid = {"kernel__k1__k2__gamma": [1e-4, 2, 1e6], "kernel__k2__kernel__coef0": [0, 1]}
    search = GridSearchCV(SVR(kernel=kernel), grid, cv=2).fit(X, np.sin(3 * X[:, 0]))
    assert search.best_estimator_.kernel.k1.k2.gamma == 2
    assert kernel.k1.k2.gamma == 1e-4


def test_set_params_checks_values_and_reaches_a_new_part():
    kernel = k.Linear() + k.Wave()
    kernel.set_params(k1__c=3, k1=k.Cauchy(), k2__theta=2)
    assert kernel == k.Cauchy(3) + k.Wave(2)
    with pytest.raises(ValueError, match="c must"):
        kernel.set_params(k1__c=-1)


def test_equal_metrics_are_computed_once(monkeypatch, rng):
    terms, metric = [], pair.metric
    monkeypatch.setattr(pair, "metric", lambda *args: terms.append(args[0].name) or metric(*args))
    radial = k.Gaussian(1) + 2 * k.Gaussian(3) * k.Matern(2) + k.Cauchy() ** 2
    (radial + k.Linear() * k.Polynomial())(rng.normal(size=(5, 3)))
    assert sorted(terms) == ["DOT", "SQUARED"]


@pytest.mark.parametrize(
    "make",
    [
        lambda a: -1 * a,
        lambda a: a + -1,
        lambda a: a * np.float64("nan"),
        lambda a: a**0.5,
        lambda a: a**-1,
        lambda a: a.scaled([1, 0]),
        lambda a: a.on([]),
        lambda a: a.compose(3),
    ],
)
def test_what_would_break_validity_raises(make):
    with pytest.raises(ValueError, match="must be"):
        make(k.Gaussian())


def test_definiteness_follows_the_algebra():
    power, gaussian = k.Power(), k.Gaussian()
    assert (2 * power + gaussian).definiteness() == "conditional"
    assert (power * gaussian).definiteness() == (power**2).definiteness() == "indefinite"
    assert power.exp().definiteness() == k.Circular().on([0, 5]).definiteness(9) == "positive"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "oracle"),
    [
        *[oracles.basic_kernels(0.5)[name] for name in ("gaussian", "laplacian", "matern")],
        catalogue.with_width(1)[0],
        *catalogue.with_width(1)[-2:],
    ],
)
def test_length_scales_keep_timestamps_accurate(kernel, oracle, form, rng):
    X = rng.normal([1.7e9, 0, -3e12], size=(20, 3))
    lengths = [0.7, 3, 11]
    exact = mapped(oracle, lambda Z: (Z - X[0]) / lengths)(X, X)
    assert_allclose(kernel.scaled(lengths)(form(X)), exact, rtol=0, atol=1e-12 * exact.max())


@pytest.mark.parametrize("offset", [0, 30, 1.7e9])
def test_the_gaussian_is_a_normalised_exponential(offset, dtype, rng):
    X = (offset + rng.normal(size=(20, 3))).astype(dtype)
    oracle = oracles.basic_kernels(0.5)["gaussian"][1]
    assert_meets_contract(k.Linear().exp().normalized(), oracle, X)
    assert_meets_contract(k.Linear(2).exp().normalized(), oracle, X[:5], X)
    if offset:
        with pytest.raises(ValueError, match="overflows"):
            k.Linear().exp()(X)


def cubic_b_spline_of_near_rows(X, Y):
    """Over its peak, for differences below 1. A product would add up its factors' rounding."""
    t = abs(X.astype(float)[:, None] - Y.astype(float))
    return np.exp(np.log1p(0.75 * t**3 - 1.5 * t**2).sum(axis=2))


@pytest.mark.parametrize(
    ("kernel", "oracle", "scale", "features"),
    [
        (k.Polynomial(200, 1), lambda X, Y: (oracles.dot(X, Y) + 1) ** 200, 100, 3),
        (k.Linear() ** 3 * k.Linear(), lambda X, Y: oracles.dot(X, Y) ** 4, 1e200, 3),
        (k.Linear() + 2 * k.Linear(), oracles.dot, 1e-200, 3),
        (k.Linear() + 1, lambda X, Y: oracles.dot(X, Y) + 1, 1e200, 3),
        (
            k.Linear().exp().on([0]) + k.Polynomial(150, 1).weighted(weight),
            lambda X, Y: (
                np.exp(oracles.dot(X[:, :1], Y[:, :1]))
                + (oracles.dot(X, Y) + 1) ** 150 * np.outer(weight(X), weight(Y))
            ),
            45,
            3,
        ),
        (k.HistogramIntersection(2), catalogue.intersection(2), 1e200, 3),
        (*catalogue.NEAR_THE_ORIGIN[0], 100, 100),
        (*catalogue.NEAR_THE_ORIGIN[1], 100, 3),
        (k.BSpline(), cubic_b_spline_of_near_rows, 0.01, 2000),
        (
            k.Anova(1, 200),
            lambda X, Y: oracles.summed(lambda x, y: np.exp(-((x - y) ** 2)), X, Y) ** 200,
            0.1,
            50,
        ),
    ],
    ids=lambda value: repr(value) if isinstance(value, k.Kernel) else "",
)
def test_normalised_values_where_raw_ones_leave_float64(kernel, oracle, scale, features, rng):
    X = scale * rng.random((8, features))
    X[0] = 0
    oracle = normalized(in_mpmath(oracle))
    assert_meets_contract(kernel.normalized(), oracle, X)
    assert_meets_contract(kernel.normalized(), oracle, X[:3], X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_of_mixed_types(frame, rng):
    age, time, pet = rng.integers(0, 9, 12), 1.7e9 + rng.random(12), rng.choice(["a", "b"], 12)
    table = frame({"pet": pet, "age": age, "time": time})
    numbers = np.column_stack([time, age])
    expected = k.Gaussian(1)(numbers) * (pet == pet[:, None]) + np.outer(age, age)
    by_name = k.Gaussian(1).on(["time", "age"]) * k.Overlap().on("pet") + k.Linear().on("age")
    by_place = k.Gaussian(1).on(slice(1, 3)) * k.Overlap().on(0) + k.Linear().on(
        [False, True, False]
    )
    for kernel in by_name, by_place:
        assert_allclose(kernel(table), expected, rtol=1e-13)
        check_kernel(kernel, table)
    assert_allclose(by_place([[*row] for row in zip(pet, age, time, strict=True)]), expected)
    scaled = k.Gaussian(1).on(["time", "age"]).scaled([1, 2, 3])
    assert_allclose(scaled(table), k.Gaussian(1).scaled([3, 2])(numbers))
    with pytest.raises(ValueError, match="height"):
        k.Linear().on("height")(table)


def test_sparse_columns_and_maps(rng):
    X = sparse.random_array((30, 3), density=0.5, rng=rng, format="coo")
    kernel = (k.Gaussian().on([0, 2]) + k.Linear().weighted(weight)).scaled(LENGTHS).normalized()
    assert_allclose(kernel(X), kernel(X.toarray()), atol=1e-13)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (k.Gaussian().scaled([1, 2]), "2 length scales for 3 features"),
        (k.Linear().on([5]), "lacks the columns"),
        (k.Linear().compose(lambda X: X[:1]), "turned 4 samples of X into 1"),
        (k.Linear().weighted(lambda X: X), "must give 4 weights"),
        (k.Linear(-9).normalized(), "cannot be normalised"),
        (k.Custom(lambda X, Y: X), "block of shape"),
        (k.Custom(lambda X, Y: X @ Y.T * np.nan), "NaN"),
    ],
)
def test_faulty_parts_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(np.ones((4, 3)))


def test_custom_functions_get_blocks(rng):
    X, sizes = rng.normal(size=(700, 2)), []

    def product(A, B):
        sizes.append(len(A) * len(B))
        return A @ B.T

    expected = X @ X.T + k.Gaussian()(X)
    kernel = k.Custom(product) + k.Gaussian()
    assert_allclose(kernel(X), expected, atol=1e-13)
    assert 100**2 < min(sizes) <= max(sizes) <= 512**2
    assert sum(sizes) < 0.7 * 700**2
    assert_allclose(GramOperator(X, kernel=kernel) @ X, expected @ X, atol=1e-9)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_exceptions_of_a_custom_function_reach_the_caller(error):
    def fail(A, B):
        if len(B) < 512:
            raise error("mine")
        return A @ B.T

    kernel, X = k.Gaussian() * k.Custom(fail), np.ones((600, 1))
    for call in kernel, kernel.diag, lambda X: GramOperator(X, kernel=kernel) @ X:
        with pytest.raises(error, match="mine"):
            call(X)


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


def lengths(words):
    return [[len(word)] for word in words]


def test_algebra_on_samples_that_are_not_vectors():
    words = ["cat", "", "tact", "dog"]
    letters = k.Custom(shared_letters, "positive", vectors=False)
    kernel = (2 * letters.normalized() + 1) * k.Gaussian(1).compose(lengths)
    cosines = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]])
    assert_allclose(gram(words, kernel=kernel), (2 * cosines + 1) * k.Gaussian(1)(lengths(words)))
    check_kernel(kernel, words)


def test_numpy_scalars_and_sum():
    X = np.eye(2)
    assert_array_equal((np.float32(2) * k.Linear())(X), sum([k.Linear(), k.Linear()])(X))


def test_a_sum_near_the_depth_limit_normalises():
    gammas = np.arange(1, 140)
    kernel = sum(map(k.Gaussian, gammas)).normalized()
    assert_allclose(kernel([[0], [0.1]])[0, 1], np.exp(-0.01 * gammas).mean())


def test_a_map_sees_tokens_the_same_way_in_any_batch():
    kernel = k.Spectrum(2).compose(lambda samples: [tokens + tokens for tokens in samples])
    assert kernel([[1, 2, 3]])[0, 0] == kernel([[1, 2, 3], [1, 2]])[0, 0] == 9
    one_hot = k.Linear().compose(lambda X: np.eye(3)[X[:, 0]])
    assert one_hot([[0], [2]]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("kernel", [k.Linear(-100) ** 2, k.Linear(-100) * k.Linear(-100)])
def test_a_positive_diagonal_normalises_though_its_factors_are_negative(kernel, rng):
    X = rng.normal(size=(5, 2))
    K = (X @ X.T - 100) ** 2
    expected = K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))
    np.testing.assert_allclose(kernel.normalized()(X), expected)


def test_a_slice_of_names_under_length_scales(rng):
    X = rng.normal(size=(5, 3))
    kernel = k.Linear().on(slice("a", "b")).scaled([1, 2, 3])
    Z = X[:, :2] / [1, 2]
    np.testing.assert_allclose(kernel(pd.DataFrame(X, columns=list("abc"))), Z @ Z.T)
