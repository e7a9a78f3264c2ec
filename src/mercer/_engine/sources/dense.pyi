from mercer._engine.simd.loops import Term
from mercer._engine.source import Source
from mercer._types import Array

def guard_ratio(itemsize: int) -> float: ...

class Direct(Source):
    def __init__(self, term: Term, x: Array, y: Array, scales: Array | None = None) -> None: ...

class Expanded(Direct):
    def __init__(
        self,
        term: Term,
        x: Array,
        y: Array,
        scales: Array | None = None,
        centre: Array | None = None,
    ) -> None: ...
