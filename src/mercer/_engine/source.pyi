from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._engine.driver import Job
from mercer._types import Array, Indices

class Source:
    n_rows: int
    n_cols: int
    diagonal_side: int
    entry_seconds: float
    itemsize: int
    symmetric: bool
    serial: bool
    shape: tuple[int, int]
    dtype: np.dtype[Any]

class Sweep(Job): ...

class Stored(Source):
    def __init__(self, array: Array, itemsize: int, symmetric: bool = False) -> None: ...

class Gathered(Source):
    def __init__(self, array: Array, rows: Indices, cols: Indices, symmetric: bool) -> None: ...

class Uniform(Source):
    def __init__(
        self, value: float, shape: tuple[int, int], itemsize: int, symmetric: bool
    ) -> None: ...

class Callback(Source):
    def __init__(
        self,
        function: Callable[[slice, slice], Array],
        shape: tuple[int, int],
        itemsize: int,
        symmetric: bool,
        diagonal_side: int,
    ) -> None: ...
