"""Gram matrices, products and centering. Output allocation is part of every time."""

import functools
import os

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.preprocessing import KernelCenterer, normalize

import mercer
from mercer import kernels
from mercer._engine.driver import Each
from mercer._runtime.execution import run

N = 10_000
TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
precisions = pytest.mark.parametrize("dtype", list(TOLERANCE))


def contenders(*peers):
    return pytest.mark.parametrize("contender", ["mercer", *peers])


def rows(datasets, features, dtype):
    if features == 784:
        X = datasets.table("fashion")[0][: 2 * N]
    else:
        X = np.random.default_rng(features).normal(size=(2 * N, features))
    return X[:N].astype(dtype), X[N:].astype(dtype)


def exact_rows(X, Y, gamma, metric="sqeuclidean"):
    return np.exp(-gamma * cdist(X[::500], X if Y is None else Y, metric))


def torch_gram(X, Y, gamma):
    torch = pytest.importorskip("torch")
    X, Y = torch.from_numpy(X), torch.from_numpy(X if Y is None else Y)
    K = -gamma * (X * X).sum(1)[:, None] - gamma * (Y * Y).sum(1)
    return K.addmm_(X, Y.T, alpha=2 * gamma).exp_().numpy()


def onedal_gram(X, Y, gamma):
    daal4py = pytest.importorskip("daal4py")
    precision = "double" if X.dtype == np.float64 else "float"
    algorithm = daal4py.kernel_function_rbf(fptype=precision, sigma=(2 * gamma) ** -0.5)
    return algorithm.compute(X, X if Y is None else Y).values


GRAMS = {
    "mercer": lambda X, Y, gamma: mercer.gram(X, Y, "rbf", gamma=gamma),
    "scikit-learn": rbf_kernel,
    "PyTorch": torch_gram,
    "oneDAL": onedal_gram,
}
GRAM_GOALS = {3: ("4x", "4x"), 16: ("4x", "4x"), 100: ("2x", "3.5x"), 784: ("", "1.8x")}


@contenders("oneDAL", "PyTorch", "scikit-learn")
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("features", GRAM_GOALS)
@precisions
def test_gram(measure, datasets, contender, dtype, features, symmetric):
    X, Y = rows(datasets, features, dtype)
    Y, gamma = None if symmetric else Y, 1 / features
    K = measure(
        f"k({'X' if symmetric else 'X, Y'}), {features} features, {dtype}",
        lambda: GRAMS[contender](X, Y, gamma),
        GRAM_GOALS[features][symmetric],
        rounds=2 if contender == "scikit-learn" or features == 784 else 4,
    )
    # Peers are not held to our contract: they do not guard against cancellation.
    tolerance = TOLERANCE[dtype] * (1 if contender == "mercer" else 100)
    np.testing.assert_allclose(K[::500], exact_rows(X, Y, gamma), rtol=0, atol=tolerance)


@contenders("bare gemm")
@precisions
def test_against_gemm(measure, datasets, contender, dtype):
    X, Y = rows(datasets, 784, dtype)
    is_ours = contender == "mercer"
    work = (lambda: kernels.Gaussian()(X, Y)) if is_ours else (lambda: X @ Y.T)
    K = measure(f"k(X, Y) against X @ Y.T, 784 features, {dtype}", work, "0.91x")
    expected = exact_rows(X, Y, 1 / 784) if is_ours else X[::500].astype(float) @ Y.T
    np.testing.assert_allclose(K[::500], expected, atol=TOLERANCE[dtype] * expected.max())


@contenders("touching its pages")
@precisions
def test_against_allocation(measure, datasets, contender, dtype):
    X, _ = rows(datasets, 3, dtype)

    def touch():
        K = np.empty((N, N), dtype)
        run(Each(lambda band: K[500 * band : 500 * (band + 1), ::500].fill(1), N // 500, 1))
        return K

    work = (lambda: kernels.Gaussian()(X)) if contender == "mercer" else touch
    assert measure(f"k(X) against a new array, 3 features, {dtype}", work, rounds=6)[0, 0] == 1


def torch_product(X, v, gamma):
    torch = pytest.importorskip("torch")
    X, v = torch.from_numpy(X), torch.from_numpy(v)
    norms, band = -gamma * (X * X).sum(1), torch.empty(125, N, dtype=X.dtype)
    parts = []
    for block, own in zip(X.split(125), norms.split(125), strict=True):
        torch.add(own[:, None], norms, out=band)
        parts.append(band.addmm_(block, X.T, alpha=2 * gamma).exp_() @ v)
    return torch.cat(parts).numpy()


def keops_product(X, v, gamma):
    LazyTensor = pytest.importorskip("pykeops.numpy").LazyTensor
    squared = LazyTensor(X[:, None, :]).sqdist(LazyTensor(X[None, :, :]))
    return ((-gamma * squared).exp() @ v[:, None])[:, 0]


PRODUCTS = {
    "mercer": lambda X, v, gamma: mercer.GramOperator(X, kernel="rbf", gamma=gamma) @ v,
    "PyTorch": torch_product,
    "KeOps": keops_product,
}


@contenders("PyTorch", "KeOps")
@pytest.mark.parametrize("features", [3, 16, 100])
@precisions
def test_product(measure, datasets, contender, dtype, features):
    if contender == "KeOps" and features == 100:
        pytest.skip("KeOps is for few features")
    X, Y = rows(datasets, features, dtype)
    v = abs(Y[:, 0])
    result = measure(
        f"Symmetric K v, {features} features, {dtype}",
        lambda: PRODUCTS[contender](X, v, 1 / features),
        "6x" if features <= 16 else "3x",
        rounds=4,
    )
    expected = exact_rows(X, None, 1 / features) @ v
    np.testing.assert_allclose(result[::500], expected, rtol=10 * TOLERANCE[dtype])


@contenders("KernelCenterer")
@precisions
def test_centering(measure, datasets, contender, dtype):
    K = kernels.Gaussian()(rows(datasets, 16, dtype)[0])
    means = K.mean(axis=0, dtype=float)
    expected = K[::500] - means[::500, None] - means + means.mean()
    work = {
        "mercer": lambda: mercer.center(K, out=K),
        "KernelCenterer": lambda: KernelCenterer().fit(K).transform(K, copy=False),
    }[contender]
    result = measure(f"Centering in place, {dtype}", work, "4x", rounds=4)
    np.testing.assert_allclose(result[::500], expected, atol=TOLERANCE[dtype])


@contenders("scikit-learn")
@precisions
def test_laplacian(measure, datasets, contender, dtype):
    X, _ = rows(datasets, 50, dtype)
    function = kernels.Laplacian() if contender == "mercer" else laplacian_kernel
    rounds = 4 if contender == "mercer" else 1
    K = measure(f"Laplacian k(X), 50 features, {dtype}", lambda: function(X), "10x", rounds)
    np.testing.assert_allclose(K[::500], exact_rows(X, X, 0.02, "cityblock"), atol=TOLERANCE[dtype])


@contenders("scikit-learn")
@pytest.mark.parametrize("interface", ["k(X)", 'gram(X, kernel="rbf")'])
def test_small_call(measure, contender, interface):
    X = np.random.default_rng(0).normal(size=(50, 10))
    ours = (
        kernels.Gaussian() if interface == "k(X)" else functools.partial(mercer.gram, kernel="rbf")
    )
    function = ours if contender == "mercer" else rbf_kernel
    K = measure(f"{interface}, 50 x 10", lambda: function(X), "10x", rounds=10, iterations=200)
    np.testing.assert_allclose(K, np.exp(-cdist(X, X, "sqeuclidean") / 10))


@contenders("scikit-learn")
@pytest.mark.parametrize("symmetric", [False, True])
@precisions
def test_sparse(measure, contender, dtype, symmetric):
    random = np.random.default_rng(0)
    words = (50_000 ** random.random(2 * N * 120)).astype(int) - 1  # Zipf's law
    documents = np.repeat(np.arange(2 * N), 120)
    both = normalize(sparse.csr_array((np.log(2.0 + words), (documents, words)))).astype(dtype)
    X, Y = both[:N], None if symmetric else both[N:]
    title = f"k({'X' if symmetric else 'X, Y'}), sparse, 120 of 50,000 words, {dtype}"
    K = measure(title, lambda: GRAMS[contender](X, Y, 1), "3x", rounds=2)
    expected = rbf_kernel(X[::500].astype(float), (X if symmetric else Y).astype(float), 1)
    np.testing.assert_allclose(K[::500], expected, atol=TOLERANCE[dtype])


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
@contenders("one thread")
@pytest.mark.parametrize("features", [16, 100])
def test_threads(measure, datasets, contender, features):
    X, _ = rows(datasets, features, "float64")
    with mercer.config_context(n_threads=2 if contender == "mercer" else 1):
        title = f"Two threads, k(X), {features} features"
        K = measure(title, lambda: kernels.Gaussian()(X), "1.8x", rounds=6)
    np.testing.assert_allclose(K[::500], exact_rows(X, X, 1 / features), atol=1e-12)


@contenders("ordinary data")
@pytest.mark.parametrize("clusters", [2, 10])
@precisions
def test_guard(measure, datasets, contender, dtype, clusters):
    X, Y = rows(datasets, 300, dtype)
    if contender == "mercer":
        X += 1e4 * Y[np.random.default_rng(0).integers(clusters, size=N)]
    title = f"{clusters} far-apart clusters, 300 features, {dtype}"
    K = measure(title, lambda: kernels.Gaussian()(X), "0.5x", rounds=2)
    np.testing.assert_allclose(K[::500], exact_rows(X, X, 1 / 300), atol=TOLERANCE[dtype])
