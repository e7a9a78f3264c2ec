from mercer._engine.source import Source
from mercer._engine.sources.program import Program

class Formula(Source):
    def __init__(
        self, program: Program, inputs: tuple[Source, ...], symmetric: bool, kernel: object
    ) -> None: ...
