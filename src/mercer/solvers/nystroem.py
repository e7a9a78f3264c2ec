"""Ridge regression in the span of a few centres, by Falkon's method.

The preconditioner is the normal matrix of an importance sample of a few rows for each centre.
"""

import numpy as np

from mercer._execution import progress, serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import require_memory
from mercer._types import Array, Indices
from mercer.solvers.cg import ConjugateGradients, NotConvergedError
from mercer.solvers.cholesky import Factor
from mercer.solvers.dense import gramian
from mercer.solvers.low_rank import PivotedCholesky
from mercer.solvers.ridge import RidgeFit

# The fitted values' root mean square distance from the optimum's, over the targets' spread.
TOLERANCE = 1e-3
_SUBSAMPLE = 6  # rows for each centre
_PROBE_RANK = 48
_MAX_STEPS = 1000


def fit_nystroem(
    matrix: KernelMatrix,
    candidates: Indices,
    targets: Array,
    alphas: Array,
    weights: Array,
    intercept: bool,
) -> tuple[Indices, RidgeFit]:
    """The centres are the candidates, less those that add nothing to the span."""
    n_centres = len(candidates)
    require_memory(
        48.0 * n_centres**2, f"Nystroem ridge with {n_centres} centres", "Lower n_components."
    )
    with (
        serial_blas,
        progress(
            "Nystroem ridge", 10 * matrix.source.entry_seconds * len(weights) * n_centres
        ) as report,
    ):
        centres = _independent(matrix, candidates)
        cross = matrix.block(None, centres)
        whitener = Factor(matrix.block(centres, centres).source, 0.0)
        total = weights.sum()
        means = intercept * (weights @ targets) / total
        spread = np.sqrt(weights @ (targets - means) ** 2 / total)
        spread[spread == 0] = 1
        columns = np.column_stack([weights / total, weights[:, None] * (targets - means) / spread])
        sums = whitener.forward(cross.transposed_product(columns))
        centroid, right = intercept * sums[:, :1], sums[:, 1:]
        chances = _chances(matrix, weights, _SUBSAMPLE * n_centres)
        sketch = _sketch(cross, chances, weights, whitener, centroid)

        coef, steps, residual = np.zeros_like(right), 1, 0.0
        for alpha in np.unique(alphas):

            def multiply(block: Array, alpha: float = alpha) -> Array:
                normal = cross.normal_product(whitener.backward(block), weights)
                return np.asarray(
                    whitener.forward(normal)
                    - total * centroid @ (centroid.T @ block)
                    + alpha * block
                )

            chosen = alphas == alpha
            jitter = 1e-13 * sketch.trace() + np.finfo(float).tiny
            cg = ConjugateGradients(
                multiply, Factor(sketch, alpha + jitter).solve, right[:, chosen], 512
            )
            while (error := cg.energies.max() / np.sqrt(total)) > TOLERANCE:
                if cg.n_steps == _MAX_STEPS:
                    raise NotConvergedError(
                        f"Nystroem ridge is still off by {error:.1e}. Raise alpha."
                    )
                report(np.log(error) / np.log(TOLERANCE))
                cg.step()
            coef[:, chosen] = cg.solution * spread[chosen]
            steps, residual = max(steps, cg.n_steps), max(residual, float(error))
        offset = means - (centroid.T @ coef)[0]
        return centres, RidgeFit(whitener.backward(coef), None, offset, "nystroem", steps, residual)


def _independent(matrix: KernelMatrix, candidates: Indices) -> Indices:
    block = matrix.block(candidates, candidates)
    least = 1e-11 * block.diagonal().max()
    if not least > 0:
        raise ValueError('solver="nystroem" needs a positive definite kernel that is not zero.')
    low_rank = PivotedCholesky(block, len(candidates), np.random.default_rng(0), floor=least)
    return np.asarray(candidates[low_rank.complete().pivots])


def _chances(matrix: KernelMatrix, weights: Array, count: int) -> Array:
    """Of each row to be among about `count`. Rows that a small rank explains badly weigh most."""
    low_rank = PivotedCholesky(matrix, _PROBE_RANK, np.random.default_rng(0), weights)
    while low_rank.grow(_PROBE_RANK // 2):
        pass
    scores = weights * (low_rank.remainder + (low_rank.remainder.mean() or 1) / 10)
    chances = scores / scores.sum()
    for _ in range(4):  # as chances reach 1, the others take up the slack
        chances = np.minimum(chances * count / chances.sum(), 1)
    return np.asarray(chances)


def _sketch(
    cross: KernelMatrix, chances: Array, weights: Array, whitener: Factor, centroid: Array
) -> Array:
    """The whitened normal matrix, estimated from a sample of the rows, a band at a time."""
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    scales = np.sqrt(weights / np.maximum(chances, 1e-300))
    normal = np.zeros((len(centroid),) * 2)
    for band in np.array_split(rows, -(-len(rows) // 4096)):
        features = whitener.forward(cross.block(band, None).transposed().toarray())
        features -= centroid
        features *= scales[band]
        normal += gramian(features.T)
    return normal
