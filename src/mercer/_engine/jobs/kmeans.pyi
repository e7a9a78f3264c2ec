from mercer._engine.driver import Job
from mercer._engine.source import Source, Sweep
from mercer._types import Array, Indices

class SparseProduct(Sweep):
    def __init__(
        self,
        source: Source,
        rows: Indices,
        columns: Indices,
        values: Array,
        out: Array,
        transposed: bool = False,
    ) -> None: ...

class Nearest(Job):
    labels: Indices
    least: Array
    norms: Array
    def __init__(self, sums: Array, members: Indices, weights: Array) -> None: ...
