from mercer._core.program import Program
from mercer._core.source import Source
from mercer._core.sparse import Csr
from mercer._types import Array

class Coordinatewise(Source):
    def __init__(
        self, program: Program, x: Array | Csr, y: Array | Csr, scales: Array, product: bool
    ) -> None: ...
