from typing import Any

from mercer._core.driver import Job
from mercer._core.source import Source, Sweep
from mercer._types import Array, Indices

class SparseProduct(Sweep):
    def __init__(self, source: Source, v: Any, out: Array, transposed: bool = False) -> None: ...

class Nearest(Job):
    labels: Indices
    least: Array
    def __init__(self, sums: Array, scales: Array, offsets: Array) -> None: ...
