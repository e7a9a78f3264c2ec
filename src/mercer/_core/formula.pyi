from mercer._core.driver import Job
from mercer._core.program import Program
from mercer._core.source import Source
from mercer._types import Array

class Formula(Source):
    def __init__(
        self, program: Program, inputs: tuple[Source, ...], symmetric: bool, kernel: object
    ) -> None: ...

class StoreResults(Job):
    def __init__(self, formula: Formula, arrays: Array) -> None: ...
