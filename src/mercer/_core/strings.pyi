from typing import Any

from mercer._types import Array, Indices

class Strings:
    symbols: Array
    starts: Array
    lengths: Array
    def __init__(self, symbols: Array, starts: Array, lengths: Array) -> None: ...
    def take(self, index: Indices) -> Strings: ...

class Substrings:
    def __init__(self, known: Strings, p: int) -> None: ...
    def count(self, strings: Strings) -> Any: ...
