"""Runs the engine's jobs with the configured threads, a quiet BLAS and a progress bar."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock  # type: ignore[attr-defined]

from mercer._engine.driver import Each, Job
from mercer._runtime import rates
from mercer._runtime.blas_threads import serial_blas as serial_blas
from mercer._runtime.config import get_config, thread_count

JobT = TypeVar("JobT", bound=Job)
Report = Callable[[float], None]

_BRIEF_SECONDS = 2 * rates.THREAD_WAKE  # the driver gives less work than this no second thread
_UNWATCHED_SECONDS = 1e-3  # shorter jobs report no progress
_BAR_DELAY_SECONDS = 1.0
_NO_BAR_SECONDS = _BAR_DELAY_SECONDS / 10  # work with this estimate will hardly outlast the delay
_bar: "contextvars.ContextVar[tqdm[Any] | None]" = contextvars.ContextVar("bar", default=None)


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # starts no thread


# tqdm's default adds a lock of multiprocessing's, and making that fixes the start method.
_Bar.set_lock(TqdmDefaultWriteLock.th_lock)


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
    elif seconds < _NO_BAR_SECONDS or not get_config()["progress"] or not _has_stderr():
        yield lambda _: None
    else:
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with _Bar(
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


def _has_stderr() -> bool:
    """Programs without a console have None, and daemons may have closed it."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


def _advance(bar: "tqdm[Any]", share: float) -> None:
    bar.update(max(min(share, 1) - bar.n, 0))
