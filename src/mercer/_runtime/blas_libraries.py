"""The BLAS libraries and OpenMP runtimes in the process, and how each is limited."""

import ctypes
import itertools
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import threadpoolctl

_ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_LEAST_OPENBLAS_BUFFERS = 50
_SPARE_BUFFERS = 4  # for the program's other threads


class ThreadLimit(NamedTuple):
    """The addresses of the C functions for a limit that binds only the calling thread."""

    getter: int
    setter: int
    setter_returns_previous: bool


class SharedLimit(NamedTuple):
    """A limit that binds the whole process."""

    controller: Any  # threadpoolctl's
    get: Callable[[], int]
    set: Callable[[int], object]


class Libraries(NamedTuple):
    shared_limits: list[SharedLimit]
    thread_limits: list[ThreadLimit]
    has_openblas: bool
    max_callers: int
    llvm_thread_counters: list[Any]  # each says how many threads a runtime believes that it has


def find_libraries() -> Libraries:
    loaded = threadpoolctl.ThreadpoolController()
    blas = loaded.select(user_api="blas").lib_controllers
    runtimes = [runtime.dynlib for runtime in loaded.select(user_api="openmp").lib_controllers]
    limits = [_thread_limit(library) for library in blas]
    # conda-forge installs LLVM's runtime under the name of GCC's, so only its functions tell.
    counters = [getattr(runtime, "__kmpc_global_num_threads", None) for runtime in runtimes]
    return Libraries(
        [_shared_limit(library) for library, own in zip(blas, limits, strict=True) if not own],
        [limit for limit in [*limits, _accelerate_limit()] if limit],
        any(library.internal_api == "openblas" for library in blas),
        min((openblas_callers(_openblas_build(library)) for library in blas), default=sys.maxsize),
        [counter for counter in counters if counter],
    )


def openblas_callers(build: str) -> int:
    """How many threads may call at once. OpenBLAS's own threads each keep one of its buffers."""
    if not (found := re.search(r"MAX_THREADS=(\d+)", build)):
        return sys.maxsize
    own_threads = int(found[1])
    return max(_LEAST_OPENBLAS_BUFFERS, 2 * own_threads) - own_threads - _SPARE_BUFFERS


def _openblas_function(library: Any, name: str) -> Any:
    """None for another BLAS. NumPy's and SciPy's builds rename their functions."""
    affixes = itertools.product(["", "scipy_"], ["", "64_", "_64"])
    found = (getattr(library.dynlib, f"{a}openblas_{name}{b}", None) for a, b in affixes)
    return next(filter(None, found), None) if library.internal_api == "openblas" else None


def _openblas_build(library: Any) -> str:
    describe = _openblas_function(library, "get_config")
    return ctypes.CFUNCTYPE(ctypes.c_char_p)(_address(describe))().decode() if describe else ""


def _shared_limit(library: Any) -> SharedLimit:
    # From 3.8 on, threadpoolctl lets only one thread at a time set the limit of OpenBLAS.
    get = _openblas_function(library, "get_num_threads") or library.get_num_threads
    set_ = _openblas_function(library, "set_num_threads") or library.set_num_threads
    return SharedLimit(library, get, set_)


def _thread_limit(library: Any) -> ThreadLimit | None:
    # Not through threadpoolctl, whose earlier releases set these libraries' global limits.
    if library.internal_api == "mkl":
        return _limit(library.dynlib, "MKL_Get_Max_Threads", "MKL_Set_Num_Threads_Local", True)
    if library.internal_api == "openblas" and library.threading_layer == "openmp":
        return _limit(library.dynlib, "omp_get_max_threads", "omp_set_num_threads", False)
    return None


def _accelerate_limit() -> ThreadLimit | None:
    """It has one from macOS 15 on, which threadpoolctl does not know."""
    if sys.platform != "darwin":
        return None
    return _limit(ctypes.CDLL(_ACCELERATE), "BLASGetThreading", "BLASSetThreading", False)


def _limit(library: Any, getter: str, setter: str, returns_previous: bool) -> ThreadLimit | None:
    if not (hasattr(library, getter) and hasattr(library, setter)):
        return None
    get, set_ = (_address(getattr(library, name)) for name in (getter, setter))
    return ThreadLimit(get, set_, returns_previous)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
