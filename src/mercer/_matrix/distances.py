"""Distances in feature space, where rounding must not pass for a difference."""

from typing import Any

import numpy as np

from mercer._data.samples import Identity
from mercer._formula.expression import Expression, maximum, minimum, sqrt
from mercer._formula.pair import Pair
from mercer._matrix.gram import KernelMatrix
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels._base import Kernel

ROUNDING = 16 * float(np.finfo(float).eps)
# The kernel values may have been rounded to float32 before we saw them.
_SURELY_NEGATIVE = 1e-5


def self_similarities(matrix: KernelMatrix) -> Array:
    """k(x, x) for the samples on the left, in the same form of the kernel."""
    own = KernelMatrix(matrix.kernel, matrix.x, matrix.x, for_centering=matrix.for_centering)
    return own.diagonal()


def squared_distances(matrix: KernelMatrix) -> Array:
    """k(x, x) + k(y, y) - 2 k(x, y), and 0 where that is positive by rounding alone."""
    pair = Pair(matrix.x, matrix.y)
    return sweeps.entries(pair.compile(_squares(matrix.kernel, pair), matrix.kernel))


def checked_distances(matrix: KernelMatrix, squared: bool, dtype: Any) -> Array:
    """Raises if the kernel makes a square negative, by more than rounding."""
    pair, kernel = Pair(matrix.x, matrix.y), matrix.kernel
    if _is_assured(matrix):
        squares = maximum(_squares(kernel, pair), 0)
        return sweeps.entries(pair.compile(squares if squared else sqrt(squares), kernel), dtype)
    scale = sum(np.abs(self_similarities(m)).max(initial=0) for m in (matrix, matrix.transposed()))
    values = non_negative(squared_distances(matrix), matrix, scale)
    return sweeps.narrowed(values if squared else np.sqrt(values, out=values), dtype)


def _squares(kernel: Kernel, pair: Pair) -> Expression:
    def rounding(own: Pair) -> Array:
        return ROUNDING * np.abs(KernelMatrix(kernel, own.x, own.x).uncentered().diagonal())

    noise: Expression | float = 2 * ROUNDING
    if not kernel.unit_diagonal:
        noise = pair.outer_sum(*pair.per_sample((Identity(kernel), "rounding"), rounding))
    squares = kernel.feature_distance_formula(pair)
    return minimum(squares, 2 * maximum(squares - noise, 0))


def _is_assured(matrix: KernelMatrix) -> bool:
    grade = matrix.definiteness
    return grade == "positive" or (grade == "conditional" and matrix.for_centering)


def non_negative(squares: Array, matrix: KernelMatrix, scale: float) -> Array:
    """Clip squared lengths at 0, in place. `scale` is the size of the terms that made them."""
    if not _is_assured(matrix) and (least := squares.min(initial=0)) < -_SURELY_NEGATIVE * scale:
        raise ValueError(
            f"A squared length in feature space is {least:.3g}: "
            f"{matrix.kernel!r} is not positive semidefinite on these samples."
        )
    return np.maximum(squares, 0, out=squares)
