from mercer._engine.driver import Job
from mercer._engine.sources.counting import Counting
from mercer._engine.sources.strings import Strings
from mercer._types import Array

class Subsequences(Counting):
    pair_seconds: float

class AnyLength(Subsequences):
    def __init__(self, x: Strings, y: Strings) -> None: ...

class FixedLength(Subsequences):
    def __init__(self, x: Strings, y: Strings, p: int, decay: float, gaps_only: bool) -> None: ...

class FixedLengthFeatures(Job):
    features: Array
    def __init__(self, strings: Strings, p: int, decay: float, alphabet: int) -> None: ...

def features_seconds(strings: Strings, p: int, alphabet: int) -> float: ...
