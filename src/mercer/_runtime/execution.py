"""Runs the engine's jobs with the configured threads, a quiet BLAS and a progress bar."""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import threadpoolctl
from tqdm.auto import tqdm

from mercer._engine.driver import Each, Job
from mercer._runtime import rates
from mercer._runtime.config import get_config, thread_count

JobT = TypeVar("JobT", bound=Job)
Report = Callable[[float], None]

_BRIEF_SECONDS = 2 * rates.THREAD_WAKE  # the driver gives less work than this no second thread
_UNWATCHED_SECONDS = 1e-3  # shorter jobs report no progress
_BAR_DELAY_SECONDS = 1.0
_NO_BAR_SECONDS = _BAR_DELAY_SECONDS / 10  # work with this estimate will hardly outlast the delay
_bar: "contextvars.ContextVar[tqdm[Any] | None]" = contextvars.ContextVar("bar", default=None)


class _SerialBlas:
    """Holds BLAS at one thread. The limit is process-wide, so the last user out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: list[int] = []  # a thread is there once for each time that it has entered
        self._counts: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_users)

    @functools.cached_property
    def libraries(self) -> Any:
        """Those with a pool of their own. A limit on the others would bind only this thread."""
        found = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
        return [
            library
            for library in found
            if library.internal_api != "mkl" and getattr(library, "threading_layer", "") != "openmp"
        ]

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._counts = [library.get_num_threads() for library in self.libraries]
                self._set([1] * len(self._counts))
            self._users.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users.remove(threading.get_ident())
            if not self._users:
                self._set(self._counts)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Give BLAS our threads for one LAPACK call, unless another caller is at work."""
        with self, self._lock:
            if len(set(self._users)) == 1:
                self._set([min(count, thread_count()) for count in self._counts])
            try:
                yield
            finally:
                self._set([1] * len(self._counts))

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries, counts, strict=False):
            # From 3.8 on, threadpoolctl obeys one thread until told that it is done.
            release = getattr(library, "clear_controlling_thread", lambda force: None)
            release(force=True)
            library.set_num_threads(count)
            release(force=True)

    def _forget_users(self) -> None:
        self._lock = threading.Lock()
        if self._users:
            self._users.clear()
            self._set(self._counts)


serial_blas = _SerialBlas()


def run(job: JobT, label: str = "Kernel", report: Report | None = None) -> JobT:
    """`report` takes the progress, if this job is most of some larger work."""
    if job.seconds < _BRIEF_SECONDS and not job.uses_blas:
        job.run()
        return job
    with serial_blas if job.uses_blas else contextlib.nullcontext():
        if job.seconds < _UNWATCHED_SECONDS:
            job.run(thread_count())
        else:
            with progress(label, job.seconds) as own_report:
                job.run(thread_count(), report or own_report)
    return job


def for_each(function: Callable[[int], object], count: int, seconds: float) -> None:
    """Call ``function(i)`` on the driver's threads. It should spend its time in NumPy."""
    run(Each(function, count, seconds))


@contextlib.contextmanager
def progress(label: str, seconds: float) -> Iterator[Report]:
    """Yield a function that takes the share done. Only the outermost work shows a bar."""
    if (outer := _bar.get()) is not None:
        yield lambda _: _advance(outer, 0)
    elif seconds < _NO_BAR_SECONDS or not get_config()["progress"]:
        yield lambda _: None
    else:
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(
            desc=label,
            total=1,
            bar_format=layout,
            delay=_BAR_DELAY_SECONDS,
            miniters=0,
            leave=False,
            disable=None,
        ) as bar:
            token = _bar.set(bar)
            try:
                yield lambda share: _advance(bar, share)
            finally:
                _bar.reset(token)


def part_of(report: Report, start: float, length: float) -> Report:
    """The report of a step that makes up that part of the whole."""
    return lambda share: report(start + length * share)


def _advance(bar: "tqdm[Any]", share: float) -> None:
    bar.update(max(min(share, 1) - bar.n, 0))
