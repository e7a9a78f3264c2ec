from mercer._engine.driver import Job
from mercer._types import Array

class Margins(Job):
    row_sums: Array
    column_sums: Array
    def __init__(self, array: Array) -> None: ...

class Adjust(Job):
    def __init__(
        self, array: Array, out: Array, rows: Array, columns: Array, scale: bool
    ) -> None: ...
