"""Settings for threads, memory and progress bars."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from importlib.metadata import version
from numbers import Integral, Real
from typing import Any, TypedDict, Unpack

import joblib
import threadpoolctl
from sklearn.utils import check_scalar

from mercer._engine import driver
from mercer._engine.binding import unbound
from mercer._engine.simd import loops


class Settings(TypedDict, total=False):
    n_threads: int | None
    max_memory: float | None
    progress: bool


_process_settings: Settings = {"n_threads": None, "max_memory": None, "progress": True}
_local_settings: contextvars.ContextVar[Settings | None] = contextvars.ContextVar(
    "mercer_settings", default=None
)


def get_config() -> Settings:
    """Return the settings now in force, as `set_config` takes them."""
    return _process_settings | (_local_settings.get() or {})


def set_config(**settings: Unpack[Settings]) -> None:
    """Change settings for the whole process.

    Parameters
    ----------
    **settings
        ``n_threads`` : int or None. None uses the CPUs that the process may use, within
        ``OMP_NUM_THREADS`` and threadpoolctl's limits.

        ``max_memory`` : bytes or None. Bounds the matrices that mercer allocates. None lets a
        solver take 75% of what is free, container limits included, which the workers of a pool
        share.

        ``progress`` : bool. Whether long work shows a bar on a terminal or in a notebook.
    """
    _process_settings.update(_checked(settings))


@contextlib.contextmanager
def config_context(**settings: Unpack[Settings]) -> Iterator[None]:
    """Change settings inside a ``with`` block, for this thread only.

    Parameters
    ----------
    **settings
        As for `set_config`.
    """
    token = _local_settings.set((_local_settings.get() or {}) | _checked(settings))
    try:
        yield
    finally:
        _local_settings.reset(token)


def show_config() -> None:
    """Print the version, instruction set, threads, settings and BLAS libraries."""
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    report: dict[str, Any] = {
        "mercer": version("mercer"),
        "instruction set": f"{loops.isa} (this CPU runs {', '.join(loops.available_isas)})",
        "OpenMP": "yes" if driver.has_openmp else "no: this build runs on one thread",
        "threads": thread_count(),
        "settings": get_config(),
        "BLAS": ", ".join(f"{entry['internal_api']} {entry['version']}" for entry in blas),
    }
    for name, value in report.items():
        print(f"{name}: {value}")


def thread_count() -> int:
    return get_config()["n_threads"] or min(driver.openmp_limit(), _usable_cpus())


@functools.cache
def _usable_cpus() -> int:
    # OpenMP does not see a container's CPU quota.
    with unbound():
        return int(joblib.cpu_count())


def _checked(settings: Settings) -> Settings:
    if unknown := settings.keys() - _process_settings.keys():
        raise TypeError(f"Unknown settings {sorted(unknown)}. There are {list(_process_settings)}.")
    if (n_threads := settings.get("n_threads")) is not None:
        check_scalar(n_threads, "n_threads", Integral, min_val=1, max_val=4096)
    if (max_memory := settings.get("max_memory")) is not None:
        check_scalar(max_memory, "max_memory", Real)
        if not max_memory > 0:
            raise ValueError(f"max_memory must be a positive number of bytes, not {max_memory}.")
    check_scalar(settings.get("progress", True), "progress", bool)
    return settings
