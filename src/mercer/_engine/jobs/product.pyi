from mercer._engine.source import Source, Sweep
from mercer._types import Array

class Multiplication(Sweep):
    result: Array

class MatrixProduct(Multiplication):
    def __init__(self, source: Source, columns: Array, transposed: bool = False) -> None: ...

class NormalProduct(Multiplication):
    def __init__(self, source: Source, columns: Array, weights: Array) -> None: ...

class TwoSidedProduct(Multiplication):
    def __init__(self, source: Source, columns: Array, transposed_columns: Array) -> None: ...
