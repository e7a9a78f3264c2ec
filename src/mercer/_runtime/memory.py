"""How much memory mercer may take."""

import contextlib
import contextvars
from collections.abc import Iterator
from pathlib import Path

import psutil

from mercer._runtime.config import get_config

SOLVER_SHARE = 0.75
# Asking the system takes longer than filling an array this small.
_ALWAYS_FITS = 2**25

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# Controller, then the files for the limit and the use, and the statistic for reclaimable cache.
_CGROUP_VERSIONS = [
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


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
    """The bytes that a solver may plan on, of the `wanted` ones."""
    if (limit := get_config()["max_memory"]) is not None:
        return min(wanted, max(limit - _held.get(), 0))
    return wanted if wanted <= _ALWAYS_FITS else min(wanted, SOLVER_SHARE * free_memory())


def require_memory(size: float, what: str, way_out: str) -> None:
    """Raise MemoryError unless `size` bytes can be had."""
    limit = get_config()["max_memory"]
    if limit is None and size <= _ALWAYS_FITS:
        return
    if limit is None:
        room, owner = free_memory(), "is free"
    else:
        room, owner = max(limit - _held.get(), 0), "of max_memory is left"
    if size > room:
        raise MemoryError(
            f"{what} needs {size / 1e9:.3g} GB, but {room / 1e9:.3g} GB {owner}. {way_out}"
        )


def free_memory() -> float:
    return min(psutil.virtual_memory().available, *_room_under_limits(), float("inf"))


def _room_under_limits() -> Iterator[float]:
    """What container and address-space limits leave. psutil reports only the whole machine."""
    process = psutil.Process()
    if psutil.LINUX and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        yield limit - process.memory_info().vms
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    groups = {names: Path(path) for _, names, path in (line.split(":", 2) for line in lines)}
    for controller, limit_file, use_file, cache in _CGROUP_VERSIONS:
        own = groups.get(controller, Path("/"))
        for group in (own, *own.parents):
            folder = _CGROUP_ROOT / controller / group.relative_to("/")
            # A group without a limit has no such file, or says "max".
            with contextlib.suppress(OSError, ValueError):
                room = int((folder / limit_file).read_text()) - int((folder / use_file).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(stats.get(cache, 0))
