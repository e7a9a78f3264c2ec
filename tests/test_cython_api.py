"""Builds a downstream extension against the installed package, and calls mercer through it."""

import importlib
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import mercer
from mercer import kernels

TESTS = Path(__file__).parent
BUILD = """
from Cython.Build import cythonize
from setuptools import Extension, setup
setup(ext_modules=cythonize([Extension("downstream", ["downstream.pyx"], language="c++")]))
"""


@pytest.fixture(scope="module")
def downstream(tmp_path_factory):
    """tests/downstream.pyx and the manual's example, as one module."""
    folder = tmp_path_factory.mktemp("downstream")
    manual = (TESTS.parent / "docs" / "embedding.md").read_text(encoding="utf-8")
    example = re.search(r"```cython\n(.*?)```", manual, re.DOTALL)[1]
    (folder / "downstream.pyx").write_text((TESTS / "downstream.pyx").read_text() + example)
    environment = os.environ | {
        "PATH": os.environ.get("COMPILER_PATH_FOR_TESTS", os.environ["PATH"]),
        "PYTHONPATH": str(Path(mercer.__file__).parents[1]),
        "CXXFLAGS": "-O0 -std=c++17",
    }
    command = [sys.executable, "-c", BUILD, "build_ext", "--inplace"]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("downstream")


def job(out, row=0, col=0, v=None, **overrides):
    rows, cols = out.shape
    fields = {"row": row, "rows": rows, "col": col, "cols": cols}
    fields |= {"out": out.ctypes.data, "v": 0 if v is None else v.ctypes.data}
    return fields | {"stride": max(out.strides[0] // out.itemsize, cols)} | overrides


def run(downstream, call, matrix, *jobs):
    return {downstream.STATUSES[status] for status in downstream.run_together(call, matrix, jobs)}


def filled(downstream, matrix, dtype=np.float64):
    """Nine threads each fill an uneven block, some across the diagonal, inside a border."""
    n, m = matrix.shape
    padded = np.full((n, m + 3), -7, dtype)
    jobs = [
        job(padded[top:bottom, left:right], top, left)
        for top, bottom in itertools.pairwise([0, 1, n // 3, n])
        for left, right in itertools.pairwise([0, 1, m // 2, m])
    ]
    assert run(downstream, "fill" if dtype == np.float64 else "fill_float", matrix, *jobs) == {"ok"}
    assert (padded[:, m:] == -7).all()
    return padded[:, :m]


def gaussian(X, Y):
    return np.exp(-cdist(X, Y, "sqeuclidean") / X.shape[1])


def centered(K):
    return K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()


@pytest.mark.parametrize("n_features", [3, 300])
@pytest.mark.parametrize("symmetric", [True, False])
def test_threads_fill_blocks(downstream, rng, dtype, n_features, symmetric):
    X = rng.normal(size=(430, n_features)).astype(dtype)
    Y = X if symmetric else rng.normal(size=(290, n_features)).astype(dtype)
    matrix = downstream.prepare(kernels.Gaussian(gamma=1 / n_features), X, Y)
    blas = threadpoolctl.threadpool_info()
    assert_allclose(filled(downstream, matrix), gaussian(X, Y), rtol=0, atol=1e-12)
    assert_allclose(filled(downstream, matrix, np.float32), gaussian(X, Y), rtol=0, atol=1e-5)
    assert threadpoolctl.threadpool_info() == blas


def test_blocks_of_every_kind_of_source(downstream, rng):
    X = rng.random((70, 9)) * (rng.random((70, 9)) < 0.4)
    words = ["".join(rng.choice(list("abc"), size)) for size in rng.integers(3, 12, 70)]
    for kernel, samples in [
        (kernels.Laplacian() + kernels.Polynomial().normalized(), sparse.csr_array(X)),
        (kernels.Custom(lambda a, b: a @ b.T), X),
        (kernels.Spectrum(), words),
        (kernels.GapWeighted(), words),
    ]:
        expected = kernel(samples)
        result = filled(downstream, downstream.prepare(kernel, samples))
        assert_allclose(result, expected, rtol=0, atol=1e-12 * expected.max())


def test_a_block_on_the_diagonal_is_exactly_symmetric(downstream, rng):
    X, out = rng.normal(size=(500, 200)), np.empty((410, 410))
    matrix = downstream.prepare("rbf", X, n_threads=2)
    assert run(downstream, "fill", matrix, job(out, 37, 37)) == {"ok"}
    assert_array_equal(out, out.T)
    assert_allclose(out, gaussian(X[37:447], X[37:447]), rtol=0, atol=1e-12)


def test_prepared_data_is_a_copy_and_can_be_centered(downstream, rng):
    X = rng.normal(size=(90, 4))
    expected, matrix = centered(gaussian(X, X)), downstream.prepare("rbf", X, centered=True)
    X[:] = 0
    assert_allclose(filled(downstream, matrix), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("symmetric", [True, False])
def test_threads_multiply(downstream, rng, transposed, symmetric):
    X = rng.normal(size=(430, 5))
    Y = X if symmetric else rng.normal(size=(290, 5))
    K = gaussian(Y, X) if transposed else gaussian(X, Y)
    vs = [rng.normal(size=(K.shape[1], count)) for count in (0, 1, 3, 8, 60)]
    outs = [np.empty((len(K), v.shape[1])) for v in vs]
    jobs = [job(out, transposed, v=v) for out, v in zip(outs, vs, strict=True)]
    assert run(downstream, "multiply", downstream.prepare("rbf", X, Y), *jobs) == {"ok"}
    for out, v in zip(outs, vs, strict=True):
        assert_allclose(out, K @ v, rtol=0, atol=1e-11)


def test_threads_center(downstream, rng):
    Ks = [gaussian(X, X) for X in (rng.normal(size=(n, 3)) for n in (1, 50, 301))]
    padded = [np.pad(K, ((0, 0), (0, 2))) for K in Ks]
    assert run(downstream, "center", None, *(job(K[:, :-2]) for K in padded)) == {"ok"}
    for result, K in zip(padded, Ks, strict=True):
        assert_allclose(result, np.pad(centered(K), ((0, 0), (0, 2))), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "fault",
    [{"row": -1}, {"row": 3}, {"col": sys.maxsize}, {"rows": -1}, {"stride": 1}, {"out": 0}],
)
def test_bad_arguments_write_nothing(downstream, fault):
    matrix, out = downstream.prepare("linear", np.ones((4, 2))), np.zeros((2, 2))
    assert run(downstream, "fill", matrix, job(out) | fault) == {"bad argument"}
    assert not out.any()


def test_empty_blocks_and_foreign_objects(downstream):
    matrix, out = downstream.prepare("linear", np.ones((4, 2))), np.zeros((2, 2))
    assert run(downstream, "fill", matrix, job(out, 4, rows=0) | {"out": 0}) == {"ok"}
    for other in (None, out, type(matrix)()):
        assert run(downstream, "fill", other, job(out)) == {"bad argument"}


def test_bad_values(downstream):
    matrix = downstream.prepare("linear", np.full((2, 1), 1e100))
    out, narrow = np.zeros((2, 2)), np.zeros((2, 2), np.float32)
    huge, missing = np.full((2, 2), 1e200), np.full((2, 2), np.nan)
    assert run(downstream, "fill_float", matrix, job(narrow)) == {"bad value"}
    assert run(downstream, "multiply", matrix, job(out, v=huge)) == {"bad value"}
    assert run(downstream, "multiply", matrix, job(out, v=missing)) == {"bad value"}
    assert run(downstream, "center", None, job(missing)) == {"bad value"}
    assert run(downstream, "fill", matrix, job(out)) == {"ok"}
    with pytest.raises(ValueError, match="X contains NaN"):
        downstream.prepare("linear", missing)


@pytest.mark.parametrize(
    ("error", "name"),
    [(KeyError, "failed"), (MemoryError, "no memory"), (KeyboardInterrupt, "interrupted")],
)
def test_check_raises_what_the_kernel_raised(downstream, error, name):
    def broken(a, b):
        raise error("from the kernel")

    matrix, out = downstream.prepare(kernels.Custom(broken), np.ones((2, 1))), np.zeros((2, 2))
    (status,) = downstream.run_together("fill", matrix, [job(out)])
    assert downstream.STATUSES[status] == name
    with pytest.raises(error, match="from the kernel"):
        downstream.check(status, matrix)
    with pytest.raises(RuntimeError if name == "failed" else error):
        downstream.check(status)


def test_the_manuals_example(downstream, rng):
    X = rng.normal(size=(150, 3))
    assert_allclose(downstream.gram_by_bands("rbf", X), gaussian(X, X), rtol=0, atol=1e-12)
