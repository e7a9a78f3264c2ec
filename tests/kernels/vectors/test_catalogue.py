"""Each kernel of the catalogue against its formula."""

import catalogue
import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from catalogue import NEAR_THE_ORIGIN, WITHOUT_WIDTH, of_distance, with_width
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_meets_contract, in_mpmath
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from mercer import gram
from mercer import kernels as k
from mercer.testing import check_kernel

ANYWHERE = with_width(1) + WITHOUT_WIDTH


def each(cases):
    return pytest.mark.parametrize(("kernel", "oracle"), cases, ids=[repr(c[0]) for c in cases])


def rows(rng, count=23, features=3):
    """With zeros, an equal pair and a nearly equal one."""
    X = rng.normal(size=(count, features)) * (rng.random((count, features)) < 0.7) / features**0.5
    X[1], X[2], X[3] = X[0], X[0] + 1e-7, 0
    return X


@each(ANYWHERE + NEAR_THE_ORIGIN)
@pytest.mark.parametrize("features", [1, 3, 20])
def test_dense_and_sparse(kernel, oracle, features, dtype, rng):
    X, Y = (rows(rng, count, features).astype(dtype) for count in (23, 9))
    if isinstance(kernel, k.Spline):
        X, Y = abs(X), abs(Y)
    assert_meets_contract(kernel, oracle, X)
    assert_meets_contract(kernel, oracle, sparse.csr_array(X))
    assert_meets_contract(kernel, oracle, X, sparse.csc_matrix(Y))


@each(ANYWHERE + NEAR_THE_ORIGIN)
def test_conformance_over_several_tiles(kernel, oracle, rng):
    X = abs(rows(rng, 110, 2))
    check_kernel(kernel, X)
    assert_meets_contract(kernel, oracle, X[:13], X)
    assert kernel(X[:0], X).shape == (0, 110)
    if kernel.unit_diagonal:
        assert (np.diag(kernel(X, X.copy())) == 1).all()


@each(NEAR_THE_ORIGIN[:1])
def test_products_over_features_on_wide_and_tall_tiles(kernel, oracle, rng):
    few, many = rng.random((3, 2)), rng.random((9001, 2))
    assert_allclose(kernel(few, many), oracle(few, many), rtol=1e-14)
    assert_allclose(kernel(many, few), oracle(few, many).T, rtol=1e-14)


@each(ANYWHERE)
def test_timestamps_and_distant_clusters(kernel, oracle, dtype, rng):
    offset = 1.7e9 if dtype == np.float64 else 3e4
    assert_meets_contract(kernel, oracle, (rows(rng) + offset).astype(dtype))
    clusters = rows(rng) + offset * rng.choice([-1, 1], (23, 1))
    assert_meets_contract(kernel, oracle, clusters.astype(dtype))


@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(1e-140, float), (1e-7, float), (1e140, float), (1e-25, "f4"), (1e-8, "f4"), (1e25, "f4")],
)
def test_data_and_width_scaled_together(scale, dtype, rng):
    X = (rows(rng) * scale).astype(dtype)
    for kernel, oracle in with_width(scale):
        assert_meets_contract(kernel, oracle, X)


@each([case for case in ANYWHERE if not isinstance(case[0], k.Periodic)])
def test_squares_that_leave_float64(kernel, oracle, rng):
    X, oracle = rows(rng, 8), in_mpmath(oracle)
    outliers = np.vstack([X, [[1e300, 0, 0], [1.5e308, 0, 0], [-1.5e308, 0, 0], [0, 1e-300, 0]]])
    for data in X * 1e-200, X * 1e200, outliers:
        largest = abs(oracle(data, data)).max()
        if largest > np.finfo(float).max:
            with pytest.raises(ValueError, match="overflows"):
                kernel(data)
        elif largest > 1e-300 and getattr(kernel, "power", 1) <= 1:  # else entries underflow
            assert_meets_contract(kernel, oracle, data)


@pytest.mark.parametrize("length_scale", [1e-150, 1e150])
def test_heavy_tails_at_extreme_length_scales(length_scale, rng):
    oracle = catalogue.rational_quadratic(length_scale, 1e-3)
    assert_meets_contract(k.RationalQuadratic(length_scale, 1e-3), oracle, 1.7e9 + rows(rng))


def test_periodic_keeps_neighbours_across_the_ends_of_the_period():
    X = np.array([[0.5 - 3e-6], [0.5 + 1e-6], [-0.5], [1e6 + 0.5 + 2e-6], [2e-6], [-1e-6], [7]])
    assert_meets_contract(k.Periodic(1e-5), catalogue.periodic(1e-5, 1), X)


DISTANCES = np.concatenate([[0, 1e-30, 2**-20, 16, 1024], np.geomspace(1e-7, 3000, 60)])[:, None]


@pytest.mark.parametrize("nu", [0.05, 0.7, 1, 2.2, 3.5, 11.9, 12.3, 19.5, 20.5, 150.2])
def test_matern_of_any_order(nu, dtype):
    oracle = of_distance(lambda r: catalogue.matern(nu)(r))
    X = DISTANCES[:: 1 if nu != 1 else 4].astype(dtype)  # mpmath is slow at whole orders
    assert_meets_contract(k.Matern((2 * nu) ** 0.5, nu), oracle, X, X[:1])


def test_matern_of_the_highest_order_nears_the_gaussian():
    X = np.linspace(0, 8, 50)[:, None]
    difference = abs(k.Matern(nu=1000)(X) - k.Gaussian(sigma=1)(X)).max()
    assert 1e-4 < difference < 3e-4  # its leading term is 0.23 / nu


@pytest.mark.parametrize(
    ("order", "degree"), [(-0.5, 1), (0, 1), (1, 1), (2.5, 3), (30, 1), (100, 2)]
)
def test_bessel(order, degree, dtype):
    X = DISTANCES.astype(dtype)
    oracle = of_distance(lambda r: catalogue.bessel(order)(r) ** degree)
    assert_meets_contract(k.Bessel(1, order, degree), oracle, X, X[:1])


def test_kernels_that_coincide(rng):
    X = rows(rng)
    assert_allclose(k.Bessel(0.5, 0.5)(X), k.Wave(2)(X), atol=1e-14)
    assert_allclose(k.Periodic(0.7, 2)(X[:, :1]), theirs.ExpSineSquared(0.7, 2)(X[:, :1]))
    assert_allclose(k.Matern([1, 2, 3], 0.8)(X[4:]), theirs.Matern([1, 2, 3], nu=0.8)(X[4:]))
    assert_array_equal(k.Anova(0)(X), np.full((23, 23), 3))
    assert_array_equal(k.Tanimoto()([[1, 1, 0, 1]], [[1, 0, 1, 1], [0, 0, 0, 0]]), [[0.5, 0]])


@pytest.mark.parametrize("kernel", [k.Bessel(), k.Matern(nu=0.8), k.Matern([1, 2], 2.5)], ids=repr)
def test_bessel_kernels_conform(kernel, dtype, rng):
    check_kernel(kernel, rows(rng, 30, 2).astype(dtype))


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e8, 2.0**60])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_sigmoid_of_large_rows_that_are_nearly_orthogonal(offset, form, rng):
    X = np.column_stack([rng.uniform(1, 2, 12) * offset] * 2 + [rng.normal(size=12)])
    Y = np.column_stack([X[:, 0], -X[:, 0], rng.normal(size=12)])
    for order in [0, 2, 1], [2, 0, 1]:
        actual = k.Sigmoid(1, 0.1)(form(X[:, order]), form(Y[:, order]))
        assert_allclose(actual, np.tanh(np.outer(X[:, 2], Y[:, 2]) + 0.1), rtol=0, atol=1e-12)


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bilinear(rank, form, dtype, rng):
    units = 2.0 ** np.array([-20, 0, 3, 20])
    root = rng.integers(-3, 4, (4, rank)) * units[:, None]
    X = form((rows(rng, features=4) / units).astype(dtype))
    kernel = k.Bilinear(root @ root.T)
    assert_meets_contract(kernel, in_mpmath(lambda X, Y: oracles.dot(X @ root, Y @ root)), X)
    check_kernel(kernel, X)


def test_bilinear_centers_timestamps(rng):
    X, A = 1.7e9 + rows(rng, features=2), [[2, 0.3], [0.3, 1]]
    shifted = X - X[0]
    shifted -= shifted.mean(axis=0)
    assert_allclose(gram(X, kernel=k.Bilinear(A), center=True), shifted @ A @ shifted.T, atol=1e-12)


PETS = [["cat", 1, True], ["dog", 1, False], ["cat", 2, False], ["eel", 3, True]]


@pytest.mark.parametrize(
    "form",
    [list, pd.DataFrame, lambda t: pl.DataFrame(t, orient="row"), lambda t: np.array(t, str)],
)
def test_overlap_of_categories(form):
    counts = np.array([[3, 1, 1, 1], [1, 3, 1, 0], [1, 1, 3, 0], [1, 0, 0, 3]])
    assert_array_equal(k.Overlap()(form(PETS)), counts / 3)
    assert_array_equal(k.Overlap()(form(PETS[2:]), form(PETS[:2])), counts[2:, :2] / 3)
    check_kernel(k.Overlap(), form(PETS))


def test_overlap_tells_large_identifiers_apart():
    identifiers = [[2**60], [2**60 + 1]]
    for X in identifiers, np.array(identifiers), pd.DataFrame(identifiers):
        assert_array_equal(k.Overlap()(X), np.eye(2))
        assert_array_equal(k.Overlap().on([0])(X), np.eye(2))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, np.inf])
def test_missing_categories_are_refused(missing):
    with pytest.raises(ValueError, match="missing"):
        k.Overlap()([["a"], [missing]])


def test_bayesian_counts_classes():
    kernel = k.Bayesian.from_labels([["a", 0], ["a", 1], ["b", 1], ["a", 1]], ["u", "v", "v", "v"])
    a, b, zero, one, prior = np.array([[1 / 3, 2 / 3], [0, 1], [1, 0], [0, 1], [1 / 4, 3 / 4]])
    expected = [
        [a @ a + zero @ one, a @ b + zero @ prior],
        [prior @ a + 1, prior @ b + one @ prior],
    ]
    assert_allclose(kernel([["a", 0], ["new", 1]], [["a", 1], ["b", 7]]), expected)
    assert clone(kernel) == kernel
    with pytest.raises(ValueError, match="1 features, but the Bayesian kernel has 2"):
        kernel([["a"]])


def test_bayesian_in_an_estimator(rng):
    X = rng.choice(list("abcd"), (90, 3))
    y = np.isin(X[:, 1], ["a", "c"])
    kernel = k.Bayesian.from_labels(X[:30], y[:30])
    check_kernel(kernel, X)
    assert cross_val_score(SVC(kernel=kernel), X[30:], y[30:], cv=2).min() == 1


@pytest.mark.parametrize(
    ("kernel", "features"), [(k.Circular(), 2), (k.Spherical(), 3), (k.Wave(), 3), (k.Bessel(), 4)]
)
def test_validity_ends_at_a_number_of_features(kernel, features):
    assert kernel.definiteness(features) == "positive"
    assert kernel.definiteness(features + 1) == kernel.definiteness() == "indefinite"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: k.Periodic(period=0), "period"),
        (lambda: k.RationalQuadratic(alpha=-1), "alpha"),
        (lambda: k.Cauchy(np.nan), "c must"),
        (lambda: k.Wave(-1), "theta"),
        (lambda: k.Bessel(degree=1.5), "degree"),
        (lambda: k.BSpline(21), "p must"),
        (lambda: k.Spline()([[-1.0]]), "Negative"),
        (lambda: k.Bilinear([[1, 2], [2, 1]]), "semidefinite"),
        (lambda: k.Bilinear([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: k.Bilinear([[0, 1], [1, 0]]), "semidefinite"),
        (lambda: k.Bilinear([[1, 0], [0, -1e-30]]), "semidefinite"),
        (lambda: k.Bilinear(np.eye(2))([[1, 2, 3]]), "3 features, but A has 2"),
        (lambda: k.Overlap()(["ab", "cd"]), "column for each feature"),
        (lambda: k.Overlap()([["a"]], [["a", "b"]]), "1 features, but Y has 2"),
        (lambda: k.Matern(length_scale_bounds=(2, 1)), "length_scale_bounds"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("features", [1, 3, 7])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_wavelet_on_enough_pairs_to_expand_its_cosines(features, offset, dtype, rng):
    X = (rows(rng, 330, features) + offset * rng.choice([-1, 1], (330, 1))).astype(dtype)
    lengths = rng.uniform(1, 2, features)
    oracle = catalogue.multiplied(lambda x, y: catalogue.mother((x - y) / lengths / 0.7))
    assert_meets_contract(k.Wavelet(0.7).scaled(lengths), oracle, X)


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, lambda d: [*map(list, zip(*d.values(), strict=True))]]
)
def test_identifiers_beside_floats_stay_apart(form):
    table = form({"id": [2**60, 2**60 + 1], "weight": [1.5, 1.5]})
    assert k.Overlap()(table)[0, 1] == k.Overlap().on([0, 1])(table)[0, 1] == 0.5


def test_masked_categories_are_refused():
    with pytest.raises(ValueError, match="masked"):
        k.Overlap()(np.ma.masked_equal([["a"], ["b"]], "b"))


def test_dates_are_categories_in_one_unit():
    days = np.array([["2020-01-01"], ["2020-01-02"]], "M8[D]")
    assert k.Overlap()(days, days.copy()).tolist() == [[1, 0], [0, 1]]
    assert (
        k.Overlap()(pd.DataFrame(days), pl.DataFrame({"t": days[:, 0].astype("M8[us]")}))[0, 0] == 1
    )
    with pytest.raises(ValueError, match="units of time"):
        k.Overlap()(days, days.astype("M8[ns]"))


def test_a_gradient_that_turns_quickly_passes_the_check(rng):
    check_kernel(k.Periodic(), 1e3 * rng.normal(size=(30, 3)))
