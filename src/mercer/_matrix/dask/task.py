"""How our engine runs inside a Dask task."""

import contextlib
import threading
from collections.abc import Iterator

from mercer._matrix.gram import Form, Gram, Offsets
from mercer._matrix.operator import Operator
from mercer._runtime.config import config_context

_preparing = threading.Lock()


@contextlib.contextmanager
def in_task() -> Iterator[None]:
    """Dask has the threads and the progress bar."""
    with config_context(n_threads=1, progress=False):
        yield


def prepared(gram: Gram, form: Form, offsets: Offsets | None = None) -> Operator:
    """`Gram.formula_operator`. Tasks share their samples, so they prepare them in turn."""
    with _preparing:
        return gram.formula_operator(form, offsets)
