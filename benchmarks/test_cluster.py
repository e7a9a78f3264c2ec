"""Two Dask workers of one thread each, against two threads in one process."""

import dask.array as da
import numpy as np
import pytest
from cluster import local_client
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import mercer

ROWS, GAMMA = 50_000, 0.1
GOAL = "0.77x: within 1.3x of the threads"

pytestmark = pytest.mark.parametrize("contender", ["mercer", "two local threads"])


@pytest.fixture(scope="module")
def client():
    with local_client() as client, client.as_current():
        client.run(mercer.gram, [[1.0]])  # imports are no part of a product
        yield client


@pytest.fixture
def problem(client, datasets, contender):
    X, y = (part[:ROWS] for part in datasets.table("diamonds"))
    with mercer.config_context(n_threads=2):
        yield X, da.from_array(X, chunks=(5000, -1)) if contender == "mercer" else X, y


@pytest.mark.parametrize("width", [1, 16])
def test_product(measure, problem, width):
    X, given, _ = problem
    V = np.random.default_rng(0).normal(size=(ROWS, width))
    A = mercer.GramOperator(given, kernel="rbf", gamma=GAMMA)
    product = measure(f"Two workers: K V, 50,000 rows, {width} wide", lambda: A @ V, GOAL)
    assert_allclose(product[::500], rbf_kernel(X[::500], X, GAMMA) @ V, 0, 1e-9)


def test_ridge(measure, problem):
    X, given, y = problem
    model = mercer.KernelRidge(1, kernel="rbf", gamma=GAMMA)
    measure("Two workers: exact ridge, 50,000 rows", lambda: model.fit(given, y), GOAL, rounds=1)
    measure.note(f"{model.n_iter_} steps")
    fitted = rbf_kernel(X[::500], X, GAMMA) @ model.dual_coef_
    assert_allclose(fitted + model.dual_coef_[::500], y[::500], 0, 1e-5)
