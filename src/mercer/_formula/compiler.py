"""Turns expressions into programs, and binds those to their inputs as tile sources."""

from collections.abc import Sequence
from typing import Any

from mercer._engine.jobs.store_results import StoreResults
from mercer._engine.simd.loops import Op
from mercer._engine.source import Source, Uniform
from mercer._engine.sources.formula import Formula
from mercer._engine.sources.program import Program
from mercer._formula.expression import Expression, Input, Step
from mercer._runtime.execution import run
from mercer._types import Array


def compile_source(
    formula: Expression,
    shape: tuple[int, int],
    symmetric: bool,
    kernel: object,
    single: bool = False,
) -> Source:
    """The formula's tile source: in float32 if that is allowed and safe. Errors name `kernel`."""
    size = 4 if single and not formula.needs_double else 8
    inputs: list[Input | None] = []
    program = compile_program(formula, size, inputs)
    return Formula(program, _sources(inputs, shape, size, symmetric), symmetric, kernel)


def store_results(
    formulas: Sequence[Expression], symmetric: bool, kernel: object, planes: Array
) -> None:
    """Write each formula's matrix to its plane, in one pass."""
    size = 8 if any(formula.needs_double for formula in formulas) else planes.itemsize
    inputs: list[Input | None] = []
    program = _compile_results(formulas, size, inputs)
    sources = _sources(inputs, planes.shape[1:], size, symmetric)
    run(StoreResults(Formula(program, sources, symmetric, kernel), planes))


def _sources(
    inputs: list[Input | None], shape: tuple[int, int], size: int, symmetric: bool
) -> tuple[Source, ...]:
    return tuple(
        [Uniform(0, shape, size, symmetric) if node is None else node.make(size) for node in inputs]
    )


def compile_program(result: Expression, itemsize: int, inputs: list[Input | None]) -> Program:
    """Order the steps, each once. Appends the inputs it meets; None is a matrix of zeros."""
    last = result.node
    if not isinstance(last, Step) or result.scale != 1 or result.offset != 0:
        last = Step(Op.COPY, result, 0)
    return Program(_ordered([last], inputs), len(inputs), itemsize)


def _compile_results(
    results: Sequence[Expression], itemsize: int, inputs: list[Input | None]
) -> Program:
    """As `compile_program`, for several results that share steps."""
    # A copy ignores its second operand, which here keeps equal results apart.
    copies = [Step(Op.COPY, result, k) for k, result in enumerate(results, start=1)]
    steps = _ordered([*copies[::-1], *(result.node for result in results)], inputs)
    return Program(steps, len(inputs), itemsize, len(results))


def _ordered(pending: list[Input | Step | None], inputs: list[Input | None]) -> list[Any]:
    """The steps that the `pending` nodes need, from the last of those to the first."""
    places: dict[Input | Step | None, int] = {node: -1 - k for k, node in enumerate(inputs)}
    if inputs:  # a constant has a scale of 0, so any finite input can stand for its zeros
        places[None] = -1
    steps: dict[tuple[Any, ...], int] = {}
    while pending:
        node = pending[-1]
        if node in places:
            pending.pop()
        elif not isinstance(node, Step):
            inputs.append(node)
            places[node] = -len(inputs)
        elif (x := node.x).node not in places:
            pending.append(x.node)
        elif not isinstance(y := node.y, Expression):
            step: tuple[Any, ...] = node.op, places[x.node], None, x.scale, x.offset, 0, y
            places[node] = steps.setdefault(step, len(steps))
        elif y.node not in places:
            pending.append(y.node)
        else:
            step = node.op, places[x.node], places[y.node], x.scale, x.offset, y.scale, y.offset
            places[node] = steps.setdefault(step, len(steps))
    return list(steps)
