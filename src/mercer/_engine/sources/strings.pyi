from mercer._engine.source import Source
from mercer._types import Array, Indices

LONGEST_TALLIED: int

class Strings:
    symbols: Array
    starts: Array
    lengths: Array
    mean_length: float
    longest: int
    def __init__(self, symbols: Array, starts: Array, lengths: Array) -> None: ...
    def take(self, index: Indices) -> Strings: ...
    def count_codes(self, n_codes: int) -> tuple[Array, Array, Array]: ...

class Substrings:
    n_codes: int
    encoded: Strings
    def __init__(self, known: Strings, p: int) -> None: ...
    def encode(self, strings: Strings) -> Strings: ...

class EqualCodes(Source):
    def __init__(self, x: Strings, y: Strings, n_codes: int) -> None: ...
