"""Matrices made from a number for each row and a number for each column."""

import numpy as np

from mercer._engine.simd.loops import Term
from mercer._engine.sources.dense import Direct
from mercer._formula.expression import Expression, Input
from mercer._types import Array


def product(left: Array, right: Array) -> Expression:
    """left[i] right[j]."""
    return _dot(left[:, None].astype(float), right[:, None].astype(float))


def total(left: Array, right: Array) -> Expression:
    """left[i] + right[j]."""
    rows, cols = np.ones((len(left), 2)), np.ones((len(right), 2))
    rows[:, 0], cols[:, 1] = left, right
    return _dot(rows, cols)


def _dot(rows: Array, cols: Array) -> Expression:
    return Expression(Input(lambda _: Direct(Term.DOT, rows, cols), needs_double=True))
