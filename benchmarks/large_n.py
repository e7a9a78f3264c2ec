"""Fits far past scikit-learn's reach. They take 20 minutes, and run only if this file is named."""

import numpy as np
import pytest
from sklearn import kernel_approximation, kernel_ridge, linear_model
from sklearn.pipeline import make_pipeline

import mercer

OURS, THEIRS = "mercer", "scikit-learn"


def check_exact(measure, model, X, y):
    """The equations hold on a sample of the rows, by a kernel that is not ours."""
    rows = np.arange(0, len(X), len(X) // 50)
    fitted = [np.exp(-model.gamma * ((X - X[i]) ** 2).sum(axis=1)) @ model.dual_coef_ for i in rows]
    residuals = y[rows] - fitted - model.intercept_ - model.alpha * model.dual_coef_[rows]
    assert abs(residuals).max() < 1e-5
    measure.note(f"{model.solver_}, {model.n_iter_} steps, residual {model.residual_:.0e}")


def note_score(measure, model, X, y):
    score = model.score(X[-3000:], y[-3000:])
    measure.note(f"test score {score:.4f}")
    return score


@pytest.mark.parametrize(
    ("contender", "n"),
    [(OURS, n) for n in (2000, 5000, 15_000, 50_000)] + [(THEIRS, n) for n in (2000, 5000, 15_000)],
)
def test_diamonds(measure, datasets, contender, n):
    X, y = datasets.table("diamonds")
    ridge = mercer.KernelRidge if contender == OURS else kernel_ridge.KernelRidge
    model = ridge(0.1, kernel="rbf", gamma=0.1)
    goal = "scikit-learn's time for 15,000; 2 GB" if n == 50_000 else ""
    with mercer.config_context(max_memory=1.9e9):
        measure(f"Ridge, {n:,} of diamonds", lambda: model.fit(X[:n], y[:n]), goal, rounds=1)
    measure.plot(n)
    if contender == OURS:
        check_exact(measure, model, X[:n], y[:n])
    assert note_score(measure, model, X, y) > 0.8


@pytest.mark.parametrize("contender", [OURS, "scikit-learn on 20,000"])
def test_fashion(measure, datasets, contender):
    X, y = datasets.table("fashion")
    targets = np.where(y[:, None] == np.arange(10), 1.0, -1.0)
    title, options = "Classifier, 60,000 of Fashion-MNIST", {"kernel": "rbf", "gamma": 1 / 784}
    if contender == OURS:
        model = mercer.KernelRidgeClassifier(1, **options)
        measure(title, lambda: model.fit(X[:60_000], y[:60_000]), "0.5x", rounds=1)
        check_exact(measure, model, X[:60_000], targets[:60_000])
        predictions = model.predict(X[60_000:])
    else:
        model = kernel_ridge.KernelRidge(1, **options)
        measure(title, lambda: model.fit(X[:20_000], targets[:20_000]), "0.5x", rounds=1)
        predictions = model.predict(X[60_000:]).argmax(axis=1)
    accuracy = np.mean(predictions == y[60_000:])
    measure.note(f"{accuracy:.1%} right")
    assert accuracy > 0.8


@pytest.mark.parametrize("contender", [OURS])
def test_perceptron(measure, datasets, contender):
    X, y = datasets.table("fashion")
    model = mercer.KernelPerceptron("rbf", max_iter=1)
    title = "Perceptron, one pass over 60,000 of Fashion-MNIST"
    measure(title, lambda: model.fit(X[:60_000], y[:60_000]), "2 GB", rounds=1)
    accuracy = model.score(X[60_000:], y[60_000:])
    measure.note(f"{accuracy:.1%} right")
    assert accuracy > 0.8


@pytest.mark.parametrize("contender", [OURS, "Nystroem + Ridge"])
def test_nystroem(measure, datasets, contender):
    X, y = datasets.table("flights")
    options = {"kernel": "rbf", "gamma": 0.05, "n_components": 2000, "random_state": 0}
    if contender == OURS:
        model = mercer.KernelRidge(0.1, solver="nystroem", fit_intercept=True, **options)
    else:
        model = make_pipeline(kernel_approximation.Nystroem(**options), linear_model.Ridge(0.1))
    title = "Nystroem ridge, 300,000 of flights, 2,000 centres"
    measure(title, lambda: model.fit(X[:300_000], y[:300_000]), "8x; 1 GB", rounds=1)
    assert note_score(measure, model, X, y) > 0


@pytest.mark.parametrize("contender", [OURS])
def test_pca(measure, datasets, contender):
    X = datasets.table("flights")[0][:100_000]
    model = mercer.KernelPCA(5, kernel="rbf", gamma=0.05)
    measure("PCA, 100,000 of flights, 5 components", lambda: model.fit(X), "1 GB", rounds=1)
    projections = model.eigenvectors_[:500] * np.sqrt(model.eigenvalues_)
    np.testing.assert_allclose(model.transform(X[:500]), projections, atol=1e-7)


@pytest.mark.parametrize("contender", [OURS, "one product"])
def test_flights(measure, datasets, contender):
    X, y = datasets.table("flights")
    title, n = "Ridge, 300,000 of flights", 300_000
    if contender == OURS:
        model = mercer.KernelRidge(0.1, kernel="rbf", gamma=0.05)
        measure(title, lambda: model.fit(X[:n], y[:n]), "0.04x; 8 GB", rounds=1)
        check_exact(measure, model, X[:n], y[:n])
        note_score(measure, model, X, y)
    else:
        operator = mercer.GramOperator(X[:n], kernel="rbf", gamma=0.05)
        product = measure(title, lambda: operator @ y[:n], "0.04x; 8 GB", rounds=1)
        assert product[0] == pytest.approx(np.exp(-0.05 * ((X[:n] - X[0]) ** 2).sum(1)) @ y[:n])
