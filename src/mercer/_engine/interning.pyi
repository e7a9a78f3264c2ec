from collections.abc import Hashable

class Vocabulary:
    labels: dict[Hashable, int]
    size: int
    def __init__(self, known: Vocabulary | None = None) -> None: ...

def as_label(value: object) -> Hashable: ...
