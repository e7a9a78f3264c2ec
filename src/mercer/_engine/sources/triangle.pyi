from mercer._engine.source import Source

class Triangle(Source):
    nbytes: int
    def __init__(self, source: Source, itemsize: int, max_bytes: float, side: int = 0) -> None: ...
