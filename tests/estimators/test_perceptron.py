import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from mercer import KernelPerceptron


def textbook(K, signs, orders, eta0=1, budget=None):
    """The last and the mean model, each as coefficients with the intercept in the last row."""
    model = np.zeros((len(K) + 1, signs.shape[1]))
    total, visits, when = model.copy(), 0, model[:-1, 0].copy()
    for passes, order in enumerate(orders, 1):  # noqa: B007
        clean = True
        for i in order:
            step = eta0 * signs[i] * (signs[i] * (K[i] @ model[:-1] + model[-1]) <= 0)
            model[[i, -1]] += step
            clean &= not step.any()
            when[i] += visits * abs(step).sum()
            older = [j for j in np.flatnonzero(model[:-1].any(axis=1)) if j != i] if budget else []
            if budget and step.any() and len(older) >= budget:
                drop = min(
                    older,
                    key=lambda j: (K[j, j] * model[j] @ model[j], when[j] / abs(model[j]).sum()),
                )
                model[drop] = total[drop] = when[drop] = 0
            total += model
            visits += 1
        if clean:
            break
    return model, total / visits, passes


def problem(rng, n, n_classes):
    X = rng.normal(size=(n, 3))
    y = (np.arctan2(X[:, 0], X[:, 1] + rng.normal(0, 0.3, n)) % 2 * n_classes / 2).astype(int)
    signs = np.where(y[:, None] == np.arange(n_classes), 1, -1)
    return X, y, signs[:, 1:] if n_classes == 2 else signs


def assert_is_model(model, expected):
    support = np.flatnonzero(expected[:-1].any(axis=1))
    np.testing.assert_array_equal(model.support_, support)
    np.testing.assert_allclose(model.dual_coef_.T, expected[support], atol=1e-10)
    np.testing.assert_allclose(model.intercept_, expected[-1], atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_it_is_the_textbook_algorithm(rng, n_classes, average, shuffle):
    X, y, signs = problem(rng, 900, n_classes)
    random = np.random.RandomState(7)
    orders = [random.permutation(900) if shuffle else range(900) for _ in range(4)]
    expected = textbook(rbf_kernel(X, gamma=1), signs, orders, eta0=0.5)[average]
    model = KernelPerceptron(
        "rbf", gamma=1, max_iter=4, eta0=0.5, shuffle=shuffle, average=average, random_state=7
    ).fit(X, y)
    assert_is_model(model, expected)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
    scores = rbf_kernel(X[:9] + 1, X, gamma=1) @ expected[:-1] + expected[-1]
    np.testing.assert_allclose(model.decision_function(X[:9] + 1), scores.squeeze(), atol=1e-10)


def test_ties_are_mistakes_and_a_clean_pass_is_the_last(rng):
    X = rng.integers(-3, 4, (300, 3))
    y = X @ [2, -1, 1] > 0
    expected, _, passes = textbook(X @ X.T, 2 * y[:, None] - 1, [range(300)] * 500)
    model = KernelPerceptron(max_iter=500, shuffle=False, average=False).fit(X, y)
    assert_is_model(model, expected)
    assert model.n_iter_ == passes < 500
    assert model.score(X, y) == 1


@pytest.mark.parametrize("budget", [1, 25])
def test_budget(rng, budget):
    X, y, signs = problem(rng, 300, 3)
    expected = textbook(rbf_kernel(X), signs, [range(300)] * 2, budget=budget)[1]
    model = KernelPerceptron("rbf", max_iter=2, shuffle=False, budget=budget).fit(X, y)
    assert_is_model(model, expected)
    assert len(model.support_) == budget


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array, pd.DataFrame])
def test_partial_fit_continues_the_pass(rng, layout):
    X, y, signs = problem(rng, 400, 3)
    model = KernelPerceptron("rbf")
    for part in np.split(np.arange(400), [1, 150, 151]):
        model.partial_fit(layout(X[part]), y[part], classes=[2, 0, 1])
    assert_is_model(model, textbook(rbf_kernel(X), signs, [range(400)])[1])
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(layout(X[:1]), [7])


def test_precomputed_with_string_labels(rng):
    X, y, _ = problem(rng, 200, 3)
    labels = np.array(["a", "b", "c"])[y]
    direct = KernelPerceptron("rbf").fit(X, labels)
    precomputed = KernelPerceptron("precomputed").fit(rbf_kernel(X), labels)
    np.testing.assert_array_equal(precomputed.predict(rbf_kernel(-X, X)), direct.predict(-X))
    assert set(direct.predict(X)) == {"a", "b", "c"}
