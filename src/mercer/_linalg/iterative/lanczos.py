"""Block Lanczos with full reorthogonalisation and thick restarts."""

import itertools
import math
from typing import Any

import numpy as np

from mercer._linalg.dense.symmetric import eigenpairs
from mercer._linalg.iterative.cg import Map
from mercer._matrix.arrays import matmul
from mercer._runtime.execution import Report
from mercer._types import Array

_MAX_STEPS = 5000


def block_width(count: int) -> int:
    return 4 if count <= 24 else 8 if count <= 60 else 4 * min(count // 20, 12)


def basis_size(count: int, width: int | None = None) -> int:
    return 2 * count + max(128, 8 * (width or block_width(count)))


def block_lanczos(
    multiply: Map,
    size: int,
    count: int,
    tolerance: float,
    rounding: float,
    max_steps: int | None,
    report: Report,
) -> tuple[Array, Array]:
    """The `count` greatest eigenpairs. Each residual is at most `tolerance` times its eigenvalue.

    `rounding` is the error of a product with a unit vector, below which no residual can go.
    """
    width = block_width(count)
    while True:
        values, vectors = _lanczos(
            multiply, size, count, width, tolerance, rounding, max_steps or _MAX_STEPS, report
        )
        # A block finds at most as many copies of an eigenvalue as it has columns.
        close = 1e-5 * np.abs(values) + rounding
        spans = values[: count - width + 1] - values[width - 1 :] if count > width else np.empty(0)
        fills_a_block = spans <= close[: len(spans)]
        if not (
            fills_a_block & (values - values[-1] > 1e-4 * close + rounding)[: len(spans)]
        ).any():
            return values, vectors
        width = min(4 * width, count)


def _lanczos(
    multiply: Map,
    size: int,
    count: int,
    width: int,
    tolerance: float,
    rounding: float,
    max_steps: int,
    report: Report,
) -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    capacity = min(basis_size(count, width), size - width)
    basis, projected = np.empty((capacity, size)), np.zeros((capacity, capacity))
    block = _extend(basis[:0], random.standard_normal((size, width)), 0, random)
    used = next_check = 0
    for step in itertools.count(1):
        basis[used : used + width] = block.T
        used += width
        image = multiply(block)
        overlaps = matmul(basis[:used], image)
        projected[:used, used - width : used] = overlaps
        projected[used - width : used, :used] = overlaps.T
        noise = rounding + 1e-15 * np.abs(projected.diagonal()[:used]).max()
        image -= matmul(basis[:used].T, overlaps)
        block = _extend(basis[:used], image, noise, random)
        is_full = used + width > capacity
        if used < max(count, next_check) and not is_full and step < max_steps:
            continue
        # Large projected problems are solved less often, so that they do not outweigh the products.
        next_check = used + int(min(20 * used**3 / size**2, used / 4))
        values, ritz = eigenpairs(projected[:used, :used].copy())
        residuals = np.linalg.norm(matmul(block.T, image) @ ritz[used - width :, :count], axis=0)
        excess = (residuals / (tolerance * np.abs(values[:count]) + 8 * noise + 1e-300)).max()
        if excess <= 1 and used >= count:
            return values[:count], matmul(basis[:used].T, ritz[:, :count])
        if step >= max_steps:
            raise np.linalg.LinAlgError(
                f"The eigenvectors have not converged in {step} steps. Raise max_iter or tol."
            )
        report(1 + math.log(max(excess, 1)) / math.log(min(tolerance, 0.5)))
        if is_full:
            kept = (capacity + 2 * count - 2 * width) // 3
            basis[:kept] = matmul(basis[:used].T, ritz[:, :kept]).T
            projected[:kept, :kept] = np.diag(values[:kept])
            used, next_check = kept, 0
    raise AssertionError


def _extend(basis: Array, block: Array, noise: float, random: Any) -> Array:
    """Orthonormal columns for `block`, outside the basis. Random ones replace any that vanished."""
    left, triangle = np.linalg.qr(block)
    rotation, lengths, _ = np.linalg.svd(triangle)
    block = left @ rotation
    vanished = lengths <= noise
    block[:, vanished] = random.standard_normal((len(block), vanished.sum()))
    for _ in range(2 if lengths[-1] < 1e4 * noise or vanished.any() else 1):
        block -= matmul(basis.T, matmul(basis, block))
        block = block @ np.linalg.inv(np.linalg.cholesky(block.T @ block)).T
    return np.asarray(block)
