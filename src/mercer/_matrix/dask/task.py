"""How our engine runs inside a Dask task."""

import contextlib
import threading
from collections.abc import Iterator

from mercer._matrix.gram import KernelMatrix
from mercer._runtime.config import config_context

_preparing = threading.Lock()


@contextlib.contextmanager
def in_task(*matrices: KernelMatrix) -> Iterator[None]:
    """Dask has the threads. Its tasks share samples, so they prepare these matrices in turn."""
    with config_context(n_threads=1, progress=False):
        for matrix in matrices:
            with _preparing:
                _ = matrix.source
        yield
