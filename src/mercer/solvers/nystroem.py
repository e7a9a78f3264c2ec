"""Ridge regression in the span of a few centres, by Falkon's method (Rudi, Carratino, Rosasco).

The preconditioner is the normal matrix of a subsample several times as large as the centres.
"""

import numpy as np
from scipy.linalg import lapack

from mercer._execution import progress, serial_blas
from mercer._matrix import KernelMatrix
from mercer._memory import require_memory
from mercer._types import Array, Indices
from mercer.solvers.cg import ConjugateGradients, NotConvergedError
from mercer.solvers.cholesky import Factor
from mercer.solvers.dense import gramian
from mercer.solvers.ridge import RidgeFit

# The fitted values' root mean square distance from the optimum's, over the targets' spread.
TOLERANCE = 1e-3
_SUBSAMPLE = 6  # rows for each centre
_MAX_STEPS = 1000


def fit_nystroem(
    matrix: KernelMatrix,
    order: Indices,
    n_centres: int,
    targets: Array,
    alphas: Array,
    weights: Array,
    intercept: bool,
) -> tuple[Indices, RidgeFit]:
    """The centres are the first of the random `order`, less those that add nothing to the span."""
    require_memory(
        48.0 * n_centres**2, f"Nystroem ridge with {n_centres} centres", "Lower n_components."
    )
    with (
        serial_blas,
        progress(
            "Nystroem ridge", 10 * matrix.source.entry_seconds * len(order) * n_centres
        ) as report,
    ):
        centres = _independent(matrix, order[:n_centres])
        cross = matrix.block(None, centres)
        whitener = Factor(matrix.block(centres, centres).source, 0.0)
        total = weights.sum()
        means = intercept * (weights @ targets) / total
        spread = np.sqrt(weights @ (targets - means) ** 2 / total)
        spread[spread == 0] = 1
        columns = np.column_stack([weights / total, weights[:, None] * (targets - means) / spread])
        sums = whitener.forward(cross.transposed_product(columns))
        centroid, right = intercept * sums[:, :1], sums[:, 1:]
        sketch = _sketch(cross, order[: _SUBSAMPLE * n_centres], weights, whitener, centroid)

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
    block = matrix.block(candidates, candidates).toarray()
    least = 1e-11 * block.diagonal().max()
    if not least > 0:
        raise ValueError('solver="nystroem" needs a positive definite kernel that is not zero.')
    _, pivots, rank, _ = lapack.dpstrf(block.T, tol=least, overwrite_a=True)
    return np.asarray(candidates[pivots[:rank] - 1])


def _sketch(
    cross: KernelMatrix, rows: Indices, weights: Array, whitener: Factor, centroid: Array
) -> Array:
    """The whitened normal matrix, estimated from these rows, a band at a time."""
    scales = np.sqrt(weights * (weights.sum() / weights[rows].sum()))
    normal = np.zeros((len(centroid),) * 2)
    for band in np.array_split(rows, -(-len(rows) // 4096)):
        features = whitener.forward(cross.block(band, None).transposed().toarray())
        features -= centroid
        features *= scales[band]
        normal += gramian(features.T)
    return normal
