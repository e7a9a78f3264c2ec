import pickle

import numpy as np
import oracles
import pytest
import scipy
from scipy import sparse
from scipy.sparse import linalg
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import mercer
from mercer import GramOperator, kernels

columns_are_deprecated = pytest.mark.filterwarnings("ignore:Calling `r?matvec` on .column vectors")


def gaussian(X, Y):
    return np.exp(-0.3 * oracles.squared(X, Y))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("shape", [(1, 1), (1, 2000), (2000, 2), (290, 101), (401, None)])
def test_products(rng, dtype, shape):
    X, Y = (n and rng.normal(size=(n, 3)).astype(dtype) for n in shape)
    A, K = GramOperator(X, Y, "rbf", gamma=0.3), gaussian(X, X if Y is None else Y).astype(float)
    for columns in [(), (1,), (2,), (9,), (16,), (29,), (49,)]:
        for operator, exact in (A, K), (A.T, K.T):
            V = rng.normal(size=(exact.shape[1], *columns)).astype(dtype)
            result = operator @ V
            assert (result.dtype, result.shape) == (dtype, (len(exact), *columns))
            bound = oracles.TOLERANCE[V.dtype] * (exact @ abs(V)) + 1e-30
            assert (abs(result - exact @ V) <= bound).all()


@pytest.mark.parametrize("n_threads", [1, 2, 3, 7])
def test_threads_do_not_race(rng, n_threads):
    X, V = rng.normal(size=(1500, 3)), rng.normal(size=(1500, 3))
    with mercer.config_context(n_threads=1):
        serial = GramOperator(X, kernel="rbf") @ V
    with mercer.config_context(n_threads=n_threads):
        assert (GramOperator(np.ones((1000, 2)), kernel="rbf") @ np.ones(1000) == 1000).all()
        assert (GramOperator(X, kernel="rbf") @ V == serial).all()


def test_other_kinds_of_vector(rng):
    X = rng.normal(size=(20, 3)).astype(np.float32)
    A, K, v = GramOperator(X, kernel="rbf", gamma=0.3), gaussian(X, X), rng.normal(size=20)
    np.testing.assert_allclose(A @ v, K @ v, atol=1e-13)
    np.testing.assert_allclose(v @ A, K @ v, atol=1e-13)
    np.testing.assert_allclose(A @ (1j * v), 1j * (K @ v), atol=1e-13)
    np.testing.assert_allclose(A @ sparse.eye_array(20), K, atol=1e-13)
    np.testing.assert_allclose(A @ list(range(20)), K @ np.arange(20), atol=1e-12)
    with pytest.raises(ValueError, match="NaN"):
        A @ (v * np.nan)


@pytest.mark.parametrize("view", ["plain", "transposed", "centred", "centred transposed"])
def test_blocks_and_diagonal(rng, view):
    X, Y = rng.normal(size=(12, 3)), rng.normal(size=(9, 3))
    A, K = GramOperator(X, Y, kernels.Gaussian(0.3)), gaussian(X, Y)
    if "centred" in view:
        A, K = A.centered(), oracles.centered(K, gaussian(Y, Y))
    if "transposed" in view:
        A, K = A.T, K.T
    mask = np.arange(len(K)) % 2 == 0
    for key in [
        3,
        np.s_[2, -1],
        np.s_[::-2, 1:4],
        np.s_[mask, :],
        np.s_[:0, :],
        np.ix_([1, 1], [0, 5]),
    ]:
        assert np.shape(A[key]) == np.shape(K[key])
        np.testing.assert_allclose(A[key], K[key], atol=1e-14)
    np.testing.assert_allclose(A[[4, 0], [1, 2, 2]], K[np.ix_([4, 0], [1, 2, 2])], atol=1e-14)
    np.testing.assert_allclose(A.diagonal(), K.diagonal(), atol=1e-14)
    np.testing.assert_allclose(A @ np.ones(K.shape[1]), K.sum(axis=1), atol=1e-13)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(A)).toarray(), A.toarray())
    with pytest.raises(IndexError):
        A[12, 0]


def test_later_edits_do_not_reach_it(rng):
    X, kernel = rng.normal(size=(5, 2)), kernels.Gaussian(0.3)
    A, K = GramOperator(X, kernel=kernel), gaussian(X, X)
    X[:] = 0
    kernel.set_params(gamma=9)
    np.testing.assert_allclose(A[:, :], K)


def test_scipy_solves_with_it(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    A, K = GramOperator(X, kernel="rbf", gamma=0.3), gaussian(X, X).astype(float)
    shifted = A + linalg.aslinearoperator(sparse.eye_array(300))
    solution, top = np.linalg.solve(K + np.eye(300), y), np.linalg.eigvalsh(K)[-3:]
    for solve in linalg.cg, linalg.minres:
        np.testing.assert_allclose(solve(shifted, y, rtol=1e-13)[0], solution, atol=1e-8)
    np.testing.assert_allclose(linalg.eigsh(A, 3)[0], top)
    np.testing.assert_allclose(np.sort(linalg.lobpcg(A, X, maxiter=300)[0]), top)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("rows", [1, 2, 3, 401])
@pytest.mark.parametrize("width", [2, 4, 5, 50])
def test_few_rows_and_few_columns(rng, dtype, rows, width):
    X, Y = (rng.normal(size=(n, 3)).astype(dtype) for n in (rows, 700))
    for other in X, Y:
        A, K = mercer.GramOperator(X, other), X.astype(float) @ other.T.astype(float)
        for operator, matrix in (A, K), (A.T, K.T):
            V = rng.random((matrix.shape[1], width)).astype(dtype)
            bound = 30 * np.finfo(dtype).eps * (abs(matrix) @ V).max()
            assert abs(operator @ V - matrix @ V).max() <= bound


def test_white_noise_is_in_every_block_that_crosses_the_diagonal(rng):
    X, kernel = rng.normal(size=(9, 2)), RBF() + WhiteKernel(0.5)
    np.testing.assert_allclose(GramOperator(X, kernel=kernel)[1:3, :4], kernel(X)[1:3, :4])


@pytest.mark.skipif(np.lib.NumpyVersion(scipy.__version__) < "1.18.0", reason="has no batches")
@columns_are_deprecated
@pytest.mark.parametrize("n_cols", [None, 1, 7])
@pytest.mark.parametrize("batch", [(0,), (1,), (5,), (7,), (5, 5), (2, 1, 3)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_batches_are_as_for_a_dense_operator(rng, n_cols, batch, unit):
    X, Y = rng.normal(size=(5, 3)), n_cols and rng.normal(size=(n_cols, 3))
    A = GramOperator(X, Y, "rbf", gamma=0.3)
    dense = linalg.aslinearoperator(gaussian(X, X if Y is None else Y).astype(float))
    m, n = A.shape
    for shape, multiply in [
        ((n,), lambda A, v: A.matvec(v)),
        ((m,), lambda A, v: A.rmatvec(v)),
        ((m,), lambda A, v: A.T.matvec(v)),
        ((n,), lambda A, v: (A.H @ (2 * A)).matvec(v)),
        ((n, n), lambda A, V: A.matmat(V)),
        ((m, 2), lambda A, V: A.rmatmat(V)),
        ((n, 1), lambda A, V: A @ V),
        ((3, m), lambda A, V: V @ A),
    ]:
        V = unit * rng.normal(size=batch + shape)
        np.testing.assert_allclose(multiply(A, V), multiply(dense, V), atol=1e-13, strict=True)


@columns_are_deprecated
@pytest.mark.skipif(np.lib.NumpyVersion(scipy.__version__) >= "1.20.0", reason="has no columns")
def test_matvec_takes_a_column(rng):
    X, Y, v = rng.normal(size=(5, 3)), rng.normal(size=(7, 3)), rng.normal(size=(7, 1))
    A, expected = GramOperator(X, Y, "rbf", gamma=0.3), gaussian(X, Y).astype(float) @ v
    for result in A.matvec(v), A.T.rmatvec(v):
        np.testing.assert_allclose(result, expected, atol=1e-14, strict=True)
