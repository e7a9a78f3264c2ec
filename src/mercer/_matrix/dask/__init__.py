"""Dask input. Whoever has a Dask array has imported Dask, so this module need not."""

import sys
from typing import Any

from mercer._matrix.gram import Gram


def is_dask(*values: Any) -> bool:
    """Whether any of them is a Dask array."""
    return any(map(_is_dask_array, values))


def _is_dask_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def placed(gram: Gram, *inputs: Any) -> Gram:
    """The matrix with its products on the current cluster, if it was made from a Dask array.

    Dask's other schedulers have only this machine, where our own threads are quicker.
    """
    if "distributed" not in sys.modules or not is_dask(*inputs):
        return gram
    from mercer._matrix.dask.remote import on_current_cluster

    return on_current_cluster(gram)
