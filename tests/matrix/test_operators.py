"""Each structure of operator does all that the protocol asks, as its dense matrix would."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from mercer import kernels
from mercer._matrix.cached import Cached
from mercer._matrix.centering import Center, centered
from mercer._matrix.factored import Factored
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Form, Gram
from mercer._matrix.normal import Normal
from mercer._matrix.offset import Offset
from mercer._matrix.operator import SparseColumns
from mercer._matrix.scaled import Scaled
from mercer._matrix.stored import StoredMatrix
from mercer._matrix.sum import Sum
from mercer._matrix.tiled import Tiled

RANDOM = np.random.default_rng(0)
X, Y = (
    RANDOM.normal(size=(900, 3)) + np.array([0, 1, 1000]),
    RANDOM.normal(size=(700, 3)) + np.array([0, 0, 1000]),
)
U, GAUSSIAN, LINEAR = RANDOM.uniform(1, 2, 900), kernels.Gaussian(1), kernels.Linear()
RING = np.roll(np.eye(60), 1, axis=0) + np.roll(np.eye(60), -1, axis=0)


def gram(kernel, left, right=None):
    return Gram(
        kernel, kernel._samples(left, "X"), None if right is None else kernel._samples(right, "Y")
    )


def gaussian(left, right):
    return np.exp(-cdist(left, right, "sqeuclidean"))


def loaded(matrix):
    matrix @ U
    return matrix


def normal(rows):
    features = FeatureMatrix(gram(LINEAR, rows).features()).centered(U)
    centred = features.features.dense_rows(slice(None))
    centred = centred - np.average(centred, axis=0, weights=U)
    return Normal(LINEAR, features, U), centred.T * U @ centred


def diffusion():
    kernel = 2 * kernels.Diffusion(RING, 0.5) + kernels.Gaussian(1).compose(np.vstack) + 3
    nodes = np.arange(60.0)[:, None]
    expected = 2 * linalg.expm(0.5 * (RING - 2 * np.eye(60))) + gaussian(nodes, nodes) + 3
    return gram(kernel, list(range(60))).operator(), expected


def about_some_rows(kernel, oracle):
    training, rows, weights = gram(kernel, Y), np.arange(5, 25), U[:20]
    matrix = Center(training, rows, weights).centered(
        training.between(kernel._samples(X, "X"), training.y)
    )
    shares = weights / weights.sum()
    left, right = (oracle(Z, Y[rows]) @ shares for Z in (X, Y))
    return matrix, oracle(X, Y) - left[:, None] - right + shares @ right[rows]


STRUCTURES = {
    "tiled": (Tiled, lambda: (gram(GAUSSIAN, X).operator(), gaussian(X, X))),
    "tiled, two sides": (Tiled, lambda: (gram(GAUSSIAN, X, Y).operator(), gaussian(X, Y))),
    "stored": (StoredMatrix, lambda: (StoredMatrix.of(gaussian(X, X), None), gaussian(X, X))),
    "partly cached": (Cached, lambda: (gram(GAUSSIAN, X).operator().cached(1e6), gaussian(X, X))),
    "cached": (
        Cached,
        lambda: (
            loaded(gram(kernels.Custom(gaussian), X).operator().cached(np.inf)),
            gaussian(X, X),
        ),
    ),
    "offset": (
        Offset,
        lambda: (centered(gram(GAUSSIAN, X)), oracles.centered(*[gaussian(X, X)] * 2)),
    ),
    "offset twice": (
        Offset,
        lambda: (
            Offset(Offset(gram(GAUSSIAN, X).operator(), U), 2 * U),
            gaussian(X, X) - 3 * (U + U[:, None]),
        ),
    ),
    "offset about some rows": (Offset, lambda: about_some_rows(GAUSSIAN, gaussian)),
    "scaled": (
        Scaled,
        lambda: (Scaled(gram(GAUSSIAN, X).operator(), U), gaussian(X, X) * np.outer(U, U)),
    ),
    "sum": (Sum, diffusion),
    "factored": (Factored, lambda: (gram(LINEAR, X, Y).operator(), X @ Y.T)),
    "factored, sparse": (Factored, lambda: (gram(LINEAR, sparse.csr_array(X)).operator(), X @ X.T)),
    "factored for centering": (
        Factored,
        lambda: (gram(LINEAR, X, Y).operator(Form.FOR_CENTERING), -cdist(X, Y, "sqeuclidean") / 2),
    ),
    "factored and centred": (
        Factored,
        lambda: (centered(gram(LINEAR, X)), oracles.centered(*[(X - X[0]) @ (X - X[0]).T] * 2)),
    ),
    "factored about some rows": (
        Factored,
        lambda: about_some_rows(LINEAR, lambda a, b: -cdist(a, b, "sqeuclidean") / 2),
    ),
    "normal": (Normal, lambda: normal(np.random.default_rng(1).normal(size=(900, 30)))),
    "normal, sparse": (
        Normal,
        lambda: normal(sparse.random_array((900, 600), density=0.01, rng=1)),
    ),
}


@pytest.fixture(params=STRUCTURES)
def pair(request):
    kind, make = STRUCTURES[request.param]
    matrix, dense = make()
    assert type(matrix) is kind
    return matrix, dense


def close(actual, expected, dense):
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-11 * abs(dense).max())


def test_products(pair, rng):
    matrix, dense = pair
    left, right = (rng.normal(size=(size, 3)) for size in dense.shape)
    close(matrix @ right, dense @ right, dense)
    close(matrix @ right[:, 0], dense @ right[:, 0], dense)
    close(matrix.transposed_product(left), dense.T @ left, dense)
    close(matrix.transposed() @ left, dense.T @ left, dense)
    close(matrix.forms(left, right), np.einsum("ic,ij,jc->c", left, dense, right), 30 * dense)
    assert 0 < matrix.cost.product(1) < matrix.cost.product(9)


def test_sparse_products(pair, rng):
    matrix, dense = pair
    columns = sparse.random_array((dense.shape[1], 5), density=0.2, rng=rng).tocoo()
    out, entries = (
        np.ones((5, len(dense))),
        (columns.row.astype(np.intp), columns.col.astype(np.intp)),
    )
    matrix.add_sparse_product(SparseColumns(*entries, columns.data), out)
    close(out, 1 + (dense @ columns).T, 10 * dense)


def test_entries(pair):
    matrix, dense = pair
    close(matrix.diagonal(), dense.diagonal(), dense)
    close(entries := matrix.toarray(), dense, dense)
    assert matrix.symmetric == np.array_equal(entries, entries.T)
    matrix.store(out := np.empty(dense.shape, order="F"))
    close(out, dense, dense)


def test_blocks(pair, rng):
    matrix, dense = pair
    rows, cols = (rng.permutation(min(dense.shape))[:count] for count in (20, 25))
    close(matrix.block(rows, None).toarray(), dense[rows], dense)
    close(matrix.block(None, cols) @ np.ones(25), dense[:, cols].sum(axis=1), dense)
    close(
        matrix.block(rows, cols).block(np.arange(3), None).transposed().toarray(),
        dense[rows[:3]][:, cols].T,
        dense,
    )
    assert matrix.block(rows, rows).symmetric == matrix.symmetric


def test_symmetric_ones(pair):
    matrix, dense = pair
    if matrix.symmetric:
        assert matrix.inner_products([matrix])[0] == pytest.approx((dense**2).sum(), rel=1e-11)
        cached = matrix.cached(np.inf)
        for _ in range(2):
            close(cached @ np.ones(len(dense)), dense.sum(axis=1), 10 * dense)
    else:
        weights, columns = U[: len(dense)], np.ones((dense.shape[1], 1))
        expected = dense.T @ (weights[:, None] * (dense @ columns))
        close(matrix.normal_product(columns, weights), expected, expected)


def test_blocks_of_a_cached_matrix_come_from_the_cache():
    calls = []
    kernel = kernels.Custom(lambda a, b: calls.append(1) or gaussian(a, b))
    matrix = loaded(gram(kernel, X).operator().cached(np.inf))
    calls.clear()
    assert_allclose(matrix.block(np.array([7, 3]), None).toarray(), gaussian(X[[7, 3]], X))
    assert not calls
