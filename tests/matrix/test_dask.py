import contextlib
import functools
import gc
import os
import pickle
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import dask
import dask.array as da
import distributed
import joblib
import numpy as np
import oracles
import pandas as pd
import pytest
import zarr
from cluster import local_client
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import _validation, cross_val_score

import mercer
from mercer import kernels
from mercer._linalg import plan
from mercer._matrix.dask import parcels as shipping
from mercer._matrix.dask import remote as cluster_matrix
from mercer._runtime import memory

GAUSSIAN = kernels.Gaussian(gamma=0.3)


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


@pytest.fixture
def graphs(client, monkeypatch):
    """Sends even small products to the cluster, and lists their graphs."""
    sent, compute = [], cluster_matrix.Graph.compute
    monkeypatch.setattr(cluster_matrix, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(cluster_matrix, "_BANDS", 16)
    monkeypatch.setattr(plan, "_CLIENT_SECONDS", 0)
    monkeypatch.setattr(cluster_matrix.Graph, "compute", lambda g: sent.append(g) or compute(g))
    with client.as_current():
        yield sent


@pytest.fixture
def X(rng):
    return rng.normal(size=(1500, 3))


def chunked(array, rows=400):
    return da.from_array(array, chunks=(rows, *[2] * (array.ndim - 1)))


def gaussian(X, Y):
    return np.exp(-0.3 * cdist(X, Y, "sqeuclidean"))


def parcels(client):
    def own(dask_worker):
        return sorted(name for name in dask_worker.plugins if name.startswith("mercer"))

    return list(client.run(own).values())


def wait_until(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("The cluster never reached the expected state.")


def test_other_input_never_imports_dask():
    code = """if True:
        import sys, mercer
        X = [[0.0], [1.0]]
        mercer.gram(X), mercer.GramOperator(X), mercer.KernelRidge().fit(X, [0, 1]).predict(X)
        assert not {"dask", "distributed"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
def test_lazy_gram_follows_the_definition(X, dtype, symmetric, center, normalize):
    X = X[:130].astype(dtype)
    rows, cols = (slice(None),) * 2 if symmetric else (slice(50), slice(50, None))
    full = (X.astype(float) @ X.T.astype(float) + 1) ** 2
    if center:
        means = full[:, cols].mean(axis=1)
        full = full - means - means[:, None] + means[cols].mean()
    scales = np.sqrt(np.outer(full.diagonal(), full.diagonal()))[rows, cols]
    lazy = mercer.gram(
        chunked(X[rows], 40),
        None if symmetric else chunked(X[cols], 30),
        kernels.Polynomial(degree=2, gamma=1, coef0=1),
        center=center,
        normalize=normalize,
    )
    K = lazy.compute(scheduler="threads")
    assert lazy.dtype == K.dtype == dtype
    tolerance = 1e-12 if dtype == np.float64 else 1e-5
    assert_allclose(K if normalize else K / scales, full[rows, cols] / scales, 0, tolerance)
    assert not symmetric or (K == K.T).all()


def test_lazy_gram_centres_far_from_the_origin(X):
    far = X[:100] + 1e9
    moved = far - far[0] - (far - far[0]).mean(axis=0)
    assert_allclose(mercer.gram(chunked(far, 30), center=True), moved @ moved.T, 0, 1e-11)


def test_lazy_gram_computes_only_what_is_asked():
    X = da.random.default_rng(0).normal(size=(200_000, 3), chunks=(100_000, 3))
    K = mercer.gram(X, kernel=GAUSSIAN)
    assert K.shape == (200_000, 200_000)
    assert K.chunksize == (4096, 4096)
    assert_allclose(K[-3:, -5:], gaussian(X[-3:].compute(), X[-5:].compute()), 1e-12)


@pytest.mark.parametrize("center", [False, True])
def test_lazy_gram_takes_other_forms(X, center):
    X, options = X[:90], {"kernel": GAUSSIAN, "center": center}
    lazy, expected = chunked(X, 40), mercer.gram(X, **options)
    unknown_length = lazy[lazy[:, 0] < 100]
    sparse_chunks = lazy.rechunk({1: -1}).map_blocks(sparse.csr_matrix)
    for other in X.tolist(), sparse.csr_array(X), unknown_length, sparse_chunks:
        assert_allclose(mercer.gram(lazy, other, **options), expected, 0, 1e-12)
    assert mercer.gram(lazy[:0], X, **options).compute().shape == (0, 90)


def test_lazy_gram_of_strings():
    words, kernel = ["abab", "baba", "abc", "cab", "bb"], kernels.Spectrum(2)
    lazy = da.from_array(np.array(words, object), chunks=2)
    assert_array_equal(mercer.gram(lazy, words[:3], kernel), kernel(words, words[:3]))


def test_lazy_gram_refuses_bad_input(X):
    with pytest.raises(ValueError, match="3 features, but Y has 2"):
        mercer.gram(chunked(X), X[:, :2])
    with pytest.raises(ValueError, match="2D"):
        mercer.gram(chunked(X[:, 0]))
    with pytest.raises(TypeError, match="to_zarr"):
        mercer.gram(chunked(X), out=np.empty((1500, 1500)))
    with pytest.raises(ValueError, match="NaN"):
        mercer.gram(chunked(X * np.nan)).compute()


def test_workers_write_a_gram_matrix_to_zarr(client, X, tmp_path):
    uneven = da.from_array(X[:300], chunks=((70, 130, 100), 3))
    with dask.config.set(scheduler=client):
        mercer.gram(uneven, kernel=GAUSSIAN, center=True).to_zarr(tmp_path / "K.zarr")
    K, H = zarr.open(tmp_path / "K.zarr")[:], np.eye(300) - 1 / 300
    assert_allclose(K, H @ gaussian(X[:300], X[:300]) @ H, 0, 1e-12)
    assert_array_equal(K, K.T)


def test_products_stay_here_without_a_client(X):
    A = mercer.GramOperator(chunked(X), kernel=GAUSSIAN)
    assert_array_equal(A @ X, mercer.GramOperator(X, kernel=GAUSSIAN) @ X)


@pytest.mark.parametrize("n_cols", [None, 1100, 1])
def test_operator(graphs, X, rng, n_cols):
    Y = X if n_cols is None else rng.normal(size=(n_cols, 3))
    A, K = mercer.GramOperator(chunked(X), n_cols and Y, GAUSSIAN), gaussian(X, Y)
    assert_allclose(A @ Y, K @ Y, 0, 1e-11)
    assert_allclose(A.T @ X[:, 0], K.T @ X[:, 0], 0, 1e-11)
    assert_array_equal(A @ Y, A @ Y)
    assert len(graphs) == 4
    own = gaussian(Y, Y).mean(axis=0)
    assert_allclose(
        A.centered() @ Y, (K - K.mean(axis=1)[:, None] - own + own.mean()) @ Y, 0, 1e-10
    )
    assert_allclose(A[:3, :1], K[:3, :1], 1e-12)
    assert_allclose(pickle.loads(pickle.dumps(A)) @ Y, K @ Y, 0, 1e-11)


def test_operator_in_float32(graphs, X):
    X = X.astype(np.float32)
    product = mercer.GramOperator(chunked(X), kernel=GAUSSIAN) @ X
    assert product.dtype == np.float32
    assert_allclose(product, gaussian(X, X) @ X, 0, 1e-3)


def test_rows_travel_once_and_workers_keep_what_they_prepare(client, graphs, rng, monkeypatch):
    def noted(rows, own_process=os.getpid()):  # noqa: B008
        if os.getpid() != own_process:
            worker = distributed.get_worker()
            worker.n_prepared = getattr(worker, "n_prepared", 0) + 1
        return rows / 10

    monkeypatch.setattr(shipping, "_PARCEL_BYTES", 300_000)
    gc.collect()
    wait_until(lambda: parcels(client) == [[], []])
    X, v = rng.normal(size=(1000, 100)), rng.normal(size=1000)
    A = mercer.GramOperator(chunked(X).rechunk(500), kernel=GAUSSIAN.compose(noted))
    assert_allclose(A @ v, gaussian(X / 10, X / 10) @ v, 0, 1e-11)
    first = parcels(client)
    A @ v, A.T @ v
    assert parcels(client) == first
    assert len(first[0]) == 3
    assert len(pickle.dumps(graphs[-1]._tasks)) < 2 * v.nbytes
    counts = client.run(lambda dask_worker: getattr(dask_worker, "n_prepared", 0))
    assert max(counts.values()) == 1
    del A
    gc.collect()
    wait_until(lambda: parcels(client) == [[], []])


@pytest.mark.parametrize("solver", ["auto", "nystroem"])
def test_ridge(graphs, X, rng, solver):
    y, weights = np.sin(X[:, :2]), rng.integers(0, 4, len(X))
    model = mercer.KernelRidge(
        kernel=GAUSSIAN, fit_intercept=True, solver=solver, n_components=60, random_state=0
    )
    expected = clone(model).fit(X, y, weights).predict(X + 0.1)
    model.fit(chunked(X), chunked(y), chunked(weights))
    assert model.solver_ == ("cg" if solver == "auto" else solver)
    assert (count := len(graphs)) > model.n_iter_
    assert_allclose(model.predict(chunked(X + 0.1)), expected, 0, 1e-6)
    assert len(graphs) == count + 1
    assert type(model.X_fit_) is np.ndarray
    assert not any(word in pickle.dumps(model) for word in (b"dask", b"Remote"))


def test_classifier(graphs, X):
    labels = np.array(["in", "out"])[(np.linalg.norm(X, axis=1) > 1.5).astype(int)]
    model = mercer.KernelRidgeClassifier(kernel=GAUSSIAN)
    expected = clone(model).fit(X, labels).predict(X)
    assert_array_equal(model.fit(chunked(X), chunked(labels)).predict(chunked(X)), expected)
    assert graphs


def test_pca(graphs, X):
    X = X * [1, 0.7, 0.4]
    model = mercer.KernelPCA(3, kernel=GAUSSIAN)
    expected = clone(model).fit_transform(X)
    assert_allclose(model.fit_transform(chunked(X)), expected, 0, 1e-7)
    assert len(graphs) > 2
    assert_allclose(model.transform(chunked(X)), expected, 0, 1e-7)


def test_a_workers_error_reaches_the_caller(graphs, X):
    A = mercer.GramOperator(chunked(X * 1e3), kernel=kernels.Polynomial(degree=60))
    with pytest.raises(ValueError, match="overflow"):
        A @ X


def test_a_worker_that_joins_later_gets_the_rows(client, graphs, X):
    A = mercer.GramOperator(chunked(X), kernel=GAUSSIAN)
    before = A @ X
    names = parcels(client)[0]

    async def join():
        return await distributed.Worker(client.scheduler.address, host="127.0.0.1", nthreads=1)

    late = client.sync(join)
    try:
        assert_array_equal(A @ X, before)
        assert set(names) <= set(late.plugins)
    finally:
        client.sync(late.close)


def test_losing_a_worker_in_mid_solve_changes_no_bit(client, graphs, X, tmp_path, monkeypatch):
    armed, fired, own_process = tmp_path / "armed", tmp_path / "fired", os.getpid()

    def fatal(left, right):
        """Once armed, ends the first worker that gets here, in the middle of its task."""
        if os.getpid() != own_process:
            try:
                os.rename(armed, fired)
            except FileNotFoundError:
                pass
            else:
                os._exit(1)
        return np.exp(-0.3 * cdist(left, right, "sqeuclidean"))

    def arm_on_third_product(graph):
        if len(graphs) == 2:
            armed.touch()
        return compute(graph)

    X = X[:600]
    y, model = np.sin(X[:, 0]), mercer.KernelRidge(0.1, kernel=kernels.Custom(fatal, "positive"))
    undisturbed = clone(model).fit(chunked(X), y).dual_coef_
    before, compute = set(client.nthreads()), cluster_matrix.Graph.compute
    graphs.clear()
    monkeypatch.setattr(cluster_matrix.Graph, "compute", arm_on_third_product)
    model.fit(chunked(X), y)
    assert fired.exists()
    assert len(graphs) > 3
    assert len(before - set(client.nthreads())) == 1
    assert_array_equal(model.dual_coef_, undisturbed)
    assert_allclose(undisturbed, np.linalg.solve(gaussian(X, X) + 0.1 * np.eye(600), y), 0, 1e-5)


def test_losing_a_worker_while_the_rows_are_sent_changes_no_bit(client, graphs, X, tmp_path):
    armed, fired = tmp_path / "armed", tmp_path / "fired"

    class FatalParcel(shipping.Parcel):
        def setup(self, worker):
            with contextlib.suppress(FileNotFoundError):
                os.rename(armed, fired)
                os._exit(1)

    client.wait_for_workers(2)
    undisturbed = mercer.GramOperator(chunked(X), kernel=GAUSSIAN) @ X
    earlier = set(parcels(client)[0])
    armed.touch()
    A = mercer.GramOperator(chunked(X), kernel=GAUSSIAN)
    with mock.patch.object(shipping, "Parcel", FatalParcel):
        assert_array_equal(A @ X, undisturbed)
    assert fired.exists()
    client.wait_for_workers(2)
    wait_until(lambda: [len(set(names) - earlier) for names in parcels(client)] == [1, 1])


def test_an_operator_outlives_its_client(client, graphs, X):
    with distributed.Client(client.scheduler.address, set_as_default=False) as brief:
        with brief.as_current():
            A = mercer.GramOperator(chunked(X), kernel=GAUSSIAN)
        before = A @ X
        assert any(brief.id in name for name in parcels(client)[0])
    wait_until(lambda: brief.id not in str(parcels(client)))
    assert_array_equal(A @ X, before)
    assert [graph._client for graph in graphs] == [brief, client]


def test_an_operator_runs_here_once_no_client_is_left(client, X, monkeypatch):
    monkeypatch.setattr(cluster_matrix, "_LEAST_SECONDS", 0)
    with distributed.Client(client.scheduler.address):
        A = mercer.GramOperator(chunked(X), kernel=GAUSSIAN)
        A @ X
    assert_array_equal(A @ X, mercer.GramOperator(X, kernel=GAUSSIAN) @ X)


def test_an_indefinite_fit_falls_back_on_the_client(graphs, X):
    y = np.sin(X[:, 0])
    model = mercer.KernelRidge(kernel="sigmoid", gamma=1).fit(chunked(X), y)
    assert model.solver_ == "dense"
    assert_allclose(np.tanh(X @ X.T + 1) @ model.dual_coef_ + model.dual_coef_, y, atol=1e-6)


def test_fits_inside_tasks_leave_threads_for_their_products(client, X):
    class RidgeOnCluster(mercer.KernelRidge):
        def fit(self, X, y):
            assert isinstance(X, da.Array)
            cluster_matrix._LEAST_SECONDS = plan._CLIENT_SECONDS = 0
            return super().fit(X, y)

    X, y = X[:400], np.sin(X[:400, 0])
    expected = cross_val_score(mercer.KernelRidge(kernel=GAUSSIAN), X, y, cv=3)
    with client.as_current(), joblib.parallel_config("dask"):
        # A deadlock is to fail, and joblib takes a time limit only as an argument.
        waiting = functools.partial(_validation.Parallel, timeout=60)
        with mock.patch.object(_validation, "Parallel", waiting):
            model = RidgeOnCluster(kernel=GAUSSIAN)
            scores = cross_val_score(model, chunked(X), y, cv=3, n_jobs=2, error_score="raise")
    assert_allclose(scores, expected, 1e-6)
    prefixes = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert "kernel-product" in prefixes


def test_workers_share_the_machine_s_memory(client):
    def budget():
        with mock.patch("psutil.virtual_memory", return_value=SimpleNamespace(available=4e8)):
            return memory.memory_budget(np.inf)

    client.wait_for_workers(2)
    assert client.submit(budget, pure=False).result() == 1.5e8


@pytest.mark.process_memory
def test_workers_memory_limits_bound_fits_and_rows(monkeypatch):
    monkeypatch.setattr(cluster_matrix, "_LEAST_SECONDS", 0)
    limit = 600e6
    with local_client(n_workers=1, threads_per_worker=2, memory_limit=limit) as client:
        budget = client.submit(memory.memory_budget, np.inf).result()
        assert 0 < budget < 0.75 * limit / 2
        workers, wide = set(client.nthreads()), np.zeros((200, 125_000))
        with client.as_current(), pytest.raises(MemoryError, match="memory_limit of tcp"):
            mercer.GramOperator(wide, da.from_array(wide[:1]), GAUSSIAN) @ np.ones(1)
        assert set(client.nthreads()) == workers
        assert parcels(client) == [[]]


@pytest.mark.parametrize("form", [pd.DataFrame, np.ndarray.tolist])
def test_a_local_table_beside_a_dask_array(rng, form):
    X, kernel = rng.normal(size=(20, 2)), kernels.Linear().on(0)
    K = mercer.gram(da.from_array(X, 7), form(X), kernel).compute(scheduler="sync")
    np.testing.assert_allclose(K, np.outer(X[:, 0], X[:, 0]))


def test_strings_in_a_dask_array_and_a_series():
    words = ["abab", "bab", "c"]
    lazy, kernel = da.from_array(np.array(words), 2), kernels.Spectrum(2)
    expected = [[5, 3, 0], [3, 2, 0], [0, 0, 0]]
    with dask.config.set(scheduler="sync"):
        assert mercer.gram(lazy, pd.Series(words), kernel).compute().tolist() == expected
        assert kernel(lazy).tolist() == expected


def test_centering_counts_white_noise(rng):
    X, kernel = rng.normal(size=(20, 2)), RBF() + WhiteKernel(0.5)
    K = mercer.gram(da.from_array(X, 7), kernel=kernel, center=True).compute(scheduler="sync")
    np.testing.assert_allclose(K, oracles.centered(kernel(X), kernel(X)), atol=1e-14)
