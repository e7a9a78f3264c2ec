from mercer._engine.driver import Job
from mercer._types import Array

def reduce_rows(array: Array, count: int) -> Array: ...
def lapack_eigenpairs(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]: ...

class Secular(Job):
    nearest: Array
    offsets: Array
    def __init__(self, poles: Array, z: Array, rho: float) -> None: ...
