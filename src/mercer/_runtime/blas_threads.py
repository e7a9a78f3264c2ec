"""Keeps BLAS from starting threads beside ours, and a forked child from waiting on lost ones."""

import contextlib
import os
import threading
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from mercer._engine import blas, driver
from mercer._runtime.blas_libraries import Libraries, find_libraries
from mercer._runtime.config import thread_count
from mercer._runtime.shared_limits import SharedLimits


class _SerialBlas:
    """Holds BLAS at one thread: for this thread where it can, and else for the whole process."""

    def __init__(self, libraries: Libraries) -> None:
        self._shared = SharedLimits(libraries.shared_limits)
        self._llvm_thread_counters = libraries.llvm_thread_counters
        blas.limit_callers(libraries.max_callers)
        for limit in libraries.thread_limits:
            driver.add_blas_limit(*limit)
        if libraries.has_openblas:
            _reserve_buffers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=driver.dismiss_threads, after_in_child=self._start_child)

    def __enter__(self) -> None:
        try:
            if driver.hold_blas():
                self._shared.hold()
        except BaseException:  # Ctrl-C, during the wait for the lock
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        if driver.release_blas():
            self._shared.release()

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Give BLAS our threads for one LAPACK call, unless another caller is at work."""
        with self, self._shared.lock:
            try:
                if self._shared.holders == {threading.get_ident()}:
                    self._allow(driver.blas_threads_that_fit(thread_count()))
                yield
            finally:
                self._allow(1)

    def _allow(self, n_threads: int) -> None:
        self._shared.allow(n_threads)
        driver.allow_blas(n_threads)

    def _start_child(self) -> None:
        self._shared.forget_other_threads()
        # scikit-learn turns off the fork handlers with which LLVM's runtime forgets its threads.
        has_lost_threads = any(count(None) > 1 for count in self._llvm_thread_counters)
        if has_lost_threads or driver.pool_outlives_fork:
            driver.abandon_threads()


def _reserve_buffers() -> None:
    """OpenBLAS maps a buffer when it first needs one, and ends the process if no room is left."""
    with contextlib.suppress(MemoryError):
        for cholesky in np.linalg.cholesky, lapack.dpotrf:  # each may have its own OpenBLAS
            np.empty(driver.BLAS_BUFFER_BYTES, np.uint8)  # raises if it is already too late
            cholesky(np.ones((1, 1)))


serial_blas = _SerialBlas(find_libraries())
