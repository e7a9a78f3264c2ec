"""Ridge, PCA and the perceptron on tables that scikit-learn can still fit."""

import numpy as np
import pytest
from sklearn import decomposition, kernel_ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import mercer

RIDGES = {"mercer": mercer.KernelRidge, "scikit-learn": kernel_ridge.KernelRidge}
both = pytest.mark.parametrize("contender", RIDGES)


@pytest.fixture(scope="module")
def first_answers():
    """The first contender's answer to each row, which the others must match."""
    return {}


@both
@pytest.mark.parametrize(
    ("table", "n", "gamma", "alpha", "goal"),
    [
        ("california", 15_000, 0.25, 0.3, "10x"),
        ("kin40k", 15_000, 0.2, 0.01, "5x"),
        ("diamonds", 100, 0.1, 1, "1x"),
        ("diamonds", 500, 3, 1e-6, "1x"),
        ("flights", 2000, 0.5, 1e-4, "1x"),
        ("kin40k", 5000, 0.05, 1e-6, "1x"),
    ],
)
def test_ridge(measure, datasets, first_answers, contender, table, n, gamma, alpha, goal):
    X, y = datasets.table(table)
    model = RIDGES[contender](alpha, kernel="rbf", gamma=gamma)
    title = f"Ridge, {n:,} of {table}, gamma {gamma}, alpha {alpha}"
    rounds = 20 if n < 1000 else 1 if contender != "mercer" and n > 10_000 else 2
    measure(title, lambda: model.fit(X[:n], y[:n]), goal, rounds)
    if n > 10_000:
        peak = f"{measure.row.peak_bytes[contender] / 1e6:.0f} MB"
        measure.note(f"{model.n_iter_} steps" if contender == "mercer" else peak)
        predictions = measure(
            f"Predicting 5,000 of {table}", lambda: model.predict(X[-5000:]), "6x"
        )
        measure(f"Predicting 1 of {table}", lambda: model.predict(X[-1:]), "3x", 5, 100)
    else:
        predictions = model.predict(X[-5000:])
    expected = first_answers.setdefault(title, predictions)
    np.testing.assert_allclose(predictions, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("contender", ["mercer", "arpack", "randomized"])
def test_pca(measure, datasets, first_answers, contender):
    X = datasets.table("letter")[0][:10_000]
    # The third solver, "dense", takes over a minute.
    if contender == "mercer":
        model = mercer.KernelPCA(20, kernel="rbf")
    else:
        model = decomposition.KernelPCA(20, kernel="rbf", eigen_solver=contender, random_state=0)
    measure("PCA, 10,000 of letter, 20 components", lambda: model.fit(X), "5x", rounds=2)
    expected = first_answers.setdefault("pca", model.eigenvalues_)
    np.testing.assert_allclose(
        model.eigenvalues_, expected, 1e-3 if contender == "randomized" else 1e-8
    )


@pytest.mark.parametrize("contender", ["mercer", "GridSearchCV"])
@pytest.mark.parametrize("n", [2000, 5000])
def test_twenty_alphas(measure, datasets, contender, n):
    X, y = datasets.table("kin40k")
    alphas = np.logspace(-4, 1, 20)
    if contender == "mercer":
        model = mercer.KernelRidgeCV(alphas, kernel="rbf", gamma=0.2)
    else:
        model = GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf", gamma=0.2), {"alpha": alphas})
    rounds = 2 if contender == "mercer" else 1
    measure(f"20 alphas, {n:,} of kin40k", lambda: model.fit(X[:n], y[:n]), "15x", rounds)
    score = model.score(X[-5000:], y[-5000:])
    measure.note(f"R2 {score:.3f}")
    assert score > 0.8


def numpy_perceptron(X, y, orders):
    """Scores are updated on a mistake, which is far faster than a dot product on each visit."""
    K, signs = rbf_kernel(X, gamma=0.25), np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    scores, bias = np.zeros(signs.shape[::-1]), np.zeros(signs.shape[1])
    mean = np.zeros_like(scores)
    for visit, i in enumerate(orders):
        for c in np.flatnonzero(signs[i] * (scores[:, i] + bias) <= 0):
            scores[c] += signs[i, c] * K[i]
            bias[c] += signs[i, c]
            mean[c, i] += signs[i, c] * (1 - visit / len(orders))
    return mean


@pytest.mark.parametrize("contender", ["mercer", "NumPy"])
def test_perceptron(measure, datasets, contender):
    X, y = datasets.table("letter")
    train, test = slice(16_000), slice(16_000, None)
    title = "Perceptron, letter, 10 passes"
    if contender == "mercer":
        model = mercer.KernelPerceptron("rbf", gamma=0.25, max_iter=10)
        predictions = measure(title, lambda: model.fit(X[train], y[train]), "5x").predict(X[test])
    else:
        random = np.random.RandomState(0)
        orders = np.concatenate([random.permutation(16_000) for _ in range(10)])
        coef = measure(title, lambda: numpy_perceptron(X[train], y[train], orders), "5x", 1)
        scores = (rbf_kernel(X[test], X[train], 0.25) + 1) @ coef.T
        predictions = np.unique(y)[scores.argmax(axis=1)]
    accuracy = np.mean(predictions == y[test])
    measure.note(f"{accuracy:.1%} right")
    assert accuracy > (0.95 if datasets.is_real("letter") else 0.5)
