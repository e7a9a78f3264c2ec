from typing import Any

from mercer._core.driver import Job
from mercer._core.source import Source
from mercer._core.sparse import Csr
from mercer._types import Array

class Program:
    def __init__(
        self, steps: list[tuple[Any, ...]], n_inputs: int, itemsize: int, n_results: int = 1
    ) -> None: ...

class Formula(Source):
    def __init__(
        self, program: Program, inputs: tuple[Source, ...], symmetric: bool, kernel: object
    ) -> None: ...

class StoreResults(Job):
    def __init__(self, formula: Formula, arrays: Array) -> None: ...

class Coordinatewise(Source):
    def __init__(
        self, program: Program, x: Array | Csr, y: Array | Csr, scales: Array, product: bool
    ) -> None: ...
