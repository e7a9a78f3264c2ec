from mercer._engine.source import Source
from mercer._engine.sources.program import Program
from mercer._engine.sources.sparse import Csr
from mercer._types import Array

class Coordinatewise(Source):
    def __init__(
        self, program: Program, x: Array | Csr, y: Array | Csr, scales: Array, product: bool
    ) -> None: ...
