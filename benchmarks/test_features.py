"""Kernels with explicit features, beside NumPy on those features."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import mercer
from mercer import geometry, kernels

both = pytest.mark.parametrize("contender", ["mercer", "NumPy"])
ROWS = 200_000


@pytest.fixture(scope="module")
def flights(datasets):
    """With columns on scales from 0.01 to a million, as raw tables have them."""
    X, y = datasets.table("flights")
    return X[:ROWS] * np.geomspace(1e-2, 1e6, X.shape[1]), y[:ROWS]


@both
def test_ridge(measure, flights, contender):
    X, y = flights
    title, goal = "Linear ridge, 200,000 x 10 of flights", "0.33x"
    if contender == "mercer":
        coef = measure(title, lambda: mercer.KernelRidge().fit(X, y), goal, 9).coef_
    else:
        coef = measure(title, lambda: np.linalg.lstsq(X, y), goal, 9)[0]
    padded = np.vstack([X, np.eye(X.shape[1]) * (contender == "mercer")])
    expected = np.linalg.lstsq(padded, np.append(y, np.zeros(X.shape[1])))[0]
    np.testing.assert_allclose(X @ coef, X @ expected, atol=1e-6)


@both
@pytest.mark.parametrize("columns", ["standardised", "uneven"])
def test_pca(measure, datasets, flights, contender, columns):
    X = flights[0] if columns == "uneven" else datasets.table("flights")[0][:ROWS]
    title, goal = f"Linear PCA, all components, the same with {columns} columns", "0.33x"

    def by_numpy():
        return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[1] ** 2

    if contender == "mercer":
        values = measure(title, lambda: mercer.KernelPCA().fit(X), goal, 9).eigenvalues_
    else:
        values = measure(title, by_numpy, goal, 9)
    np.testing.assert_allclose(values, by_numpy(), rtol=1e-6)


def numpy_alignment(X, Y, unbiased):
    X, Y, n = X - X.mean(axis=0), Y - Y.mean(axis=0), len(X)
    u, v = (np.einsum("ij,ij->i", Z, Z) if unbiased else np.zeros(1) for Z in (X, Y))

    def hsic(A, B, a, b):
        return ((A.T @ B) ** 2).sum() + a.sum() * b.sum() / (n - 1) / (n - 2) - n / (n - 2) * a @ b

    return hsic(X, Y, u, v) / np.sqrt(hsic(X, X, u, u) * hsic(Y, Y, v, v))


@both
@pytest.mark.parametrize("unbiased", [False, True])
def test_alignment(measure, contender, unbiased):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 128))
    Y = np.maximum(X @ rng.normal(size=(128, 128)), 0)
    title = f"Linear alignment, 20,000 x 128, unbiased={unbiased}"
    if contender == "mercer":
        value = measure(
            title, lambda: geometry.alignment(X, Y, kernel="linear", unbiased=unbiased), "0.5x", 9
        )
    else:
        value = measure(title, lambda: numpy_alignment(X, Y, unbiased), "0.5x", 9)
    assert value == pytest.approx(numpy_alignment(X, Y, unbiased), rel=1e-10)


@pytest.mark.parametrize("contender", ["mercer", "CountVectorizer + Ridge"])
@pytest.mark.parametrize("n", [50_000, 100_000, 200_000])
def test_spectrum_ridge(measure, contender, n):
    rng = np.random.default_rng(0)
    letters = np.frombuffer(b"acgt", np.uint8)[rng.integers(0, 4, (n, 100))]
    X = [row.tobytes().decode() for row in letters]
    y = np.array([text.count("gata") for text in X]) + rng.normal(0, 0.1, n)
    model = mercer.KernelRidge(kernel=kernels.Spectrum(6))
    if contender != "mercer":
        counts = CountVectorizer(analyzer="char", ngram_range=(6, 6), dtype=float)
        model = make_pipeline(counts, Ridge(fit_intercept=False, tol=1e-8))
    title = f"Spectrum(6) ridge, {n:,} strings of 100 letters"
    measure(title, lambda: model.fit(X, y), "linear in n", 2 if contender == "mercer" else 1)
    assert model.score(X[:2000], y[:2000]) > 0.9
