"""Principal components from the kernel matrix."""

import math

import numpy as np
from scipy import linalg

from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._linalg.iterative.lanczos import basis_size, block_lanczos, block_width
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.arrays import gramian, matmul
from mercer._matrix.cached import is_worth_keeping
from mercer._matrix.centering import mean_offsets
from mercer._matrix.gram import Form, Gram
from mercer._matrix.offset import Offset
from mercer._matrix.operator import Operator
from mercer._models.pca.components import (
    NEGLIGIBLE_SHARE,
    ROUNDING_MARGIN,
    Components,
    Wanted,
    is_mostly_wanted,
    reorthogonalized,
)
from mercer._runtime import rates
from mercer._runtime.execution import progress
from mercer._runtime.memory import memory_allowance, memory_budget, require_memory
from mercer._types import EPSILON, Array

TYPICAL_PASSES = 20
_LOW_RANK_ROWS = 150
_MAX_LOW_RANK = 1024
_LEAST_KEPT_SECONDS = 1.5 * rates.READ  # a cheaper entry does not repay the writing of its tile


def by_kernel(
    gram: Gram, wanted: Wanted, dense: bool, tolerance: float, max_steps: int | None
) -> Components:
    size = gram.shape[0]
    count, matrix = wanted.first_count(size), gram.operator(Form.FOR_CENTERING)
    with progress("Eigenpairs", TYPICAL_PASSES * matrix.cost.product()) as report:
        diagonal = matrix.diagonal()
        if not (dense or is_mostly_wanted(count, size)):
            matrix = _cached(matrix, count)
        means = matrix @ np.full(size, 1 / size)
        offsets, trace = mean_offsets(means)[0], float((diagonal - means).sum())
        centered, rounding = (
            Offset(matrix, offsets),
            size * EPSILON * np.abs(means).max(),
        )
        # The iteration squares its vectors, which must stay inside float64.
        unit = float(np.abs(diagonal).max() + np.abs(means).max()) or 1

        def multiply(block: Array) -> Array:
            return np.asarray(centered.multiply(block) / unit)

        while True:
            if dense := dense or is_mostly_wanted(count, size):
                few = _of_low_rank(centered, ROUNDING_MARGIN * rounding) if wanted.is_all else None
                values, vectors = few or _dense(centered, size if wanted.share else count)
            else:
                require_memory(
                    16.0 * size * basis_size(count), f"Finding {count} components", "Ask for fewer."
                )
                values, vectors = block_lanczos(
                    multiply, size, count, tolerance, rounding / unit, max_steps, report
                )
                values = values * unit
            enough = wanted.enough(values, trace, rounding)
            if wanted.share is None or dense or enough or values[-1] <= rounding:
                break
            # No later eigenvalue exceeds the last, so at least this many more are needed.
            missing = math.ceil((wanted.share * trace - values.sum()) / values[-1])
            count = min(size, count + max(2 * missing, count // 2))
    least = max(ROUNDING_MARGIN * rounding, NEGLIGIBLE_SHARE * values[0])
    components = Components(np.where(values > least, values, 0), vectors, trace, offsets)
    return components.take(slice(enough)) if wanted.share else components


def _cached(matrix: Operator, count: int) -> Operator:
    """The matrix, keeping its tiles if that pays in the search for `count` components."""
    size, cost = matrix.shape[0], matrix.cost
    if cost.sweep <= size**2 / 2 * _LEAST_KEPT_SECONDS:
        return matrix
    vectors = 24 * size * basis_size(count)
    room = memory_budget(8.0 * size * size + vectors) - vectors
    rest = TYPICAL_PASSES * block_width(count) * cost.column
    pays = is_worth_keeping(cost, size, TYPICAL_PASSES, rest, room, memory_allowance())
    return matrix.cached(room) if pays else matrix


def _of_low_rank(centered: Operator, negligible: float) -> tuple[Array, Array] | None:
    """All the eigenpairs that are not `negligible`, if they are few."""
    size, random = centered.shape[0], np.random.default_rng(0)
    most = int(
        min(
            size // 4,
            _MAX_LOW_RANK,
            memory_budget(BYTES_PER_ENTRY * size**2) / BYTES_PER_ENTRY / size,
        )
    )
    if size < _LOW_RANK_ROWS or not most:
        return None
    low_rank = PivotedCholesky(centered, most, random, floor=negligible / size).complete()
    if not 0 < low_rank.rank < most:
        return None
    factor = low_rank.factor
    values, mixing = eigenpairs(gramian(factor))
    negligible = max(negligible, NEGLIGIBLE_SHARE * values[0])
    # An indefinite matrix can have a remainder whose diagonal is 0. Random vectors measure it.
    probes = random.standard_normal((size, 4))
    missed = centered @ probes - matmul(factor, matmul(factor.T, probes))
    if linalg.norm(missed.ravel()) > negligible or values[0] <= negligible:
        return None
    real = values > negligible
    vectors = matmul(factor, mixing[:, real] / np.sqrt(values[real]))
    return values[real], reorthogonalized(vectors)


def _dense(centered: Operator, count: int) -> tuple[Array, Array]:
    size = centered.shape[0]
    require_memory(
        BYTES_PER_ENTRY * size * size,
        f"A dense eigendecomposition of {size} rows",
        "A small n_components needs far less.",
    )
    return eigenpairs(centered.toarray(), count)
