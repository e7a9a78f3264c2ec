"""The thread limits of whichever BLAS is installed, during mercer's work and after it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

import mercer
from mercer._engine import blas, driver
from mercer._runtime.blas_libraries import openblas_callers
from mercer._runtime.config import thread_count
from mercer._runtime.execution import for_each, serial_blas

PATIENCE = 60  # seconds, after which a wait for another thread fails instead of hanging
BLAS = threadpoolctl.ThreadpoolController().select(user_api="blas")
needs_threads = pytest.mark.skipif(not driver.has_openmp, reason="built without OpenMP")


def limits():
    return {library.num_threads for library in BLAS.lib_controllers}


@pytest.fixture
def two_threads():
    with BLAS.limit(limits=2):
        if limits() != {2}:
            pytest.skip("needs a BLAS that threadpoolctl can give two threads")
        yield


@needs_threads
@pytest.mark.usefixtures("two_threads")
def test_each_of_our_threads_has_a_serial_blas():
    everyone, seen = threading.Barrier(3), []

    def look(_):
        everyone.wait(PATIENCE)
        seen.append(limits())

    with mercer.config_context(n_threads=3):
        for_each(look, 3, 1)
    assert seen == [{1}] * 3
    assert limits() == {2}


@pytest.mark.usefixtures("two_threads")
def test_a_hold_leaves_our_own_threads():
    before = thread_count()
    with serial_blas:
        with serial_blas:
            assert (limits(), thread_count()) == ({1}, before)
        assert limits() == {1}
    assert (limits(), thread_count()) == ({2}, before)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_lapack_gets_our_threads_within_its_own_limit(n_threads):
    with mercer.config_context(n_threads=n_threads), serial_blas:
        with serial_blas.lifted():
            assert limits() == {min(n_threads, 2)}
        assert limits() == {1}
    assert limits() == {2}


@pytest.mark.skipif(not BLAS.lib_controllers, reason="needs a BLAS that threadpoolctl knows")
@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("order", ["hold enter release leave", "enter hold leave release"])
def test_another_threads_limit_overlaps_ours(order, limit):
    own = limits()
    with ThreadPoolExecutor(1) as other:
        before, is_held, limiter = other.submit(limits).result(), False, None
        for step in order.split():
            if step == "enter":
                limiter = other.submit(lambda: BLAS.limit(limits=limit).__enter__()).result()
            elif step == "leave":
                limiter = other.submit(limiter.__exit__, None, None, None).result()
            elif is_held := step == "hold":
                serial_blas.__enter__()
            else:
                serial_blas.__exit__()
            assert other.submit(limits).result() == ({limit} if limiter else before), step
            assert not is_held or limits() == {1}, step
    assert limits() == own


@needs_threads
def test_accelerate_is_held_on_each_thread():
    # A stand-in with Accelerate's two functions. A limit cannot be taken out of the driver again.
    code = """if True:
        import ctypes, sys, threading, types
        import mercer
        from mercer._engine import driver
        from mercer._runtime import blas_libraries
        from mercer._runtime.execution import for_each, serial_blas

        modes, both = {}, threading.Barrier(2)
        mode = lambda: modes.get(threading.get_ident(), 0)
        set_mode = lambda mode: modes.update({threading.get_ident(): mode}) or 0
        accelerate = types.SimpleNamespace(
            BLASGetThreading=ctypes.CFUNCTYPE(ctypes.c_int)(mode),
            BLASSetThreading=ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(set_mode),
        )
        sys.platform, ctypes.CDLL = "darwin", lambda path: accelerate
        driver.add_blas_limit(*blas_libraries._accelerate_limit())
        mercer.set_config(n_threads=2)
        seen = []
        for_each(lambda _: (both.wait(60), seen.append(mode())), 2, 1e-4)
        with serial_blas:
            with serial_blas.lifted():
                seen.append(mode())
            seen.append(mode())
        print(*seen, *modes.values())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [*"110100"]


@pytest.mark.parametrize(("own_threads", "buffers"), [(2, 50), (24, 50), (64, 128), (128, 256)])
def test_callers_and_openblas_fit_in_its_buffers(own_threads, buffers):
    callers = openblas_callers(f"OpenBLAS 0.3.30 DYNAMIC_ARCH Haswell MAX_THREADS={own_threads}")
    assert 0.9 * buffers < callers + own_threads < buffers


@needs_threads
def test_no_more_threads_call_numpy_than_blas_admits():
    everyone, seen = threading.Barrier(blas.max_callers()), set()

    def meet(_):
        seen.add(threading.get_ident())
        everyone.wait(PATIENCE)

    with mercer.config_context(n_threads=2 * everyone.parties):
        for_each(meet, 2 * everyone.parties, 1)
    assert len(seen) == everyone.parties
