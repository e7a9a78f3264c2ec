from typing import Any

from mercer._engine.interning import Vocabulary
from mercer._types import Array

def read_trees(
    trees: list[Any], name: str, vocabulary: Vocabulary
) -> tuple[Array, Array, Array]: ...
