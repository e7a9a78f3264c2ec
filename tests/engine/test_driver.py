"""The tile driver, chosen directly and with threads that no estimate of a cost can take away."""

import threading
import time
import weakref
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mercer._engine import driver
from mercer._engine.driver import Each
from mercer._engine.jobs.product import MatrixProduct
from mercer._engine.jobs.store import Store, StoreDiagonal
from mercer._engine.rates import set_rates
from mercer._engine.source import Callback, Stored
from mercer._engine.sources.triangle import Triangle
from mercer._runtime import rates

THREADS = [1, 2, 3, 8]
PATIENCE = 60  # seconds, after which a wait for another thread fails instead of hanging
needs_threads = pytest.mark.skipif(not driver.has_openmp, reason="built without OpenMP")


@pytest.fixture(autouse=True)
def free_threads():
    """Any work at all repays a thread."""
    set_rates(vars(rates) | {"THREAD_WAKE": 0})
    yield
    set_rates(vars(rates))


def counting_source(shape, symmetric, diagonal_side=1):
    """A source of ones, and how often it has been asked for each entry."""
    visits = np.zeros(shape, int)

    def block(rows, cols):
        visits[rows, cols] += 1
        return 1

    return Callback(block, shape, 8, symmetric, diagonal_side), visits


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (1, 1025), (513, 1), (512, 1024), (1537, 1023)])
@pytest.mark.parametrize("transposed", [False, True])
def test_each_tile_of_a_rectangle_is_visited_once(shape, transposed):
    source, visits = counting_source(shape, False)
    MatrixProduct(source, np.ones((shape[not transposed], 1)), transposed).run()
    assert (visits == 1).all()


@pytest.mark.parametrize("n", [1, 6, 7, 8, 14, 20, 28, 29, 50])
@pytest.mark.parametrize("job", ["product", "store"])
def test_each_tile_of_a_triangle_is_visited_once(n, job):
    source, visits = counting_source((n, n), True)
    tiled = Triangle(source, 8, 0, side=7)  # it keeps nothing, and only sets the grid
    (MatrixProduct(tiled, np.ones((n, 1))) if job == "product" else Store(tiled, np.eye(n))).run()
    blocks = np.arange(n) // 7
    assert_array_equal(visits, blocks[:, None] <= blocks)


@pytest.mark.parametrize("n", [1, 7, 17, 257, 2051])
@pytest.mark.parametrize("side", [1, 5])
def test_each_tile_of_a_diagonal_is_visited_once(n, side):
    (source, visits), out = counting_source((n, n), True, side), np.zeros(n)
    StoreDiagonal(source, out).run()
    blocks = np.arange(n) // side
    assert_array_equal(visits, blocks[:, None] == blocks)
    assert (out == 1).all()


@pytest.mark.parametrize("n_threads", THREADS)
@pytest.mark.parametrize("count", [0, 1, 2, 1001])
def test_threads_share_the_tasks(n_threads, count):
    visited = []
    Each(visited.append, count, 0).run(n_threads)
    assert Counter(visited) == Counter(range(count))


@needs_threads
@pytest.mark.parametrize("n_threads", THREADS)
def test_all_threads_run_at_once(n_threads):
    everyone, seen = threading.Barrier(n_threads), set()

    def meet(_):
        seen.add(threading.get_ident())
        everyone.wait(PATIENCE)

    Each(meet, 3 * n_threads, 0).run(n_threads)
    assert len(seen) == n_threads


def test_little_work_stays_on_the_calling_thread():
    set_rates(vars(rates))
    seen = set()

    def note(_):
        seen.add(threading.get_ident())
        time.sleep(0.001)  # any other thread would take a task

    Each(note, 20, rates.THREAD_WAKE).run(8)
    assert seen == {threading.get_ident()}


@pytest.mark.parametrize("width", [1, 4, 60])
@pytest.mark.parametrize("layout", ["symmetric", "wide", "tall", "transposed"])
def test_products_have_the_same_bits_on_any_threads(rng, dtype, layout, width):
    shape = {"symmetric": (701, 701), "wide": (5, 9001)}.get(layout, (1103, 499))
    K = rng.normal(size=shape).astype(dtype)
    K = K + K.T if layout == "symmetric" else K
    source, transposed = Stored(K, K.itemsize, layout == "symmetric"), layout == "transposed"
    V = rng.normal(size=(shape[not transposed], width)).astype(dtype)
    jobs = [MatrixProduct(source, V, transposed) for _ in THREADS]
    for job, n_threads in zip(jobs, THREADS, strict=True):
        job.run(n_threads)
        assert_array_equal(job.result, jobs[0].result)
    # The sums have several terms whose order matters.
    assert job.n_rows > 2 * job.tile_rows if transposed else job.n_cols > 2 * job.tile_cols
    exact = (K.T if transposed else K).astype(float) @ V
    assert_allclose(job.result, exact, 0, 50 * np.finfo(dtype).eps * abs(exact).max())


@pytest.mark.parametrize("n_threads", THREADS)
@pytest.mark.parametrize("error", [ValueError("task 5"), KeyboardInterrupt()], ids=repr)
def test_an_error_reaches_the_caller_and_leaves_the_driver_usable(n_threads, error):
    visited, errors = [], [error]

    def visit(i):
        if i == 5 and errors:
            raise errors.pop()
        visited.append(i)

    job = Each(visit, 100, 0)
    with pytest.raises(type(error)) as caught:
        job.run(n_threads)
    assert caught.value is error
    if n_threads == 1:
        assert visited == [0, 1, 2, 3, 4]
    visited.clear()
    job.run(n_threads)
    assert sorted(visited) == list(range(100))


@needs_threads
def test_the_first_of_two_errors_is_raised():
    caller, both, recorded = threading.get_ident(), threading.Barrier(2), threading.Event()
    local = threading.local()

    def visit(_):
        both.wait(PATIENCE)
        if threading.get_ident() == caller:
            raise ValueError("second" if recorded.wait(PATIENCE) else "never")
        # Python drops the locals of a foreign thread as that leaves it, after the driver's handler.
        local.token = set()
        weakref.finalize(local.token, recorded.set)
        raise ValueError("first")

    with pytest.raises(ValueError, match="first"):
        Each(visit, 2, 0).run(2)
    assert recorded.is_set()


@pytest.mark.parametrize("n_threads", [1, 3])
def test_progress_is_reported_on_the_calling_thread(n_threads):
    shares, threads = [], set()

    def progress(share):
        shares.append(share)
        threads.add(threading.get_ident())

    def visit(_):
        if len(shares) < 3:
            time.sleep(0.01)

    Each(visit, 30_000, 0).run(n_threads, progress)
    assert len(shares) >= 3
    assert 0 < shares[0] < shares[2] < 1
    assert shares == sorted(shares)
    assert shares[-1] <= 1
    assert threads == {threading.get_ident()}
