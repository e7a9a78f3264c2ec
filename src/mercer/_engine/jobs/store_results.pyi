from mercer._engine.driver import Job
from mercer._engine.sources.formula import Formula
from mercer._types import Array

class StoreResults(Job):
    def __init__(self, formula: Formula, arrays: Array) -> None: ...
