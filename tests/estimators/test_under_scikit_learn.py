"""scikit-learn's own estimators, given our kernel objects, call them on whole blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import SpectralClustering
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise_kernels
from sklearn.svm import SVC, SVR, OneClassSVM

from mercer import kernels

OURS = {"kernel": kernels.Gaussian(0.5)}
NAMED = {"kernel": "rbf", "gamma": 0.5}


@pytest.fixture
def blocks(monkeypatch):
    """The shape of each matrix that a Gaussian kernel is asked for."""
    shapes, formula = [], kernels.Gaussian.formula
    monkeypatch.setattr(
        kernels.Gaussian, "formula", lambda k, pair: shapes.append(pair.shape) or formula(k, pair)
    )
    return shapes


@pytest.mark.parametrize(
    ("estimator", "options", "theirs", "method", "shapes"),
    [
        (SVC, {"tol": 1e-9}, NAMED, "decision_function", [(60, 60), (20, 60)]),
        (SVR, {"tol": 1e-9}, NAMED, "predict", [(60, 60), (20, 60)]),
        (OneClassSVM, {"tol": 1e-9}, NAMED, "decision_function", [(60, 60), (20, 60)]),
        (KernelRidge, {}, NAMED, "predict", [(60, 60), (20, 60)]),
        (KernelPCA, {"n_components": 3}, NAMED, "transform", [(60, 60), (20, 60)]),
        (
            Nystroem,
            {"n_components": 10, "random_state": 0},
            NAMED,
            "transform",
            [(10, 10), (20, 10)],
        ),
        (
            GaussianProcessRegressor,
            {"optimizer": None, "alpha": 0.1},
            {"kernel": RBF()},
            "predict",
            [(60, 60), (60, 60), (20, 60)],
        ),
        (
            GaussianProcessClassifier,
            {"optimizer": None},
            {"kernel": RBF()},
            "predict_proba",
            [(60, 60), (60, 60), (60, 20), (20, 20)],
        ),
    ],
)
def test_estimators(estimator, options, theirs, method, shapes, blocks, rng):
    X, queries = rng.normal(size=(60, 3)), rng.normal(size=(20, 3))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    results = [
        getattr(estimator(**options, **k).fit(X, y), method)(queries) for k in (OURS, theirs)
    ]
    assert_allclose(*results, atol=1e-6)
    assert blocks == shapes


def test_spectral_clustering(blocks, rng):
    X = rng.normal(size=(60, 2)) / 2 + np.repeat([[0, 0], [3, 0]], 30, axis=0)
    labels = SpectralClustering(2, affinity=OURS["kernel"], random_state=0).fit_predict(X)
    assert (labels == labels[0]).tolist() == [True] * 30 + [False] * 30
    assert blocks == [(60, 60)]


def test_slices_from_threads(blocks, rng):
    X = rng.normal(size=(60, 3))
    actual = pairwise_kernels(X, metric=OURS["kernel"], n_jobs=2)
    assert_allclose(actual, pairwise_kernels(X, metric="rbf", gamma=0.5), atol=1e-13)
    assert blocks == [(60, 30)] * 2
