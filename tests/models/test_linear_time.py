"""Kernels with explicit features do without their n x n entries, and give the same models."""

import exact
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, decomposition, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer

import mercer
from mercer import geometry, kernels
from mercer._engine.source import Sweep
from mercer._runtime import execution

N = 12_000


@pytest.fixture
def _no_square_sweeps(monkeypatch):
    """Fails any job over more than a thin part of the N x N matrix."""
    run = execution.run

    def thin_run(job, *arguments):
        assert (
            not isinstance(job, Sweep)
            or job.seconds < 1e-3
            or min(job.n_rows, job.n_cols) < N / 4
            or "Diagonal" in type(job).__name__
        )
        return run(job, *arguments)

    for module in "_runtime.sweeps", "_matrix.operator", "_matrix.tiled":
        monkeypatch.setattr(f"mercer.{module}.run", thin_run)
    monkeypatch.delattr("mercer._models.ridge.leave_one_out.solve_shifts")


linear_time = pytest.mark.usefixtures("_no_square_sweeps")


@pytest.fixture(params=["dense", "far", "sparse", "text"])
def problem(request, rng):
    """A kernel, its samples, and their features."""
    if request.param == "text":
        words = ["".join(letters) for letters in rng.choice(list("acgt"), (N, 12))]
        counts = CountVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(words)
        return kernels.Spectrum(3), words, counts.toarray().astype(float)
    F = np.round(rng.normal(size=(N, 6)) * np.arange(1, 7) * 1024) / 1024
    if request.param == "sparse":
        F *= rng.random(F.shape) < 0.3
        return kernels.Linear(), sparse.csr_array(F), F
    return kernels.Linear(), F + 1.7e9 * (request.param == "far"), F


@linear_time
def test_the_guard_stops_a_kernel_without_features(rng):
    with pytest.raises(AssertionError):
        mercer.GramOperator(rng.normal(size=(N, 2)), kernel="rbf") @ np.ones(N)


@linear_time
def test_products(problem, rng):
    kernel, X, F = problem
    V, F = rng.normal(size=(N, 2)), F - F.mean(axis=0)
    assert_allclose(mercer.GramOperator(X, kernel=kernel).centered() @ V, F @ (F.T @ V), 0, 1e-8)


@linear_time
def test_ridge_and_leave_one_out(problem, rng):
    kernel, X, F = problem
    y, weights, alphas = F[:, 0] + rng.normal(size=N), rng.uniform(1, 2, N), [1.0, 300, 1e4]
    ours = mercer.KernelRidgeCV(alphas, kernel=kernel, fit_intercept=True).fit(X, y)
    theirs = linear_model.RidgeCV(alphas, store_cv_results=True).fit(F, y)
    assert_allclose(ours.mse_path_[0, :, 0], theirs.cv_results_.mean(axis=0), rtol=1e-8)
    model = mercer.KernelRidge(kernel=kernel, fit_intercept=True).fit(X, y, weights)
    assert_allclose(model.predict(X), linear_model.Ridge().fit(F, y, weights).predict(F), 0, 1e-9)
    design = np.column_stack([F, np.ones(N)])
    precision = design.T * weights @ design + np.diag([1] * F.shape[1] + [0])
    variances = (design * np.linalg.solve(precision, design.T).T).sum(axis=1)
    assert_allclose(model.predict(X, return_std=True)[1] ** 2, variances, rtol=1e-7)


def test_the_variance_counts_substrings_that_training_never_saw():
    train, queries = ["ab", "abb", "bab", "aab", "baa", "bb"], ["abxy", "ab"]
    kernel = kernels.Spectrum(2)
    model = mercer.KernelRidge(kernel=kernel).fit(train, np.arange(6))
    cross = kernel(train, queries)
    explained = (cross * np.linalg.solve(kernel(train) + np.eye(6), cross)).sum(axis=0)
    assert_allclose(
        model.predict(queries, return_std=True)[1] ** 2, kernel.diag(queries) - explained
    )


@linear_time
@pytest.mark.parametrize("n_components", [3, 0.8, None])
def test_pca(problem, n_components):
    kernel, X, F = problem
    ours = mercer.KernelPCA(n_components, kernel=kernel)
    projections = ours.fit_transform(X)
    count = projections.shape[1]
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(F)
    assert count == np.count_nonzero(theirs.explained_variance_ > 1e-20)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_[:count])
    assert_allclose(abs(projections), abs(theirs.transform(F)[:, :count]), atol=1e-7)
    assert_allclose(ours.transform(X), projections, atol=1e-9)


def test_pca_by_iteration_on_many_features(rng):
    X = sparse.random_array((3000, 2500), density=0.002, rng=rng) @ sparse.diags_array(
        0.99 ** np.arange(2500)
    )
    expected = decomposition.PCA(3, svd_solver="arpack").fit_transform(X)
    assert_allclose(abs(mercer.KernelPCA(3).fit(X).transform(X)), abs(expected), atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_pca_finds_the_small_components_beside_a_huge_column(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(30, 4)) @ (np.eye(4) + 0.3) + 2) * rng.permutation([1e10, 1e-8, 1, 1e3])
    centred = X.astype(object) * exact.mp.one
    centred -= centred.sum(axis=0) / len(X)
    values, axes = exact.mp.eigsy(exact.mp.matrix((centred.T @ centred).tolist()))
    expected = (centred @ np.array(axes.tolist())).astype(float)[:, ::-1]
    model = mercer.KernelPCA().fit(np.column_stack([X, np.full(30, 7)]))
    assert_allclose(model.eigenvalues_, np.array(list(values), float)[::-1], rtol=1e-9)
    projections = model.transform(np.column_stack([X, np.full(30, 7)]))
    assert_allclose(
        abs(projections) / expected.std(axis=0), abs(expected) / expected.std(axis=0), 0, 1e-8
    )


@linear_time
def test_the_discriminant(problem, rng):
    kernel, X, F = problem
    labels = np.digitize(F[:, 0] - F[:, 1] + rng.normal(size=N), [-1, 1])
    ours = mercer.KernelDiscriminantAnalysis(kernel, alpha=1e-7).fit(X, labels)
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(F[:, :63], labels)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(F[:, :63]), atol=1e-6)


@linear_time
def test_kmeans(problem, rng):
    kernel, X, F = problem
    start, weights = rng.integers(0, 4, N), rng.uniform(1, 2, N)
    centres = np.array([np.average(F[start == c], 0, weights[start == c]) for c in range(4)])
    theirs = cluster.KMeans(4, init=centres, n_init=1, tol=0).fit(F, sample_weight=weights)
    ours = mercer.KernelKMeans(4, kernel=kernel, init=start).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(X), theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert_allclose(ours.transform(X), theirs.transform(F), atol=1e-7)
    assert mercer.KernelKMeans(4, kernel=kernel, n_init=2).fit(X).inertia_ < 1.1 * theirs.inertia_


@linear_time
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_kmeans_keeps_the_detail_of_distant_clusters(rng, layout):
    X = rng.normal(size=(N, 3))
    X[N // 2 :, 0] += 1.7e9
    model = mercer.KernelKMeans(4, kernel="linear", n_init=1, random_state=0).fit(layout(X))
    centres = np.array([X[model.labels_ == c].mean(axis=0) for c in range(4)])
    assert model.inertia_ == pytest.approx(((X - centres[model.labels_]) ** 2).sum())
    assert_allclose(model.transform(layout(X)), cdist(X, centres), rtol=1e-12, atol=1e-4)


def test_the_rounding_of_computed_features_is_no_variance(rng):
    X = abs(rng.normal(size=(1500, 1))) * [1, 2, 3]
    assert not len(mercer.KernelPCA(kernel="cosine").fit(X).eigenvalues_)
    assert geometry.alignment(X, X, kernel="cosine") == 0


def unbiased_hsic(F, G):
    """Song's formula, on kernel matrices without their diagonals, written in the features."""
    n, u, v = len(F), (F**2).sum(axis=1), (G**2).sum(axis=1)
    rows, cols = F @ F.sum(axis=0) - u, G @ G.sum(axis=0) - v
    total = ((F.T @ G) ** 2).sum() - u @ v + rows.sum() * cols.sum() / ((n - 1) * (n - 2))
    return (total - 2 * rows @ cols / (n - 2)) / (n * (n - 3))


@linear_time
def test_hsic_and_alignment(problem, rng):
    kernel, X, F = problem
    Y, both = (
        F[:, :3] ** 2 + F[:, 1:4] + rng.normal(size=(N, 3)),
        {"kernel": kernel, "kernel_y": "linear"},
    )
    f, g = F - F.mean(axis=0), Y - Y.mean(axis=0)
    shared = ((f.T @ g) ** 2).sum()
    assert geometry.hsic(X, Y, **both) == pytest.approx(shared / N**2, rel=1e-10)
    assert geometry.hsic(X, Y, unbiased=True, **both) == pytest.approx(
        unbiased_hsic(F, Y), rel=1e-9
    )
    expected = shared / np.linalg.norm(f.T @ f) / np.linalg.norm(g.T @ g)
    assert geometry.alignment(X, Y, **both) == pytest.approx(expected, rel=1e-10)
    expected = unbiased_hsic(F, Y) / np.sqrt(unbiased_hsic(F, F) * unbiased_hsic(Y, Y))
    assert geometry.alignment(X, Y, unbiased=True, **both) == pytest.approx(expected, rel=1e-9)
    test, random = (
        geometry.hsic_test(X, Y, n_permutations=3, random_state=0, **both),
        np.random.RandomState(0),
    )
    null = [((f.T @ g[random.permutation(N)]) ** 2).sum() / N**2 for _ in range(3)]
    assert_allclose(test.null_distribution, null, rtol=1e-9)


@linear_time
def test_mmd(problem):
    kernel, X, F = problem
    gap = F[: N // 2].mean(axis=0) - F[N // 2 :].mean(axis=0)
    assert geometry.squared_mmd(X[: N // 2], X[N // 2 :], kernel=kernel) == pytest.approx(gap @ gap)


def test_bits_do_not_depend_on_the_threads(rng):
    X, V = rng.normal(size=(40_000, 7)), rng.normal(size=(40_000, 2))

    def results(n_threads):
        with mercer.config_context(n_threads=n_threads):
            fit = mercer.KernelRidge(kernel="poly", fit_intercept=True).fit(X, V)
            return [mercer.GramOperator(X, kernel="poly") @ V, fit.predict(X)]

    assert_array_equal(results(1), results(3))
