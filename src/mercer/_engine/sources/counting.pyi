from typing import Self

from mercer._engine.source import Source
from mercer._types import Array

class Counting(Source):
    def shifted(self, left: Array, right: Array) -> Self: ...
    def exponents(self) -> Self: ...
