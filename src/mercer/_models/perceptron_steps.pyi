from mercer._types import Array

def learn_block(
    gram: Array,
    signs: Array,
    scores: Array,
    bias: Array,
    steps: Array,
    is_support: Array,
    room: int,
) -> int: ...
