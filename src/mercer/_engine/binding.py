"""The CPUs of a process whose threads OpenMP binds.

A runtime that binds leaves the main thread on one place. Whoever asks for the process's CPUs after
that, another runtime included, is told of that place alone.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator

import threadpoolctl

_BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}


@contextlib.contextmanager
def unbound() -> Iterator[bool]:
    """Give the calling thread the CPUs of all the loaded runtimes' places, for a while.

    It yields whether threads are bound at all.
    """
    if not hasattr(os, "sched_setaffinity") or _BINDING_VARIABLES.isdisjoint(os.environ):
        yield False
        return
    import sklearn  # noqa: F401  # its runtime must not find the thread bound by ours

    places = set(_cpus_of_places())
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, own | places)
    try:
        yield True
    finally:
        os.sched_setaffinity(0, own)


def _cpus_of_places() -> Iterator[int]:
    for runtime in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
        library = runtime.dynlib
        if hasattr(library, "omp_get_num_places") and library.omp_get_proc_bind():
            for place in range(library.omp_get_num_places()):
                cpus = (ctypes.c_int * library.omp_get_place_num_procs(place))()
                library.omp_get_place_proc_ids(place, cpus)
                yield from cpus
