"""What gram accepts, returns and refuses."""

import numpy as np
import oracles
import pandas as pd
import pytest
from forms import FORMS, messy_csr, read_only
from scipy import sparse
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, pairwise_kernels

import mercer
from mercer import kernels


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_clean_result(rng, dtype, form):
    X = rng.integers(0, 4, (9, 3)).astype(dtype)
    K = mercer.gram(FORMS[form](X), kernel="rbf")
    assert type(K) is np.ndarray
    assert K.dtype == dtype
    np.testing.assert_array_equal(K, mercer.gram(X, kernel="rbf"))


@pytest.mark.parametrize(
    "X",
    [
        [[1, 0], [1, 1]],
        np.array([[1, 0], [1, 1]], np.uint8),
        np.array([[1, 0], [1, 1]], bool),
        np.array([[1, 0], [1, 1]], np.float16),
        np.array([[1, 0], [1, 1]], object),
        pd.DataFrame({"a": np.float32([1, 1]), "b": [0, 1]}),
        pd.DataFrame({"a": [1, 1], "b": [0, 1]}, dtype="Int64"),
    ],
)
def test_other_types_give_float64(X):
    for K in mercer.gram(X), mercer.gram(np.float32([[1, 0], [1, 1]]), X):
        assert K.dtype == np.float64
        assert K.tolist() == [[1, 1], [1, 2]]


def test_input_is_not_changed(rng):
    X = messy_csr(rng.random((5, 3)))
    before = X.data.copy(), X.indices.copy()
    mercer.gram(X, kernel="cosine", center=True, normalize=True)
    np.testing.assert_array_equal((X.data, X.indices), before)


@pytest.mark.parametrize("name", PAIRWISE_KERNEL_FUNCTIONS)
def test_names_mean_what_they_do_in_scikit_learn(rng, name):
    X, Y = rng.random((8, 4)), rng.random((5, 4))
    np.testing.assert_allclose(mercer.gram(X, Y, name), pairwise_kernels(X, Y, name), rtol=1e-12)


def test_a_plain_callable_takes_two_rows(rng):
    X = rng.random((6, 3))
    K = mercer.gram(X, kernel=lambda x, y, c: x @ y + c, c=2)
    np.testing.assert_allclose(K, X @ X.T + 2)


def test_a_scikit_learn_kernel_keeps_its_meaning(rng):
    X, kernel = rng.random((600, 2)), RBF(0.5) + WhiteKernel(0.1)
    np.testing.assert_allclose(mercer.gram(X, kernel=kernel), kernel(X), atol=1e-14)
    np.testing.assert_allclose(mercer.gram(X, X.copy(), kernel), kernel(X, X), atol=1e-14)


@pytest.mark.parametrize("options", [{}, {"center": True}, {"normalize": True}])
def test_no_rows(options):
    assert mercer.gram(np.empty((0, 3)), kernel="rbf", **options).shape == (0, 0)
    assert mercer.gram(np.empty((0, 3)), np.ones((2, 3)), "poly", **options).shape == (0, 2)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("layout", ["C", "F", "padded", "strided", "memmap"])
def test_out(rng, dtype, tmp_path, layout, symmetric):
    X = rng.normal(size=(300, 4)).astype(dtype)
    Y = None if symmetric else X[:210] + 1
    expected = mercer.gram(X, Y, "rbf")
    n, m = expected.shape
    out = {
        "C": lambda: np.empty((n, m), dtype),
        "F": lambda: np.empty((n, m), dtype, order="F"),
        "padded": lambda: np.empty((n, m + 3), dtype)[:, 1:-2],
        "strided": lambda: np.empty((n, 2 * m), dtype)[:, ::2],
        "memmap": lambda: np.memmap(tmp_path / "K", dtype, "w+", shape=(n, m)),
    }[layout]()
    out[...] = np.nan
    assert mercer.gram(X, Y, "rbf", out=out) is out
    np.testing.assert_array_equal(out, expected)


@pytest.mark.usefixtures("isa")
def test_a_result_large_enough_to_be_streamed(rng, dtype):
    X = rng.normal(size=(3001, 2)).astype(dtype)
    K = mercer.gram(X, kernel="rbf")
    assert (
        abs(K[::97] - np.exp(-oracles.squared(X[::97], X) / 2)).max() <= oracles.TOLERANCE[K.dtype]
    )
    assert (K == K.T).all()


def test_out_may_be_the_input(rng):
    X = rng.normal(size=(250, 250))
    expected = X @ X.T
    np.testing.assert_allclose(mercer.gram(X, out=X), expected, atol=1e-11)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("features", [3, 300])
def test_same_bits_at_any_thread_count(rng, dtype, features):
    X = rng.normal(size=(700, features)).astype(dtype)
    results = set()
    for n_threads in 1, 2, 7, 300:
        with mercer.config_context(n_threads=n_threads):
            results.add(mercer.gram(X, kernel="rbf", center=True).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": [[np.nan]]}, ValueError, "X contains NaN"),
        ({"X": np.ma.masked_equal([[1, 2]], 2)}, ValueError, "X contains NaN"),
        ({"X": [[1]], "Y": sparse.csr_array([[np.inf]])}, ValueError, "Y contains NaN or infinity"),
        ({"X": [1, 2]}, ValueError, "2D array"),
        ({"X": np.ones((2, 0))}, ValueError, "0 feature"),
        ({"X": np.array([[1j]])}, ValueError, "Complex"),
        ({"X": [[1, 2]], "Y": [[1]]}, ValueError, "X has 2 features, but Y has 1"),
        ({"X": [[1]], "kernel": "gauss"}, ValueError, "'gauss'.*rbf"),
        ({"X": [[1]], "kernel": kernels.Gaussian}, TypeError, "kernel must be"),
        ({"X": [[1]], "gamma": 1}, TypeError, "'linear' kernel takes no parameter gamma"),
        ({"X": [[1]], "kernel": kernels.Gaussian(), "gamma": 1}, TypeError, "gamma"),
        ({"X": [[1]], "kernel": "rbf", "gamma": -1}, ValueError, "gamma must be"),
        ({"X": [[1]], "kernel": "rbf", "gamma": np.nan}, ValueError, "gamma must be"),
        ({"X": [[-1]], "kernel": "chi2"}, ValueError, "Negative values in data X"),
        ({"X": [[2], [-2]], "kernel": "poly", "degree": 1.5}, ValueError, "negative base"),
        ({"X": [[1e200]]}, ValueError, "overflows float64"),
        ({"X": np.float32([[1e30]])}, ValueError, "overflows"),
        ({"X": np.full((300, 1), 1e30, np.float32)}, ValueError, "overflows"),
        ({"X": [[1]], "out": np.empty((2, 1))}, ValueError, r"out must have shape \(1, 1\)"),
        ({"X": [[1]], "out": np.empty((1, 1), int)}, ValueError, "out must have .* float64"),
        ({"X": [[1]], "out": read_only(np.ones((1, 1)))}, ValueError, "read-only"),
        ({"X": np.ones((10**6, 1))}, MemoryError, "8e\\+03 GB.*GramOperator"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        mercer.gram(**arguments)


def test_wide_sparse_rows_are_not_densified():
    X = sparse.csr_array(([1.0, 2, 3], [0, 2**40 - 1, 2**40 - 1], [0, 2, 3]), shape=(2, 2**40))
    assert mercer.gram(X).tolist() == [[5, 6], [6, 9]]
    assert mercer.gram(X, kernel="rbf", gamma=1)[0, 1] == pytest.approx(np.exp(-2))


@pytest.mark.parametrize("columns", [100, 300])
def test_a_tall_result_large_enough_to_be_streamed(rng, columns):
    X, Y = rng.normal(size=(33_001, 3)), rng.normal(size=(columns, 3))
    out = mercer.gram(X, Y, out=np.full((len(X), columns), np.nan))
    assert abs(out - X @ Y.T).max() < 1e-13


@pytest.mark.parametrize("X", [np.empty((3, 0)), sparse.csr_array((3, 0)), pd.DataFrame(index=[1])])
def test_no_columns(X):
    with pytest.raises(ValueError, match=r"0 feature|at least one"):
        mercer.gram(X)


def test_all_of_a_large_input_is_checked():
    X = np.ones((3000, 1000))
    X[-1, -1] = -1
    with pytest.raises(ValueError, match="Negative values"):
        mercer.gram(X, X[:1], "chi2")
    X[1500, 7] = np.inf
    with pytest.raises(ValueError, match="X contains NaN or infinity"):
        mercer.gram(X, X[:1])
