from mercer._engine.driver import Job
from mercer._engine.sources.triangle import Triangle
from mercer._types import Array

class Cholesky(Job):
    pivots: Array
    def __init__(self, triangle: Triangle, shift: Array) -> None: ...

class Substitute(Job):
    def __init__(self, triangle: Triangle, columns: Array, transposed: bool) -> None: ...

class Gemm(Job):
    def __init__(
        self,
        alpha: float,
        a: Array,
        transpose_a: bool,
        b: Array,
        transpose_b: bool,
        beta: float,
        out: Array,
        upper: bool = False,
    ) -> None: ...
