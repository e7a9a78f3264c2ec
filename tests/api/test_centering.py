import tracemalloc

import numpy as np
import oracles
import pytest
from scipy import sparse
from sklearn.preprocessing import KernelCenterer

import mercer
from mercer import kernels


@pytest.fixture
def K(rng, dtype):
    return kernels.Polynomial(2)(rng.normal(size=(333, 4)).astype(dtype))


def assert_close(actual, exact):
    assert abs(actual - exact).max() <= oracles.TOLERANCE[actual.dtype] * abs(exact).max()


def normalized(K, left, right):
    return K / np.sqrt(np.outer(left, right))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("function", [mercer.center, mercer.normalize])
def test_in_place_and_not(K, function, order):
    K, wide = K.copy(order), oracles.extended(K)
    if function is mercer.center:
        exact = oracles.centered(wide, wide)
    else:
        exact = normalized(wide, wide.diagonal(), wide.diagonal())
    fresh = function(K)
    assert (wide == K).all()
    assert fresh.dtype == K.dtype
    assert_close(fresh, exact)
    assert (fresh == fresh.T).all()

    tracemalloc.start()
    result = function(K, out=K)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result is K
    assert (fresh == K).all()
    assert peak < K.nbytes / 8


def test_out_that_overlaps_in_another_order(rng):
    K = rng.random((200, 200))
    expected = KernelCenterer().fit_transform(K)
    np.testing.assert_allclose(mercer.center(K, out=K.T), expected, atol=1e-14)


def test_a_test_by_train_block(K):
    cross, train = K[300:, :300], K[:300, :300]
    exact = oracles.centered(oracles.extended(cross), oracles.extended(train))
    assert_close(mercer.center(cross, train_means=train.mean(axis=0, dtype=float)), exact)
    diagonals = K.diagonal()[300:], K.diagonal()[:300]
    assert_close(mercer.normalize(cross, diagonals=diagonals), normalized(cross, *diagonals))


@pytest.mark.parametrize("same", [True, False])
@pytest.mark.parametrize("normalize", [True, False])
def test_gram_centres_about_the_mean_of_y(rng, dtype, same, normalize):
    Y = rng.normal(size=(220, 3)).astype(dtype)
    X = Y if same else Y[:50] + 0.5
    kernel, oracle = oracles.basic_kernels(0.4)["polynomial"]
    cross, train = oracle(X, Y), oracle(Y, Y)
    exact = oracles.centered(cross, train)
    if normalize:
        left = oracle(X, X).diagonal() - 2 * cross.mean(axis=1) + train.mean()
        exact = normalized(exact, left, oracles.centered(train, train).diagonal())
    actual = mercer.gram(X, Y, kernel, center=True, normalize=normalize)
    assert_close(actual, exact)
    assert not same or (actual == actual.T).all()


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", [kernels.Linear(), 1 * kernels.Polynomial(1) + 1e20])
def test_centering_far_from_the_origin(layout, kernel):
    X = layout(1e8 + np.array([[0.0], [1], [2]]))
    np.testing.assert_allclose(
        mercer.gram(X, kernel=kernel, center=True)[0], [1, 0, -1], atol=1e-15
    )
    both = mercer.gram(X, kernel=kernel, center=True, normalize=True)
    np.testing.assert_allclose(both, [[1, 0, -1], [0, 0, 0], [-1, 0, 1]], atol=1e-15)


def test_zero_self_similarity_gives_zeros():
    assert mercer.normalize([[0, 0], [0, 5]]).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("function", "K", "options", "message"),
    [
        (mercer.center, [[1, 2], [2, np.nan]], {}, "NaN"),
        (mercer.normalize, [[4, 2], [np.inf, 1]], {}, "infinity"),
        (mercer.center, [[1, 2]], {}, "train_means"),
        (mercer.center, [[1, 2]], {"train_means": [1]}, r"shape \(2,\)"),
        (mercer.normalize, [[1, 2]], {}, "diagonals"),
        (mercer.normalize, [[4, 2], [2, -1]], {}, "negative"),
    ],
)
def test_bad_input_is_refused_before_any_is_overwritten(function, K, options, message):
    array = np.array(K, float)
    with pytest.raises(ValueError, match=message):
        function(array, out=array, **options)
    np.testing.assert_array_equal(array, K)
