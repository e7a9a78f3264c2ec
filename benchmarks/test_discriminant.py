import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

import mercer

GAMMA, ALPHA = 0.2, 0.01
ROWS, SAMPLE = 10_000, 4_000


def dense_eigenproblem(X, y):
    """The textbook dual: the scatter matrices of the kernel's columns."""
    K, (classes, codes) = rbf_kernel(X, gamma=GAMMA), np.unique(y, return_inverse=True)
    means = np.array([K[y == label].mean(axis=0) for label in classes])
    between = (means - K.mean(axis=0)) * np.sqrt(np.bincount(codes))[:, None]
    K -= means[codes]
    within = K.T @ K + ALPHA * np.eye(len(X))
    top = len(X) - len(classes) + 1, len(X) - 1
    coef = linalg.eigh(between.T @ between, within, subset_by_index=top)[1]
    return lambda Z: classes[cdist(rbf_kernel(Z, X, GAMMA) @ coef, means @ coef).argmin(axis=1)]


# kfda 0.1.1 is no contender: it passes an np.matrix to scikit-learn, which refuses it.
@pytest.mark.parametrize("contender", ["mercer", "SciPy"])
def test_letter(measure, contender, datasets):
    X, y = datasets.table("letter")
    title, goal = "Discriminant, 10,000 of letter", "10x"
    if contender == "mercer":
        model = mercer.KernelDiscriminantAnalysis(alpha=ALPHA, gamma=GAMMA)
        predict = measure(title, lambda: model.fit(X[:ROWS], y[:ROWS]), goal, rounds=2).predict
    else:
        sample, scale = (X[:SAMPLE], y[:SAMPLE]), (ROWS / SAMPLE) ** 3
        predict = measure(title, lambda: dense_eigenproblem(*sample), goal, rounds=1, scale=scale)
        measure.note("4,000 rows, and the time scaled by the cube")
    accuracy = np.mean(predict(X[16_000:]) == y[16_000:])
    measure.note(f"accuracy {accuracy:.3f}")
    assert accuracy > (0.85 if datasets.is_real("letter") else 0.3)


@pytest.mark.parametrize("contender", ["mercer"])
def test_shuttle(measure, contender, datasets):
    X, y = datasets.table("shuttle")
    model = mercer.KernelDiscriminantAnalysis(alpha=0.1, gamma=1 / 9)
    title = "Discriminant, all 58,000 of shuttle, max_memory 1.5 GB"
    with mercer.config_context(max_memory=1.5e9):
        measure(title, lambda: model.fit(X, y), "under 2 GB", rounds=1)
    accuracy = model.score(X[::10], y[::10])
    measure.note(f"training accuracy {accuracy:.3f}")
    assert accuracy > 0.8
