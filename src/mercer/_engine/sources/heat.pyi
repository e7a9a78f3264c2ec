from mercer._engine.driver import Job
from mercer._engine.source import Source
from mercer._engine.sources.sparse import Csr
from mercer._types import Array

class Flow:
    column_seconds: float
    def __init__(self, graph: Csr, coefficients: Array) -> None: ...

class HeatProduct(Job):
    result: Array
    def __init__(self, flow: Flow, rows: Array, cols: Array, columns: Array) -> None: ...

class Heat(Source):
    def __init__(self, flow: Flow, rows: Array, cols: Array, max_bytes: float) -> None: ...
