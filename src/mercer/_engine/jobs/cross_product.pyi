from mercer._engine.driver import Job
from mercer._engine.sources.sparse import Csr
from mercer._types import Array

class SparseCrossProduct(Job):
    def __init__(self, transposed: Csr, right: Csr, out: Array, upper: bool) -> None: ...
