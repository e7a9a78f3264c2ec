from mercer._engine.interning import Vocabulary
from mercer._engine.sources.counting import Counting
from mercer._types import Array

def index_productions(
    labels: Array, parents: Array, starts: Array, vocabulary: Vocabulary, co_rooted: bool
) -> tuple[Array, Array]: ...

class Subtrees(Counting):
    def __init__(
        self, x: tuple[Array, Array], y: tuple[Array, Array], decay: float, co_rooted: bool
    ) -> None: ...
