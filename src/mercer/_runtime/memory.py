"""How much memory mercer may take."""

import contextlib
import contextvars
from collections.abc import Iterator

import psutil

from mercer._runtime.cgroups import room_in_cgroups
from mercer._runtime.config import get_config
from mercer._runtime.pools import own_dask_limit, pool_processes, pool_threads

SOLVER_SHARE = 0.75
# Asking the system takes longer than filling an array this small.
_ALWAYS_FITS = 2**25
MODEST_BYTES = 2**30

_held: contextvars.ContextVar[float] = contextvars.ContextVar("held", default=0)


@contextlib.contextmanager
def holding(size: float) -> Iterator[None]:
    """Count `size` bytes, which the caller keeps meanwhile, against `max_memory`."""
    token = _held.set(_held.get() + size)
    try:
        yield
    finally:
        _held.reset(token)


def fits_in_memory(size: float) -> bool:
    return memory_budget(size) == size


def memory_budget(wanted: float) -> float:
    """The bytes that a solver may plan on, of the `wanted` ones.

    The workers of a pool all see the same free memory at once, so each plans on its share.
    """
    if (left := _left_of_max_memory()) is not None:
        return min(wanted, left)
    if wanted <= _ALWAYS_FITS:
        return wanted
    room = min(_machine_room() / pool_processes(), _process_room())
    return min(wanted, SOLVER_SHARE * room / pool_threads())


def fits_if_needed(size: float) -> bool:
    """As `fits_in_memory`, for work that nothing can replace. It may exceed a worker's share."""
    if (left := _left_of_max_memory()) is not None:
        return size <= left
    return size <= _ALWAYS_FITS or size <= SOLVER_SHARE * free_memory()


def memory_allowance() -> float:
    """The bytes that even a small gain in speed is worth."""
    return max(MODEST_BYTES, get_config()["max_memory"] or 0)


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise MemoryError unless `size` bytes can be had."""
    if (room := _left_of_max_memory()) is not None:
        owner = "of max_memory is left"
    elif size <= _ALWAYS_FITS:
        return
    else:
        room, owner = free_memory(), "is free"
    if size > room:
        raise MemoryError(
            f"{what} needs {size / 1e9:.3g} GB, but {room / 1e9:.3g} GB {owner}. {way_out}"
        )


def free_memory() -> float:
    return min(_machine_room(), _process_room())


def _left_of_max_memory() -> float | None:
    limit = get_config()["max_memory"]
    return None if limit is None else max(limit - _held.get(), 0)


def _machine_room() -> float:
    """What this process and others draw on together."""
    return max(min([psutil.virtual_memory().available, *room_in_cgroups()]), 0)


def _process_room() -> float:
    """What the limits on this process alone leave."""
    process = psutil.Process()
    used = process.memory_info()
    room = own_dask_limit() - used.rss
    if psutil.LINUX:
        for resource, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                room = min(room, limit - size)
    return max(room, 0)
