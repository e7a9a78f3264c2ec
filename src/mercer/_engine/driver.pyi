from collections.abc import Callable

has_openmp: bool

def openmp_limit() -> int: ...

class Job:
    seconds: float
    uses_blas: bool
    def run(self, n_threads: int = 1, progress: Callable[[float], None] | None = None) -> None: ...

class Each(Job):
    def __init__(self, function: Callable[[int], object], count: int, seconds: float) -> None: ...
