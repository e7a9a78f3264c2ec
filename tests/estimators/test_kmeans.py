import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import KernelKMeans, kernels
from mercer._engine.jobs.kmeans import SparseProduct
from mercer._engine.source import Stored


@parametrize_with_checks([KernelKMeans(3, n_init=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def naive_squares(K, labels, weights, k):
    A = np.eye(k)[labels] * weights[:, None]
    A /= A.sum(axis=0)
    return K.diagonal()[:, None] - 2 * K @ A + np.diag(A.T @ K @ A)


def naive_lloyd(K, labels, weights, k):
    while not np.array_equal(labels, new := naive_squares(K, labels, weights, k).argmin(axis=1)):
        labels = new
    return labels


@pytest.mark.parametrize("shape", [(1, 1), (97, 97), (401, 401), (3, 700), (700, 3), (205, 333)])
@pytest.mark.parametrize("transposed", [False, True])
def test_sparse_product_adds_the_dense_one(shape, transposed, rng, isa):
    K = rng.normal(size=shape)
    symmetric = shape[0] == shape[1]
    K = K + K.T if symmetric else K
    effective = K.T if transposed else K
    V = sparse.random_array((effective.shape[1], 5), density=0.3, format="coo", rng=rng)
    entries = *np.array(V.coords, np.intp), V.data
    results = [np.ones((5, len(effective))) for _ in range(2)]
    for out, n_threads in zip(results, (1, 3), strict=True):
        SparseProduct(Stored(K, 8, symmetric), *entries, out, transposed).run(n_threads)
    np.testing.assert_allclose(results[0], 1 + (effective @ V).T, atol=1e-12)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("features", [3, 300])
@pytest.mark.parametrize("max_memory", [None, 6e5, 1.2e5])
def test_follows_the_naive_iteration_stored_or_not(features, max_memory, rng):
    X, weights = rng.normal(size=(500, features)), rng.uniform(0.1, 3, 500)
    X[:, :3] *= features**0.5
    K, start = rbf_kernel(X, gamma=0.2 / features), rng.integers(5, size=500)
    with mercer.config_context(max_memory=max_memory):
        model = KernelKMeans(5, gamma=0.2 / features, init=start).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(model.labels_, naive_lloyd(K, start, weights, 5))
    squares = naive_squares(K, model.labels_, weights, 5)
    assert model.inertia_ == pytest.approx(weights @ squares.min(axis=1), rel=1e-12)
    np.testing.assert_allclose(model.transform(X) ** 2, squares, atol=1e-12)
    assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_, rel=1e-12)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_linear_kernel_is_kmeans_from_the_same_start(offset, rng):
    X, new = (np.round(rng.normal(size=(n, 4)) * 2**20) / 2**20 for n in (400, 50))
    start = rng.integers(6, size=400)
    centers = np.array([X[start == c].mean(axis=0) for c in range(6)])
    expected = KMeans(6, init=centers, tol=0).fit(X)
    model = KernelKMeans(6, kernel="linear", init=start).fit(X + offset)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.predict(new + offset), expected.predict(new))
    np.testing.assert_allclose(model.transform(new + offset), expected.transform(new), atol=1e-12)
    np.testing.assert_allclose(model.dual_coef_.T @ X, expected.cluster_centers_, atol=1e-12)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


def test_an_outlier_leaves_no_rounding_behind(rng):
    X = np.vstack([rng.normal(size=(60, 1)), [[1e9]]])
    model = KernelKMeans(3, kernel="linear", init=np.arange(61) % 3).fit(X)
    exact = sum(np.var(X[model.labels_ == c]) * np.sum(model.labels_ == c) for c in range(3))
    assert model.inertia_ == pytest.approx(exact, rel=1e-12)
    assert exact < 40


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_finds_rings(init):
    X, y = make_circles(300, factor=0.2, noise=0.03, random_state=0)
    labels = KernelKMeans(2, gamma=3, init=init, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


def test_one_seeding_finds_many_separate_blobs():
    grid = 30 * np.array(list(np.ndindex(5, 4)))
    X, y = make_blobs(600, centers=grid, random_state=0)
    labels = KernelKMeans(20, kernel="linear", n_init=1, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y, labels) == 1


def test_restarts_keep_the_best_whether_together_or_in_batches(rng):
    X = rng.normal(size=(400, 2))
    shared = np.random.RandomState(1)
    singles = [KernelKMeans(9, n_init=1, random_state=shared).fit(X) for _ in range(6)]
    best = min(singles, key=lambda model: model.inertia_)
    assert best.inertia_ < singles[0].inertia_
    for settings in {}, {"max_memory": 2.5e5}, {"n_threads": 3}:
        with mercer.config_context(**settings):
            model = KernelKMeans(9, n_init=6, random_state=1).fit(X)
        np.testing.assert_array_equal(model.labels_, best.labels_)
        assert model.inertia_ == best.inertia_


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("init", ["k-means++", "random", [0, 1, 2, 2], [2, 2, 2, 2]])
def test_says_when_too_few_points_differ(kernel, init):
    X = [[0.1], [0.1], [0.1], [5]]
    with pytest.warns(ConvergenceWarning, match="Only 2 samples differ"):
        model = KernelKMeans(3, kernel=kernel, init=init, random_state=0).fit(X)
    assert model.labels_.tolist() in ([0, 0, 0, 1], [1, 1, 1, 0])
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(0, abs=1e-11)
    assert model.n_iter_ < 5


def test_fills_empty_clusters(rng):
    X = np.repeat(rng.normal(size=(7, 2)), 5, axis=0)
    model = KernelKMeans(7, init=np.zeros(35)).fit(X)
    assert adjusted_rand_score(np.repeat(np.arange(7), 5), model.labels_) == 1


def test_precomputed(rng):
    X, new = rng.normal(size=(250, 3)), rng.normal(size=(20, 3))
    kernel = kernels.Polynomial(2)
    expected = KernelKMeans(4, kernel=kernel, random_state=0).fit(X)
    model = KernelKMeans(4, kernel="precomputed", random_state=0)
    np.testing.assert_allclose(model.fit_transform(kernel(X)), expected.transform(X))
    np.testing.assert_array_equal(model.predict(kernel(new, X)), expected.predict(new))
    distances = model.transform(kernel(new, X), diagonal=kernel.diag(new))
    np.testing.assert_allclose(distances, expected.transform(new))
    with pytest.raises(ValueError, match="need diagonal"):
        model.transform(kernel(new, X))
    assert len(pickle.dumps(model)) < 250 * 250


def test_clusters_words():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    kernel = kernels.Custom(shared_letters, "positive", vectors=False)
    model = KernelKMeans(2, kernel=kernel, random_state=0).fit(["abc", "abd", "xyz", "xyw", "ab"])
    assert adjusted_rand_score([0, 0, 1, 1, 0], model.labels_) == 1
    assert model.predict(["xy"]) == model.labels_[2]


def test_stopping_early_warns_and_keeps_labels_and_centres_consistent(rng):
    X = rng.normal(size=(300, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = KernelKMeans(8, max_iter=2, random_state=0).fit(X)
    assert model.n_iter_ == 2
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)


def test_stays_within_max_memory(rng):
    X = make_blobs(2000, 2, random_state=0)[0]
    dear = kernels.Custom(lambda A, B: A @ B.T, "positive")
    tracemalloc.start()
    with mercer.config_context(max_memory=6e6):
        KernelKMeans(3, kernel=dear, n_init=2, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    block = 8 * 512 * 512  # the function's result, and our copy of it
    assert 4e6 < peak < 6e6 + 3 * block
    with mercer.config_context(max_memory=1e4), pytest.raises(MemoryError, match="k-means"):
        KernelKMeans(3).fit(X)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"n_clusters": 5}, None, "n_samples=4"),
        ({"init": [0, 1, 2, 0]}, None, "label from 0 to 1"),
        ({"init": [[0.0], [1.0]]}, None, "no coordinates"),
        ({}, [1, -1, 1, 1], r"sample_weight\[1\]"),
    ],
)
def test_bad_input(options, weights, message):
    with pytest.raises(ValueError, match=message):
        KernelKMeans(**{"n_clusters": 2} | options).fit(np.eye(4), sample_weight=weights)


@pytest.mark.parametrize("kernel", [kernels.Spectrum(2), kernels.GapWeighted(2, 0.5).normalized()])
def test_string_kernels_follow_the_naive_iteration(kernel, rng):
    words = ["".join(rng.choice(list("acgt"), 12)) for _ in range(1500)]
    start, weights = rng.integers(3, size=1500), rng.uniform(1, 2, 1500)
    model = KernelKMeans(3, kernel=kernel, init=start).fit(words, sample_weight=weights)
    np.testing.assert_array_equal(model.labels_, naive_lloyd(kernel(words), start, weights, 3))
    np.testing.assert_array_equal(model.predict(words), model.labels_)


@pytest.mark.parametrize("n_clusters", [3, 70])
def test_distances_to_few_and_many_centres(n_clusters, rng):
    X, Z = rng.normal(size=(900, 2)), rng.normal(size=(50, 2))
    model = KernelKMeans(n_clusters, kernel="linear", n_init=2, random_state=0).fit(X)
    centres = np.array([X[model.labels_ == c].mean(axis=0) for c in range(n_clusters)])
    expected = np.linalg.norm(Z[:, None] - centres, axis=2)
    np.testing.assert_allclose(model.transform(Z), expected, atol=1e-10)
