from mercer._engine.driver import Job
from mercer._engine.source import Source
from mercer._engine.sources.program import Program
from mercer._types import Array

class Formula(Source):
    def __init__(
        self, program: Program, inputs: tuple[Source, ...], symmetric: bool, kernel: object
    ) -> None: ...

class StoreResults(Job):
    def __init__(self, formula: Formula, arrays: Array) -> None: ...
