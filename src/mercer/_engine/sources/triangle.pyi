from mercer._engine.source import Source
from mercer._types import Array, Indices

class Triangle(Source):
    nbytes: int
    n_panels: int
    side: int
    def __init__(self, source: Source, itemsize: int, max_bytes: float, side: int = 0) -> None: ...
    @property
    def is_complete(self) -> bool: ...
    def column_panel(self, j: int) -> Array: ...

class GatheredTriangle(Source):
    def __init__(
        self, triangle: Triangle, rows: Indices, cols: Indices | None, symmetric: bool
    ) -> None: ...
