from typing import Any

class Program:
    def __init__(
        self, steps: list[tuple[Any, ...]], n_inputs: int, itemsize: int, n_results: int = 1
    ) -> None: ...
