"""Leading eigenpairs of a centred kernel matrix."""

import dataclasses
import math

import numpy as np

from mercer._execution import progress, serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import memory_budget, require_memory
from mercer._types import Array
from mercer.solvers.dense import READ_SECONDS
from mercer.solvers.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer.solvers.krylov import basis_size, block_lanczos

_FIRST_GUESS = 16  # components, when a share of the variance is wanted


@dataclasses.dataclass
class Spectrum:
    """`means` are the row means of the formula for centering; `trace` is the centred matrix's."""

    values: Array
    vectors: Array
    means: Array
    trace: float
    solver: str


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

        def multiply(block: Array) -> Array:
            image = plain @ (block - block.mean(axis=0))
            return np.asarray(image - image.mean(axis=0))

        while True:
            if dense := dense or _is_mostly_wanted(count, size):
                values, vectors = _dense(matrix, means, size if share else count)
            else:
                require_memory(
                    16.0 * size * basis_size(count), f"Finding {count} components", "Ask for fewer."
                )
                values, vectors = block_lanczos(
                    multiply, size, count, tolerance, rounding, max_steps, report
                )
            reached = np.cumsum(values) >= (share or 0) * trace - rounding
            if share is None or dense or reached.any() or values[-1] <= rounding:
                break
            # No later eigenvalue exceeds the last, so at least this many more are needed.
            missing = math.ceil((share * trace - values.sum()) / values[-1])
            count = min(size, count + max(2 * missing, count // 2))
    if share is not None and reached.any():
        values, vectors = values[: reached.argmax() + 1], vectors[:, : reached.argmax() + 1].copy()
    values = np.where(values > max(16 * rounding, 1e-12 * values[0]), values, 0)
    return Spectrum(
        values, _with_stable_signs(vectors), means, trace, "dense" if dense else "krylov"
    )


def _is_mostly_wanted(count: int, size: int) -> bool:
    return size < 1.5 * basis_size(count) + 100


def _storing_pays(matrix: KernelMatrix) -> bool:
    """Cheap entries are kept only while that takes little memory, as they gain only about 2x."""
    seconds = matrix.source.entry_seconds
    return seconds > 4 * READ_SECONDS or (seconds > 1.5 * READ_SECONDS and len(matrix.x) < 16_000)


def _dense(matrix: KernelMatrix, means: Array, count: int) -> tuple[Array, Array]:
    size = len(means)
    require_memory(
        BYTES_PER_ENTRY * size * size,
        f"A dense eigendecomposition of {size} rows",
        "A small n_components needs far less.",
    )
    offsets = means - means.mean() / 2
    centered = dataclasses.replace(matrix.uncentered(), offsets=(offsets, offsets))
    return eigenpairs(centered.toarray(), count)


def _with_stable_signs(vectors: Array) -> Array:
    """Each vector's largest entry is positive. Of entries that tie but for rounding, the first."""
    sizes = np.abs(vectors)
    leading = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    vectors *= np.sign(vectors[leading, np.arange(vectors.shape[1])])
    return vectors
