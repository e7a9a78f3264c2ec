from typing import Any

from mercer._engine.simd.loops import Term
from mercer._engine.source import Source
from mercer._types import Array, Indices

class Csr:
    def __init__(self, starts: Array, columns: Array, values: Array, n_cols: int) -> None: ...
    def split(self, chosen: Indices) -> tuple[Array, Any]: ...
    def own_sums(self, term: Term, scales: Array | None) -> Array: ...

class SparseMetric(Source):
    def __init__(
        self,
        term: Term,
        x: Csr,
        y: Csr,
        itemsize: int,
        scales: Array | None = None,
        own_sums: list[Array] | None = None,
    ) -> None: ...
