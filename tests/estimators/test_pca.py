import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial import distance
from sklearn import decomposition
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

import mercer
from mercer import KernelPCA, kernels


def spectrum(K):
    return linalg.eigvalsh(KernelCenterer().fit_transform(K))[::-1]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine", "precomputed"])
@pytest.mark.parametrize(("n", "n_components"), [(40, None), (40, 3), (700, 4), (700, 5)])
def test_agrees_with_scikit_learn(rng, kernel, n, n_components):
    X, queries = rng.normal(size=(n, 5)) * [1, 2, 1.5, 0.5, 0.7], rng.normal(size=(9, 5))
    if kernel == "precomputed":
        X, queries = rbf_kernel(X), rbf_kernel(queries, X)
    ours, theirs = (
        cls(n_components, kernel=kernel) for cls in (KernelPCA, decomposition.KernelPCA)
    )
    np.testing.assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-7)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-9)
    np.testing.assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e-7)
    assert ours.gamma_ == theirs.gamma_


@pytest.mark.parametrize(("gamma", "count"), [(1e-3, 20), (0.2, 70), (3, 10), (1e3, 6)])
def test_krylov_on_any_spectrum(rng, gamma, count):
    X = rng.normal(size=(900, 6))
    model = KernelPCA(count, kernel="rbf", gamma=gamma).fit(
        sparse.csr_array(X) if gamma == 3 else X
    )
    K, V = mercer.gram(X, kernel="rbf", gamma=gamma, center=True), model.eigenvectors_
    np.testing.assert_allclose(model.eigenvalues_, spectrum(K)[:count], rtol=1e-8)
    np.testing.assert_allclose(V.T @ V, np.eye(count), atol=1e-12)
    np.testing.assert_allclose(K @ V, V * model.eigenvalues_, atol=1e-8 * model.eigenvalues_[0])


def test_every_copy_of_a_repeated_eigenvalue_is_found(rng):
    corners = np.array(list(itertools.product([0.0, 1], repeat=9)))
    cloud = np.column_stack([rng.normal(size=(300, 2)), np.full((300, 7), 50)])
    X = np.vstack([corners, cloud])
    model = KernelPCA(20, kernel="rbf", gamma=0.5).fit(X)
    np.testing.assert_allclose(model.eigenvalues_, spectrum(rbf_kernel(X, gamma=0.5))[:20])


@pytest.mark.parametrize("n", [60, 900])
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_share_of_the_variance(rng, n, share):
    X = rng.normal(size=(n, 3))
    ratios = spectrum(rbf_kernel(X))
    ratios /= ratios.sum()
    model = KernelPCA(share, kernel="rbf").fit(X)
    count = np.searchsorted(ratios.cumsum(), share) + 1
    np.testing.assert_allclose(model.explained_variance_ratio_, ratios[:count])


def test_max_memory_is_kept(rng):
    X = rng.normal(size=(3000, 3))
    tracemalloc.start()
    with mercer.config_context(max_memory=2e7):
        KernelPCA(3, kernel="rbf").fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_it_never_returns_unconverged(rng):
    with pytest.raises(np.linalg.LinAlgError, match="max_iter"):
        KernelPCA(3, kernel="rbf", max_iter=2).fit(rng.normal(size=(600, 5)))


def test_offset_float32_rows(rng):
    X = (rng.normal(size=(30, 3)) + 3000).astype(np.float32)
    model = KernelPCA(3).fit(X)
    exact = decomposition.PCA(svd_solver="full").fit(X.astype(float) - 3000)
    np.testing.assert_allclose(model.eigenvalues_, exact.singular_values_**2, rtol=1e-12)
    np.testing.assert_allclose(abs(model.transform(X)), abs(exact.transform(X - 3000)), atol=1e-6)


@pytest.mark.parametrize("n", [*range(5, 61), 500])
def test_an_identity_matrix(n):
    model = KernelPCA(2, kernel="rbf").fit(100.0 * np.arange(n)[:, None])
    np.testing.assert_allclose(model.eigenvalues_, [1, 1])


@pytest.mark.parametrize("n", [1, 201, 500])
def test_equal_rows_project_to_zero(n):
    model = KernelPCA(2, kernel="rbf")
    assert not model.fit_transform(np.ones((n, 3))).any()
    assert not model.transform(np.zeros((2, 3))).any()


@pytest.mark.parametrize("n", [10, 500])
def test_rank_one_data(rng, n):
    X = np.outer(rng.normal(size=n), [1, 2, 3])
    model = KernelPCA(3)
    projections = model.fit_transform(X)
    assert not projections[:, 1:].any()
    np.testing.assert_allclose(model.transform(X), projections, atol=1e-12)
    assert KernelPCA(3, remove_zero_eig=True).fit_transform(X).shape == (n, 1)


@pytest.mark.parametrize("solver", ["auto", "dense", "arpack", "randomized"])
def test_signs_are_stable_where_entries_tie(solver):
    few = KernelPCA(1, kernel="rbf", gamma=0.2, eigen_solver=solver, random_state=len(solver))
    assert np.sign(few.fit_transform([[-2], [-1], [1], [2]])[:, 0]).tolist() == [1, 1, -1, -1]
    for n, scale in itertools.product([4, 500], [1, 1 + 1e-12, 1 - 1e-12]):
        X = np.linspace(-2, 2 * scale, n)[:, None]
        model = KernelPCA(1, kernel="rbf", gamma=0.2, eigen_solver=solver)
        assert model.fit_transform(X)[0, 0] > 0


@pytest.mark.parametrize("n", [4, 400])
def test_the_greatest_eigenvalues_not_the_largest_moduli(n):
    basis = linalg.helmert(n)[:3]
    model = KernelPCA(2, kernel="precomputed").fit(basis.T @ np.diag([3, 1, -2]) @ basis)
    np.testing.assert_allclose(model.eigenvalues_, [3, 1])


def test_inverse_transform_keeps_the_mean():
    X = np.array([[10, 20], [11, 22], [13, 21], [14, 25]])
    model = KernelPCA(fit_inverse_transform=True, alpha=1e-6)
    np.testing.assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-5)


def test_inverse_transform_is_ridge_from_the_projections(rng):
    X = rng.normal(5, 1, size=(80, 6))
    model = KernelPCA(3, kernel="rbf", fit_inverse_transform=True, alpha=0.1)
    Z = model.fit_transform(X)
    K = KernelCenterer().fit_transform(rbf_kernel(Z, gamma=1 / 6))
    expected = K @ linalg.solve(K + 0.1 * np.eye(80), X - X.mean(axis=0)) + X.mean(axis=0)
    np.testing.assert_allclose(model.inverse_transform(Z), expected)


@pytest.mark.parametrize("n", [30, 500])
def test_half_the_squared_distance_gives_classical_scaling(rng, n):
    X = rng.normal(size=(n, 3)) * [3, 2, 1] + 100
    squared, H = distance.squareform(distance.pdist(X)) ** 2, np.eye(n) - 1 / n
    values, vectors = linalg.eigh(-H @ squared @ H / 2, subset_by_index=(n - 3, n - 1))
    Z = KernelPCA(3, kernel=0.5 * kernels.Power(degree=2)).fit_transform(X)
    np.testing.assert_allclose(abs(Z), abs(vectors * np.sqrt(values))[:, ::-1], atol=1e-9)
    np.testing.assert_allclose(distance.pdist(Z), distance.pdist(X))


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("count", [2, None])
def test_extreme_scales(rng, scale, count):
    X = rng.normal(size=(400, 5))
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:count] ** 2
    np.testing.assert_allclose(KernelPCA(count).fit(X * scale).eigenvalues_ / scale**2, expected)


def test_the_rounding_of_a_float32_matrix_makes_no_components(rng):
    X = rng.normal(size=(200, 3)) + 10
    assert len(KernelPCA(kernel="precomputed").fit((X @ X.T).astype("f4")).eigenvalues_) == 3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_components_may_be_dropped_and_flipped_after_the_fit(rng, kernel):
    X = rng.normal(size=(60, 4)) + 5
    model = KernelPCA(3, kernel=kernel).fit(X)
    before = model.transform(X)
    model.eigenvalues_, model.eigenvectors_ = model.eigenvalues_[:2], -model.eigenvectors_[:, :2]
    np.testing.assert_allclose(model.transform(X), -before[:, :2], atol=1e-10)
