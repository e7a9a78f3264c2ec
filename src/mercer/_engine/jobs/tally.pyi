from mercer._engine.source import Source, Sweep
from mercer._types import Array

class Tally(Sweep):
    result: Array

class Forms(Tally):
    def __init__(self, source: Source, left: Array, right: Array) -> None: ...

class Overlaps(Tally):
    def __init__(self, source: Source, others: tuple[Source, ...]) -> None: ...
