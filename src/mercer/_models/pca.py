"""Leading eigenpairs of a centred kernel matrix."""

import dataclasses
import math

import numpy as np
from scipy import linalg

from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs, with_stable_signs
from mercer._linalg.iterative.lanczos import basis_size, block_lanczos
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.arrays import READ_SECONDS, gramian, matmul
from mercer._matrix.cholesky import Factor
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.execution import progress, serial_blas
from mercer._runtime.memory import memory_budget, require_memory
from mercer._types import Array

_FIRST_GUESS = 16  # components, when a share of the variance is wanted
_NEGLIGIBLE_SHARE = 1e-12  # of the greatest eigenvalue
_LOW_RANK_ROWS = 150
_MAX_LOW_RANK = 1024


@dataclasses.dataclass
class Spectrum:
    """`means` are the row means of the formula for centering; `trace` is the centred matrix's."""

    values: Array
    vectors: Array
    means: Array
    trace: float


def principal_components(
    matrix: KernelMatrix, wanted: float | None, dense: bool, tolerance: float, max_steps: int | None
) -> Spectrum:
    """`wanted` is a count, a share of the trace if below 1, or None for all.

    Eigenvalues that are negative, or no larger than rounding, come back as 0.
    """
    size, share = matrix.shape[0], wanted if wanted and wanted < 1 else None
    count = min(size, _FIRST_GUESS if share else int(wanted or size))
    plain = matrix.uncentered()
    with serial_blas, progress("Eigenpairs", 20 * plain.product_seconds) as report:
        diagonal = plain.diagonal()
        if not (dense or _is_mostly_wanted(count, size)) and _storing_pays(plain):
            plain = plain.stored(memory_budget(8.0 * size * size) - 24 * size * basis_size(count))
        means = plain @ np.full(size, 1 / size)
        trace = float((diagonal - means).sum())
        rounding = size * np.finfo(float).eps * np.abs(means).max()
        # The iteration squares its vectors, which must stay inside float64.
        unit = float(np.abs(diagonal).max() + np.abs(means).max()) or 1

        def multiply(block: Array) -> Array:
            image = plain @ (block - block.mean(axis=0))
            return np.asarray((image - image.mean(axis=0)) / unit)

        while True:
            if dense := dense or _is_mostly_wanted(count, size):
                centered = dataclasses.replace(
                    matrix.uncentered(), offsets=(means - means.mean() / 2,) * 2
                )
                few = _of_low_rank(centered, 16 * rounding) if wanted is None else None
                values, vectors = few or _dense(centered, size if share else count)
            else:
                require_memory(
                    16.0 * size * basis_size(count), f"Finding {count} components", "Ask for fewer."
                )
                values, vectors = block_lanczos(
                    multiply, size, count, tolerance, rounding / unit, max_steps, report
                )
                values = values * unit
            reached = np.cumsum(values) >= (share or 0) * trace - rounding
            if share is None or dense or reached.any() or values[-1] <= rounding:
                break
            # No later eigenvalue exceeds the last, so at least this many more are needed.
            missing = math.ceil((share * trace - values.sum()) / values[-1])
            count = min(size, count + max(2 * missing, count // 2))
    if share is not None and reached.any():
        values, vectors = values[: reached.argmax() + 1], vectors[:, : reached.argmax() + 1].copy()
    values = np.where(values > max(16 * rounding, _NEGLIGIBLE_SHARE * values[0]), values, 0)
    return Spectrum(values, with_stable_signs(vectors), means, trace)


def _is_mostly_wanted(count: int, size: int) -> bool:
    return size < 1.5 * basis_size(count) + 100


def _storing_pays(matrix: KernelMatrix) -> bool:
    """Cheap entries are kept only while that takes little memory, as they gain only about 2x."""
    seconds = matrix.source.entry_seconds
    return seconds > 4 * READ_SECONDS or (seconds > 1.5 * READ_SECONDS and len(matrix.x) < 16_000)


def _of_low_rank(centered: KernelMatrix, negligible: float) -> tuple[Array, Array] | None:
    """All the eigenpairs that are not `negligible`, if they are few, as with a linear kernel."""
    size, random = centered.shape[0], np.random.default_rng(0)
    most = int(min(size // 4, _MAX_LOW_RANK, memory_budget(32.0 * size**2) / 32 / size))
    if size < _LOW_RANK_ROWS or not most:
        return None
    low_rank = PivotedCholesky(centered, most, random, floor=negligible / size).complete()
    if not 0 < low_rank.rank < most:
        return None
    factor = low_rank.factor
    values, mixing = eigenpairs(gramian(factor))
    negligible = max(negligible, _NEGLIGIBLE_SHARE * values[0])
    # An indefinite matrix can have a remainder whose diagonal is 0. Random vectors measure it.
    probes = random.standard_normal((size, 4))
    missed = centered @ probes - matmul(factor, matmul(factor.T, probes))
    if linalg.norm(missed.ravel()) > negligible or values[0] <= negligible:
        return None
    real = values > negligible
    vectors = matmul(factor, mixing[:, real] / np.sqrt(values[real]))
    # Squaring the factor has cost the last vectors some of their orthogonality.
    return values[real], Factor(gramian(vectors), 0.0).forward(vectors.T).T


def _dense(centered: KernelMatrix, count: int) -> tuple[Array, Array]:
    size = centered.shape[0]
    require_memory(
        BYTES_PER_ENTRY * size * size,
        f"A dense eigendecomposition of {size} rows",
        "A small n_components needs far less.",
    )
    return eigenpairs(centered.toarray(), count)
