from mercer._engine.source import Source, Sweep
from mercer._types import Array

class Store(Sweep):
    def __init__(self, source: Source, out: Array, top_down: bool = False) -> None: ...

class StoreDiagonal(Sweep):
    def __init__(self, source: Source, out: Array) -> None: ...
