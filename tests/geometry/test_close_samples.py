"""Distances in feature space against 80-digit arithmetic, from far apart to almost equal."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mercer import geometry
from mercer import kernels as k

mp = mpmath.mp.clone()
mp.dps = 80


def dot(x, y):
    return mp.fdot(x, y)


def radial(function):
    return lambda x, y: function(mp.norm(x - y))


def product(function):
    return lambda x, y: mp.fprod(map(function, x - y))


def matern(nu):
    def value(r):
        z = mp.sqrt(2 * mp.mpf(nu)) * r
        return 2 * (z / 2) ** nu * mp.besselk(nu, z) / mp.gamma(nu) if z else 1

    return radial(value)


def b_spline(p):
    n = 2 * p + 2
    return product(
        lambda t: (
            sum((-1) ** j * math.comb(n, j) * max(t + n // 2 - j, 0) ** (n - 1) for j in range(n))
            / mp.factorial(n - 1)
        )
    )


def normalized(f):
    return lambda x, y: f(x, y) / mp.sqrt(f(x, x) * f(y, y))


def circular(r):
    u = min(r / 2, mp.one)
    return 2 / mp.pi * (mp.acos(u) - u * mp.sqrt(1 - u * u))


gaussian = radial(lambda r: mp.exp(-r * r / 2))
GAUSSIAN = k.Gaussian(0.5)
CASES = [
    (GAUSSIAN, gaussian),
    (k.Gaussian(sigma=[1, 1]), gaussian),
    (k.Exponential(2), radial(lambda r: mp.exp(-2 * r))),
    (k.Laplacian(2), product(lambda t: mp.exp(-2 * abs(t)))),
    (k.Chi2(2), lambda x, y: mp.exp(-2 * sum((x - y) ** 2 / (x + y)))),
    *[(k.Matern(nu=nu), matern(nu)) for nu in (0.05, 0.5, 0.8, 1.001, 1.5, 2.5, 40.3, 999.5)],
    (k.RationalQuadratic(1, 2), radial(lambda r: (1 + r * r / 4) ** -2)),
    (k.Cauchy(2), radial(lambda r: 1 / (1 + r * r / 2))),
    (k.StudentT(1.5), radial(lambda r: 1 / (1 + r**1.5))),
    (k.InverseMultiquadric(2), radial(lambda r: 1 / mp.sqrt(r * r + 4))),
    (k.Circular(2), radial(circular)),
    (k.Spherical(2), radial(lambda r: 1 - 3 * min(r, 2) / 4 + mp.mpf(min(r, 2)) ** 3 / 16)),
    (k.Periodic(2, 8), product(lambda t: mp.exp(-(mp.sinpi(t / 8) ** 2) / 2))),
    (k.Wave(2), radial(lambda r: mp.sinc(r / 2))),
    (k.Bessel(1, 1, 3), radial(lambda r: (2 * mp.besselj(1, r) / r) ** 3 if r else 1)),
    (k.Anova(1, 3), lambda x, y: sum(mp.exp(-t * t) for t in x - y) ** 3),
    *[(k.BSpline(p), b_spline(p)) for p in (0, 1, 4)],
    (k.Wavelet(2), product(lambda t: mp.cos(0.875 * t) * mp.exp(-t * t / 8))),
    (k.Log(2), radial(lambda r: -mp.log1p(r * r))),
    (k.HistogramIntersection(), lambda x, y: sum(map(min, x, y))),
    (k.Linear(3), dot),
    (k.Polynomial(3, 0.5), lambda x, y: (dot(x, y) / 2 + 1) ** 3),
    (k.Cosine(), normalized(dot)),
    (k.Tanimoto(), lambda x, y: dot(x, y) / (dot(x, x) + dot(y, y) - dot(x, y))),
    (3 * GAUSSIAN + k.Linear() + 1e6, lambda x, y: 3 * gaussian(x, y) + dot(x, y)),
    (GAUSSIAN * k.Linear(), lambda x, y: gaussian(x, y) * dot(x, y)),
    (GAUSSIAN**5, lambda x, y: gaussian(x, y) ** 5),
    (k.Linear().exp(), lambda x, y: mp.exp(dot(x, y))),
    (k.Linear().exp().normalized(), gaussian),
    (k.Power().exp(), radial(lambda r: mp.exp(-r))),
    ((GAUSSIAN + k.Linear()).normalized(), normalized(lambda x, y: gaussian(x, y) + dot(x, y))),
    (k.Polynomial(2, 1).normalized(), normalized(lambda x, y: (dot(x, y) + 1) ** 2)),
    (GAUSSIAN.weighted(lambda X: X[:, 0]), lambda x, y: x[0] * gaussian(x, y) * y[0]),
    (k.Gaussian(2).scaled(2).on([0, 1]), gaussian),
]
GAPS = np.array([0, 1e-13, 1e-10, 5e-8, 1e-7, 1e-5, 1e-3, 0.04, 0.11, 0.6, 1.1, 2.1, 3])
ORIGIN = np.array([[0.7, 1.3]])
POINTS = ORIGIN + GAPS[:, None] * [0.96, 0.28]


def exact_distances(function, X):
    x = ORIGIN[0].astype(object) * mp.one
    rows = X.astype(object) * mp.one
    return np.array(
        [mp.sqrt(function(x, x) + function(y, y) - 2 * function(x, y)) for y in rows], float
    )


@pytest.mark.parametrize(("kernel", "function"), CASES, ids=[repr(kernel) for kernel, _ in CASES])
def test_distances_keep_their_relative_accuracy(kernel, function):
    expected = exact_distances(function, POINTS)
    assert_allclose(geometry.distances(ORIGIN, POINTS, kernel=kernel)[0], expected, rtol=1e-12)
    assert_allclose(geometry.distances(POINTS, kernel=kernel)[:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize("kernel", [k.Cosine(), k.Tanimoto(), k.Polynomial(coef0=0).normalized()])
def test_rows_of_zeros_and_parallel_rows(kernel):
    X = np.array([[0, 0], [0, 0], [1, 2], [3, 6], [3e9, 6e9], [2, -1]])
    K = kernel(X)
    expected = K.diagonal() + K.diagonal()[:, None] - 2 * K
    for rows in X, sparse.csr_array(X):
        assert_allclose(geometry.distances(rows, kernel=kernel, squared=True), expected, atol=1e-14)


@pytest.mark.parametrize("count", [1, 400])
def test_other_lengths_of_close_samples(count):
    x, y = ORIGIN.repeat(count, axis=0), POINTS[[4]].repeat(count, axis=0)
    expected, options = exact_distances(gaussian, y[:1])[0], {"kernel": GAUSSIAN}
    u, v = (geometry.center_of_mass(side, **options) for side in (x, y))
    found = [
        (u - v).norm(),
        u.distances(y)[0],
        geometry.squared_mmd(x, y, **options) ** 0.5,
        geometry.mmd_test(x, y, n_permutations=1, **options).statistic ** 0.5,
        2 * geometry.total_variance(np.vstack([x, y]), **options) ** 0.5,
    ]
    assert_allclose(found, expected, rtol=1e-12)


def test_a_test_sees_samples_that_differ_by_little(rng):
    x, y = 1e-9 * rng.normal(size=(50, 2)), 1e-9 * rng.normal(2, size=(50, 2))
    assert geometry.mmd_test(x, y, kernel=GAUSSIAN, n_permutations=99).pvalue == 0.01


def test_a_normalised_exponential_does_not_magnify_rounding():
    X = np.array([[0], [0.3], [0.5], [1]])
    expected = np.exp(1e6 * np.expm1(-1e-6 * (X - X.T) ** 2))
    assert_allclose((1e6 * k.Gaussian(1e-6)).exp().normalized()(X), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: inner * k.Cosine() + GAUSSIAN,
        lambda inner: (inner * k.Linear()).normalized(),
        lambda inner: inner**1 + k.Cosine(),
    ],
)
def test_deep_algebra_asks_each_part_a_few_times(wrap):
    calls = []

    class Counted(k.Gaussian):
        def feature_distance_formula(self, pair):
            calls.append(pair)
            return super().feature_distance_formula(pair)

    kernel, X = Counted(), POINTS[-4:]
    for _ in range(12):
        kernel = wrap(kernel)
    K = kernel(X)
    expected = K.diagonal() + K.diagonal()[:, None] - 2 * K
    assert_allclose(geometry.distances(X, kernel=kernel, squared=True), expected, atol=1e-12)
    assert len(calls) <= 12


@pytest.mark.parametrize("kernel", [k.Spline().normalized(), k.Anova(1e-4, 200).normalized()])
def test_a_normalised_kernel_whose_own_values_overflow(rng, kernel):
    X = rng.uniform(100, 255, (4, 100))
    assert_allclose(
        geometry.distances(X, kernel=kernel, squared=True), 2 - 2 * kernel(X), atol=1e-12
    )
