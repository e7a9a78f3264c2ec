"""What Linux's control groups leave of memory. psutil reports only the whole machine."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_OWN_PROCESS = Path("/proc/self")


class _Version(NamedTuple):
    controller: str
    limit_files: tuple[str, ...]
    use_file: str
    # Cache that the kernel gives up before it refuses memory. Shared memory is on neither list.
    reclaimable: tuple[str, ...]


_VERSIONS = {  # by the type of the file system
    "cgroup2": _Version(
        "",
        ("memory.max", "memory.high"),  # past the second, a process is slowed to a crawl
        "memory.current",
        ("active_file", "inactive_file", "slab_reclaimable"),
    ),
    "cgroup": _Version(
        "memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_NO_LIMIT = 2**62  # version 1 writes a larger number where version 2 writes "max"


def room_in_cgroups() -> Iterator[int]:
    """The bytes under each limit of the process's groups, and of the groups above them."""
    for folder, version in _groups():
        for name in version.limit_files:
            # A group without a limit may have no such file.
            with contextlib.suppress(OSError, ValueError):
                if (limit := int((folder / name).read_text())) < _NO_LIMIT:
                    yield limit - _in_use(folder, version)


def _in_use(folder: Path, version: _Version) -> int:
    statistics = dict(map(str.split, _lines(folder / "memory.stat")))
    cache = sum(int(statistics.get(name, 0)) for name in version.reclaimable)
    return int((folder / version.use_file).read_text()) - cache


def _groups() -> Iterator[tuple[Path, _Version]]:
    memberships = (line.split(":", 2) for line in _lines(_OWN_PROCESS / "cgroup"))
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    for line in _lines(_OWN_PROCESS / "mountinfo"):
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        version = _VERSIONS.get(kind)
        if version is None or version.controller not in ("", *options.split(",")):
            continue
        # A container often sees only its own part of the tree, which then starts at `root`.
        root, mount_point = mount.split(" ")[3:5]
        own = PurePosixPath(paths.get(version.controller, root))
        below = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
        for group in (below, *below.parents):
            yield Path(mount_point, group), version


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8", "surrogateescape").split("\n")[:-1]
    except OSError:
        return []
