from collections.abc import Hashable
from typing import Any

from mercer._types import Array

def read_sequences(
    items: list[Any], name: str, codes: dict[Hashable, int], learn: bool
) -> tuple[Array, Array, frozenset[type]]: ...
