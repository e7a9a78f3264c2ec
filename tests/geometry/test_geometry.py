import itertools
import pickle
import tracemalloc

import numpy as np
import oracles
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import mercer
from mercer import geometry, kernels
from mercer.geometry import DualVector

KERNELS = oracles.basic_kernels(0.3)
each_kernel = pytest.mark.parametrize(
    ("kernel", "oracle"), [KERNELS[name] for name in ("linear", "polynomial", "gaussian", "chi2")]
)
GAUSSIAN, gaussian = KERNELS["gaussian"]


def assert_close(actual, expected, tolerance=1e-12):
    expected = np.asarray(expected, dtype=float)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def center(K):
    return oracles.centered(K, K)


@pytest.fixture
def X(rng):
    return rng.uniform(0, 2, (205, 3))


@pytest.fixture
def Y(rng):
    return rng.uniform(0, 3, (110, 3))


@each_kernel
def test_points(kernel, oracle, X, Y):
    K, L, cross = oracle(X, X), oracle(Y, Y), oracle(X, Y)
    squares = K.diagonal()[:, None] + L.diagonal() - 2 * cross
    assert_close(geometry.norms(X, kernel=kernel), np.sqrt(K.diagonal()))
    assert_close(geometry.distances(X, Y, kernel=kernel, squared=True), squares)
    assert_close(geometry.distances(X, Y, kernel=kernel), np.sqrt(squares))
    assert_close(geometry.total_variance(X, kernel=kernel), K.diagonal().mean() - K.mean())
    about_x = L - cross.mean(axis=0) - cross.mean(axis=0)[:, None] + K.mean()
    assert_close(geometry.centered_kernel(Y, about=X, kernel=kernel), about_x)
    assert_close(geometry.centered_kernel(Y[:9], Y, about=X, kernel=kernel), about_x[:9])


@pytest.mark.parametrize("name", ["linear", "polynomial", "cosine", "gaussian"])
def test_equal_rows_are_at_distance_zero(name, rng, dtype):
    X = rng.normal(size=(150, 200)).astype(dtype)
    across = geometry.distances(X, X.copy(), kernel=KERNELS[name][0])
    assert across.dtype == dtype
    assert not across.diagonal().any()
    within = geometry.distances(X, kernel=KERNELS[name][0])
    assert (within == within.T).all()


@each_kernel
def test_dual_vectors(kernel, oracle, X, Y, rng):
    a, b = rng.normal(size=len(X)), rng.normal(size=len(Y))
    w, u = DualVector(X, a, kernel=kernel), DualVector(Y, b, kernel=kernel)
    K, L, cross = oracle(X, X), oracle(Y, Y), oracle(X, Y)
    assert_close(w @ u, a @ cross @ b)
    assert_close(w @ (2 * w), 2 * a @ K @ a)
    assert_close(w.norm() ** 2, a @ K @ a)
    assert_close((w - u).norm() ** 2, a @ K @ a + b @ L @ b - 2 * a @ cross @ b)
    assert_close((np.float64(3) * w + u / 2 - w).project(Y), 2 * a @ cross + b @ L / 2)
    assert_close(w.distances(Y) ** 2, L.diagonal() - 2 * a @ cross + a @ K @ a)
    assert_close(w.variance(X), a @ K @ K @ a / len(X) - (a @ K).mean() ** 2)
    assert (w - DualVector(X.copy(), a, kernel=kernel)).norm() == 0
    mean = geometry.center_of_mass(X, kernel=kernel)
    assert_close(mean.norm() ** 2, K.mean())
    assert_close(mean.distances(X) ** 2, center(K).diagonal())


def test_a_dual_vector_owns_its_data(X):
    kernel, coef = kernels.Gaussian(0.3), np.ones(len(X))
    w = DualVector(X, coef, kernel=kernel)
    before = pickle.loads(pickle.dumps(w))
    X *= 2
    coef *= 2
    kernel.set_params(gamma=5)
    assert w.norm() == before.norm()


def test_offset_data_loses_nothing(X, Y):
    X, Y = (np.round(Z[:110] * 2**20) / 2**20 for Z in (X, Y))
    far_x, far_y, linear = X + 1e8, Y + 1e8, {"kernel": "linear"}
    gap, weights = X.mean(axis=0) - Y.mean(axis=0), np.arange(110)
    w = geometry.center_of_mass(far_x, **linear) - geometry.center_of_mass(far_y, **linear)
    assert_close(w.norm(), np.linalg.norm(gap))
    assert_close(w @ w, gap @ gap)
    assert_close(w.variance(far_x), np.var(X @ gap))
    assert_close(geometry.squared_mmd(far_x, far_y, **linear), gap @ gap)
    assert_close(geometry.distances(far_x, far_y, **linear), cdist(X, Y))
    assert_close(geometry.total_variance(far_x, **linear), X.var(axis=0).sum())
    mean = geometry.center_of_mass(far_x, sample_weight=weights, **linear)
    assert_close(mean.distances(far_y), cdist(Y, [np.average(X, 0, weights)])[:, 0])
    covariance = (X - X.mean(axis=0)).T @ Y / len(X)
    assert_close(geometry.hsic(far_x, far_y, **linear), (covariance**2).sum())
    shifted = Y - X.mean(axis=0)
    assert_close(geometry.centered_kernel(far_y, about=far_x, **linear), shifted @ shifted.T)


@each_kernel
def test_mmd(kernel, oracle, X, Y):
    K, L, cross = oracle(X, X), oracle(Y, Y), oracle(X, Y).mean()
    assert_close(geometry.squared_mmd(X, Y, kernel=kernel), K.mean() + L.mean() - 2 * cross)
    apart = sum(M[~np.eye(len(M), dtype=bool)].mean() for M in (K, L))
    assert_close(geometry.squared_mmd(X, Y, kernel=kernel, unbiased=True), apart - 2 * cross)


@each_kernel
def test_hsic_and_alignment(kernel, oracle, X, rng):
    Y = X[:, :2] ** 2 + rng.normal(size=(len(X), 2))
    K, L = center(oracle(X, X)), center(gaussian(Y, Y))
    both = {"kernel": kernel, "kernel_y": GAUSSIAN}
    assert_close(geometry.hsic(X, Y, **both), (K * L).mean())
    expected = (K * L).sum() / np.sqrt((K * K).sum() * (L * L).sum())
    assert_close(geometry.alignment(X, Y, **both), expected)
    test = geometry.alignment_test(X, Y, n_permutations=19, random_state=0, **both)
    assert_close(test.statistic, expected)
    assert test.pvalue == 1 / 20


def test_unbiased_alignment_is_made_of_unbiased_hsics(X, rng):
    Y, unbiased = X + rng.normal(size=X.shape), {"kernel": GAUSSIAN, "unbiased": True}
    shared, *own = (geometry.hsic(a, b, **unbiased) for a, b in [(X, Y), (X, X), (Y, Y)])
    assert_close(geometry.alignment(X, Y, **unbiased), shared / np.sqrt(own[0] * own[1]))
    assert geometry.alignment(X, np.ones_like(X), **unbiased) == 0
    # Every sample is as far from each of the others, which leaves nothing off the diagonal.
    assert geometry.alignment(X[:9], np.eye(9), kernel="linear", unbiased=True) == 0
    A, B = rng.normal(size=(2, 100, 1000))
    assert abs(geometry.alignment(A, B, kernel="linear", unbiased=True)) < 0.05
    assert geometry.alignment(A, B, kernel="linear") > 0.8


def test_unbiased_hsic_is_the_mean_over_distinct_samples(X, Y):
    K, L = gaussian(X[:7], X[:7]), gaussian(Y[:7], Y[:7])
    terms = [
        K[i, j] * (L[i, j] + L[q, r] - 2 * L[i, q])
        for i, j, q, r in itertools.permutations(range(7), 4)
    ]
    assert_close(geometry.hsic(X[:7], Y[:7], kernel=GAUSSIAN, unbiased=True), np.mean(terms))


def orders(size, count):
    random = np.random.RandomState(0)
    return [np.arange(size)] + [random.permutation(size) for _ in range(count)]


def assert_test_gave(result, values):
    assert_close([result.statistic, *result.null_distribution], values)
    assert result.pvalue == np.mean(np.array(values) >= values[0])


@pytest.mark.parametrize("settings", [{}, {"max_memory": 4e4}, {"n_threads": 3}])
def test_mmd_test_matches_a_loop_over_permutations(settings, X):
    K = gaussian(X, X)
    groups = [(order < 130, order >= 130) for order in orders(len(X), 30)]
    values = [K[a][:, a].mean() + K[b][:, b].mean() - 2 * K[a][:, b].mean() for a, b in groups]
    with mercer.config_context(**settings):
        result = geometry.mmd_test(
            X[:130], X[130:], kernel="rbf", gamma=0.3, n_permutations=30, random_state=0
        )
    assert_test_gave(result, values)


@pytest.mark.parametrize("settings", [{}, {"max_memory": 2e5}, {"n_threads": 3}])
@pytest.mark.parametrize("widths", [(1, 9), (9, 1)])
def test_hsic_test_matches_a_loop_over_permutations(settings, widths, rng):
    X, Y = (rng.normal(size=(205, width)) for width in widths)
    K, L = center(gaussian(X, X)), gaussian(Y, Y)
    values = [(K * L[order][:, order]).mean() for order in orders(205, 30)]
    with mercer.config_context(**settings):
        result = geometry.hsic_test(X, Y, kernel=GAUSSIAN, n_permutations=30, random_state=0)
    assert_test_gave(result, values)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_equal_samples_are_no_evidence(kernel, X):
    same = np.full_like(X, 0.7)
    assert geometry.mmd_test(same[:70], same, kernel=kernel, n_permutations=50).pvalue == 1
    assert geometry.hsic_test(X, same, kernel=kernel, n_permutations=50).pvalue == 1
    assert geometry.hsic_test(same, same, kernel=kernel, n_permutations=50).pvalue == 1
    assert geometry.alignment(X, same, kernel=kernel) == 0


def test_statistics_need_linear_memory(rng):
    X, Y = rng.normal(size=(2, 3000, 2))
    tracemalloc.start()
    for statistic in geometry.squared_mmd, geometry.hsic, geometry.alignment:
        statistic(X, Y, kernel="rbf")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(X)


def test_any_kind_of_samples():
    def counts(words):
        return np.array([[word.count(letter) for letter in "abc"] for word in words])

    A, B = ["ab", "abc", "", "ccc", "ba"], ["a", "bb", "cab", "aaa", "c"]
    letters = kernels.Custom(lambda A, B: counts(A) @ counts(B).T, "positive", vectors=False)
    for function in geometry.squared_mmd, geometry.hsic, geometry.alignment, geometry.distances:
        expected = function(counts(A), counts(B), kernel="linear")
        assert_close(function(A, B, kernel=letters), expected)
        assert_close(function(sparse.csr_array(counts(A)), counts(B), kernel="linear"), expected)
    for test in geometry.mmd_test, geometry.hsic_test:
        expected = test(counts(A), counts(B), kernel="linear", random_state=0)
        assert test(A, B, kernel=letters, random_state=0).pvalue == expected.pvalue
    w = geometry.center_of_mass(A, kernel=letters) - geometry.center_of_mass(B, kernel=letters)
    assert_close(w.project(["a", "b", "c"]), counts(A).mean(axis=0) - counts(B).mean(axis=0))


def test_validity(X, dtype):
    assert geometry.validity(GAUSSIAN(X.astype(dtype)))
    assert geometry.validity(np.zeros((3, 3)))
    indefinite = geometry.validity([[1, 2], [2, 1]])
    assert not indefinite
    assert indefinite.symmetric
    assert indefinite.smallest_eigenvalue == pytest.approx(-1)
    assert not geometry.validity([[2, 1], [0, 2]])
    nearly = np.ones((50, 50)) - 1e-9 * np.eye(50)
    assert not geometry.validity(nearly)
    assert geometry.validity(nearly, tolerance=1e-8)


def test_explicit_features(X, dtype):
    X = X.astype(dtype)
    K = GAUSSIAN(X)
    features = geometry.explicit_features(K)
    assert features.dtype == dtype
    assert_close(features @ features.T, K, oracles.TOLERANCE[K.dtype])
    assert (np.diff(np.linalg.norm(features[:, :20], axis=0)) < 0).all()
    assert geometry.explicit_features(X @ X.T).shape == (len(X), 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: geometry.hsic(X, X[1:], kernel="rbf"), "paired"),
        (lambda X: geometry.hsic(X[:3], X[:3], kernel="rbf", unbiased=True), "at least 4"),
        (lambda X: geometry.squared_mmd(X, X[:0], kernel="rbf"), "Y has 0"),
        (lambda X: geometry.squared_mmd(X, X[:, :2], kernel="rbf"), "features"),
        (lambda X: geometry.mmd_test(X, X, kernel="rbf", n_permutations=0), "n_permutations"),
        (lambda X: geometry.distances(X, kernel="sigmoid"), "not positive semidefinite"),
        (lambda X: geometry.norms(X, kernel=kernels.Linear(-9)), "not positive semidefinite"),
        (lambda X: geometry.center_of_mass(X[:2], kernel="rbf", sample_weight=[1, -1]), "negative"),
        (lambda X: DualVector(X, [1], kernel="rbf"), "coef must have shape"),
        (lambda X: DualVector(X[:1], [np.nan], kernel="rbf"), "NaN"),
        (
            lambda X: DualVector([[1]], [1], kernel="rbf") + DualVector([[1]], [1], kernel="poly"),
            "kernels differ",
        ),
        (lambda X: geometry.validity(X), "square"),
        (lambda X: geometry.explicit_features([[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda X: geometry.explicit_features([[2, 1], [0, 2]]), "not symmetric"),
    ],
)
def test_bad_input(call, message, X):
    with pytest.raises(ValueError, match=message):
        call(X)


def test_string_kernel_that_multiplies_without_its_entries(rng):
    words = ["".join(rng.choice(list("acgt"), 12)) for _ in range(120)]
    kernel = kernels.Spectrum(2)
    K, contrast = kernel(words), np.repeat([1 / 60, -1 / 60], 60)
    halves = words[:60], words[60:]
    assert_close(geometry.squared_mmd(*halves, kernel=kernel), contrast @ K @ contrast)
    assert_close(geometry.mmd_test(*halves, kernel=kernel).statistic, contrast @ K @ contrast)
    expected = (center(K[:60, :60]) * K[60:, 60:]).mean()
    assert_close(geometry.hsic_test(*halves, kernel=kernel).statistic, expected)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_alignment_does_not_depend_on_scale(rng, scale):
    x, y = rng.normal(size=(2, 50, 1))
    expected = np.corrcoef(x.T, (x + y).T)[0, 1] ** 2
    assert geometry.alignment(scale * x, x + y, kernel="linear") == pytest.approx(expected)
