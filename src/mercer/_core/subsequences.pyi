from typing import Self

from mercer._core.driver import Job
from mercer._core.source import Source
from mercer._core.strings import Strings
from mercer._types import Array

class Subsequences(Source):
    pair_seconds: float
    def scaled(self, left: Array, right: Array) -> Self: ...

class InverseNorms(Job):
    factors: Array
    def __init__(self, source: Subsequences) -> None: ...

class AnyLength(Subsequences):
    def __init__(self, x: Strings, y: Strings) -> None: ...

class FixedLength(Subsequences):
    def __init__(self, x: Strings, y: Strings, p: int, decay: float) -> None: ...

class FixedLengthFeatures(Job):
    features: Array
    def __init__(self, strings: Strings, p: int, decay: float, alphabet: int) -> None: ...

def features_seconds(strings: Strings, p: int, alphabet: int) -> float: ...
