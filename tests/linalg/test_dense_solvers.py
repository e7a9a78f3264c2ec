"""The decompositions that stand in for single LAPACK calls, against those calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn import datasets, decomposition, kernel_ridge
from sklearn.metrics.pairwise import rbf_kernel

import mercer
from mercer._linalg.dense import elimination, symmetric, tridiagonal
from mercer._models.pca import dual


def with_spectrum(values, rng):
    Q = np.linalg.qr(rng.normal(size=(len(values),) * 2))[0]
    A = Q * values @ Q.T
    return (A + A.T) / 2


def glued_wilkinson(n):
    off_diagonal = np.where(np.arange(n - 1) % 21 == 20, 1e-10, 1)
    diagonal = abs(np.arange(n) % 21 - 10.0)
    return np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)


MATRICES = {
    "random": lambda n, rng: with_spectrum(rng.normal(size=n), rng),
    "graded": lambda n, rng: with_spectrum(0.5 ** np.arange(n), rng),
    "clustered": lambda n, rng: with_spectrum(np.arange(n) % 3 + 1e-13 * rng.random(n), rng),
    "tiny": lambda n, rng: 1e-200 * with_spectrum(rng.normal(size=n), rng),
    "huge": lambda n, rng: 1e200 * with_spectrum(rng.normal(size=n), rng),
    "kernel": lambda n, rng: rbf_kernel(rng.normal(size=(n, 2))),
    "diagonal": lambda n, rng: np.diag(rng.normal(size=n)),
    "ones": lambda n, _: np.ones((n, n)),
    "zeros": lambda n, _: np.zeros((n, n)),
    "wilkinson": lambda n, _: glued_wilkinson(n),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize(("n", "count"), [(5, 5), (33, 33), (146, 3), (401, 401)])
def test_eigenpairs(monkeypatch, rng, name, n, count):
    monkeypatch.setattr(symmetric, "_LAPACK_ROWS", 2)
    monkeypatch.setattr(tridiagonal, "_LEAF_ROWS", 2 if n < 50 else 30)
    A = MATRICES[name](n, rng)
    expected = linalg.eigvalsh(A)[::-1]
    rounding = 1e-13 * abs(expected).max()
    values, vectors = symmetric.eigenpairs(A.copy(), count)
    assert abs(values - expected[:count]).max() <= rounding
    assert abs(A @ vectors - vectors * values).max() <= rounding
    assert abs(vectors.T @ vectors - np.eye(count)).max() < 1e-13
    assert abs(symmetric.least_eigenvalue(A.copy()) - expected[-1]) <= rounding


@pytest.mark.parametrize("name", MATRICES)
def test_eigenpairs_from_one_leaf(monkeypatch, rng, name):
    monkeypatch.setattr(symmetric, "_LAPACK_ROWS", 2)
    A = MATRICES[name](200, rng)
    values, vectors = symmetric.eigenpairs(A.copy())
    assert abs(A @ vectors - vectors * values).max() <= 1e-13 * abs(values).max()
    assert abs(vectors.T @ vectors - np.eye(200)).max() < 1e-13


@pytest.fixture
def panels(monkeypatch):
    monkeypatch.setattr(elimination, "_PANEL", 16)


@pytest.mark.parametrize("n", [0, 1, 2, 16, 17, 32, 150])
def test_elimination(panels, rng, n):
    A = rng.normal(size=(n, n))
    np.fill_diagonal(A[1:, 1:], 0)
    A[:1, :1] *= 1e-20
    factor = elimination.Elimination(A.copy())
    assert_allclose(factor.log_determinant, np.linalg.slogdet(A)[1], rtol=1e-12)
    for k in 0, 1, 5, 60:
        columns = rng.normal(size=(k, n)).T
        given = columns.copy("K")
        solution = factor.solve(given)
        assert_array_equal(given, columns)
        assert solution.shape == (n, k)
        rounding = 1e-14 * np.linalg.norm(A) * np.linalg.norm(solution, axis=0)
        assert (abs(A @ solution - columns) <= rounding).all()


@pytest.mark.parametrize("column", [0, 17, 59])
def test_elimination_refuses_a_zero_pivot(panels, rng, column):
    A = rng.normal(size=(60, 60))
    A[:, column] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        elimination.Elimination(A)


@pytest.mark.parametrize("n", [127, 128, 129, 400])
def test_elimination_needs_its_pivots(rng, n):
    K = with_spectrum(rng.uniform(1, 2, n) * rng.choice([-1, 1], n), rng)
    np.fill_diagonal(K, 0)
    y, weights = rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n)
    model = mercer.KernelRidge(1e-9, kernel="precomputed").fit(K, y, weights)
    assert model.solver_ == "dense"
    assert_allclose(model.dual_coef_, np.linalg.solve(K + np.diag(1e-9 / weights), y), atol=1e-8)


@pytest.mark.parametrize(("kernel", "features"), [("linear", 7), ("poly", 3), ("rbf", 1)])
def test_all_components_of_low_rank_need_no_dense_decomposition(monkeypatch, rng, kernel, features):
    monkeypatch.delattr(dual, "_dense")
    X = rng.normal(size=(500, features)) + 1
    ours = mercer.KernelPCA(kernel=kernel).fit(X)
    theirs = decomposition.KernelPCA(kernel=kernel).fit(X)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, atol=1e-13 * theirs.eigenvalues_[0])
    vectors = ours.eigenvectors_
    assert_allclose(vectors.T @ vectors, np.eye(vectors.shape[1]), atol=1e-13)
    assert_allclose(abs(ours.transform(X)[:, :5]), abs(theirs.transform(X)[:, :5]), atol=1e-9)


def test_a_remainder_with_an_empty_diagonal_is_not_taken_for_low_rank(rng):
    X = rng.normal(size=(300, 2))
    X[:4], X[4:] = 0, X[4:] - X[4:].mean(axis=0)
    K = X @ X.T
    K[:2, 2:4] = K[2:4, :2] = [[1, -1], [-1, 1]]
    expected = linalg.eigvalsh(K)[:-4:-1]
    assert_allclose(mercer.KernelPCA(kernel="precomputed").fit(K).eigenvalues_, expected)


@pytest.mark.parametrize("gamma", [0.01, 1, 100])
def test_nystroem_centres_that_nearly_depend_on_each_other(rng, gamma):
    X = rng.normal(size=(700, 1))
    y, options = np.sin(3 * X[:, 0]), {"alpha": 0.01, "kernel": "rbf", "gamma": gamma}
    model = mercer.KernelRidge(solver="nystroem", n_components=700, **options).fit(X, y)
    exact = kernel_ridge.KernelRidge(**options).fit(X, y).predict(X)
    assert len(model.X_fit_) < 350
    assert np.std(model.predict(X) - exact) < 1e-3


def test_a_few_of_many_equal_eigenvalues():
    digits = datasets.load_digits().data  # so far apart that the matrix is the identity
    for n in range(40, 200, 10):
        model = mercer.KernelPCA(2, kernel="rbf", gamma=1).fit(digits[:n])
        assert_allclose(model.eigenvalues_, [1, 1], rtol=1e-12)


def test_a_failure_of_the_subset_driver_is_made_good(monkeypatch, rng):
    def eigh(matrix, whole=linalg.eigh, **options):
        if "subset_by_index" in options:
            raise linalg.LinAlgError("Internal Error.")
        return whole(matrix, **options)

    monkeypatch.setattr(linalg, "eigh", eigh)
    assert_allclose(symmetric.eigenpairs(with_spectrum(np.arange(50.0), rng), 2)[0], [49, 48])
