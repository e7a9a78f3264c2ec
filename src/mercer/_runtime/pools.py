"""The pool of workers that this call runs in, if any. Its other workers need memory too."""

import contextlib
import functools
import multiprocessing
import os
import re
import sys
import threading
import time
from multiprocessing.dummy import DummyProcess
from typing import Any

import psutil

_DASK_FATAL_SHARE = 0.95  # of a worker's memory limit, at which Dask ends the worker
_RECOUNT_SECONDS = 2  # pools grow and shrink, but a count reads the whole table of processes


def pool_processes() -> int:
    """How many processes the pool has, be it joblib's, Dask's or the standard library's."""
    if multiprocessing.parent_process() is None:
        return 1
    return _count_siblings(os.getpid(), time.monotonic() // _RECOUNT_SECONDS)


def pool_threads() -> int:
    """How many calls joblib's threads, or a Dask worker's, may run at once in this process."""
    own = threading.get_ident()
    pooled = [thread.ident for thread in threading.enumerate() if isinstance(thread, DummyProcess)]
    if own in pooled:
        return len(pooled)
    if worker := dask_worker():
        # A task that waits for others has given its thread to one more.
        return int(worker.state.nthreads) + len(worker.state.long_running)
    return 1


def own_dask_limit() -> float:
    """The resident bytes that this process may reach as a Dask worker."""
    worker = dask_worker()
    return dask_limit(worker and worker.memory_manager.memory_limit)


def dask_limit(memory_limit: float | None) -> float:
    """The resident bytes that a Dask worker with this setting may reach."""
    return _DASK_FATAL_SHARE * memory_limit if memory_limit else float("inf")


def dask_worker() -> Any:
    """The one whose task this is, or None."""
    try:
        return sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):  # not imported, not fully so, or not in a task
        return None


@functools.lru_cache(1)
def _count_siblings(pid: int, _period: float) -> int:
    """No pool tells its workers its size. They are the children that were started alike."""
    with contextlib.suppress(psutil.Error):
        own = psutil.Process(pid)
        if (parent := own.parent()) and (command := _command(own)):
            return max(list(map(_command, parent.children())).count(command), 1)
    return 1


def _command(process: psutil.Process) -> str:
    """Without the numbers of its name and its pipes. Empty if it has ended."""
    try:
        return re.sub(r"\d+", "", " ".join(process.cmdline()))
    except psutil.Error:
        return ""
