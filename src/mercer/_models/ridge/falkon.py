"""Ridge regression in the span of a few centres, by Falkon's method.

See Rudi, Carratino and Rosasco (2017).
The preconditioner is the normal matrix of an importance sample of a few rows for each centre.
"""

import contextlib
import dataclasses

import numpy as np
from scipy import linalg

from mercer._linalg.iterative.cg import ConjugateGradients, NotConvergedError
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.arrays import gramian
from mercer._matrix.centering import Center, centered
from mercer._matrix.cholesky import Factor
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Form, Gram
from mercer._matrix.operator import Operator
from mercer._models.ridge.fit import RidgeFit
from mercer._runtime import rates
from mercer._runtime.execution import progress, serial_blas
from mercer._runtime.memory import require_memory
from mercer._types import Array, Indices

# The fitted values' root mean square distance from the optimum's, over the targets' spread.
TOLERANCE = 1e-3
_SUBSAMPLE = 6  # rows for each centre
_PROBE_RANK = 48
_ORIGIN_CANDIDATES = 256
_FAR_ORIGIN = 1e-4  # squared distances from the mean, over those from the origin
_MAX_STEPS = 1000
_TYPICAL_PASSES = 6
_DIVERGED = 1e12
# A centre adds nothing if the others leave less than this share of its own kernel value.
_DEPENDENCE_LEVELS = 1e-13, 1e-11, 1e-8, 1e-5
_CLEARLY_INDEPENDENT = 1e-6  # so much so that the order of the centres cannot matter


@dataclasses.dataclass
class _SpanFit:
    """f(x) = sum_j coef_j K[x, centres_j] + offset."""

    centres: Indices
    coef: Array
    offset: Array
    n_steps: int
    error: float


def fit_nystroem(
    gram: Gram, candidates: Indices, targets: Array, alphas: Array, weights: Array, intercept: bool
) -> tuple[Indices, RidgeFit]:
    """The centres are the candidates, less those that add nothing to the span."""
    origin = _new_origin(gram, candidates) if intercept else None
    if origin is None:
        fit = _fit(gram.operator(), 0, candidates, targets, alphas, weights, intercept)
        centres = fit.centres
        expansion = Expansion(gram.kernel, gram.y.take(centres), fit.coef, fit.offset)
    else:
        # In the span of the centres' differences from the origin, so the coefficients sum to 0.
        offsets = Center(gram, origin).offsets(gram.y)
        matrix = gram.formula_operator(Form.FOR_CENTERING, (offsets, offsets))
        fit = _fit(
            matrix, 2 * np.abs(offsets[candidates]), candidates, targets, alphas, weights, True
        )
        centres, coef = np.append(fit.centres, origin), np.vstack([fit.coef, -fit.coef.sum(axis=0)])
        offset = fit.offset - offsets[centres] @ coef
        expansion = Expansion.centered(gram.block(centres, centres), coef, offset, len(centres) - 1)
    return centres, RidgeFit(expansion, "nystroem", fit.n_steps, fit.error)


def _new_origin(gram: Gram, candidates: Indices) -> Indices | None:
    """A central candidate, if the kernel's own origin is so far away that its values cancel."""
    few = candidates[:_ORIGIN_CANDIDATES]
    block = gram.block(few, few)
    squares = centered(block).diagonal()
    is_far = 0 < np.median(squares) < _FAR_ORIGIN * np.median(block.tiles().diagonal())
    return few[[squares.argmin()]] if is_far or gram.definiteness == "conditional" else None


def _fit(
    matrix: Operator,
    removed: Array | float,
    candidates: Indices,
    targets: Array,
    alphas: Array,
    weights: Array,
    intercept: bool,
) -> _SpanFit:
    """`removed` is the size of what centering has taken off each candidate's entries."""
    n_centres = len(candidates)
    require_memory(
        48.0 * n_centres**2, f"Nystroem ridge with {n_centres} centres", "Lower n_components."
    )
    seconds = 10 * matrix.cost.entry * len(weights) * n_centres
    with serial_blas, progress("Nystroem ridge", seconds) as report:
        centres, whitener = _independent(matrix, candidates, removed)
        cross = matrix.block(None, centres)
        total = weights.sum()
        means = intercept * (weights @ targets) / total
        deviations = np.sqrt(weights / total)[:, None] * (targets - means)
        spread = np.array([linalg.norm(column) for column in deviations.T])  # it cannot underflow
        spread[spread == 0] = 1
        columns = np.column_stack([weights / total, weights[:, None] * (targets - means) / spread])
        sums = whitener.forward(cross.transposed_product(columns))
        centroid, right = intercept * sums[:, :1], sums[:, 1:]
        chances = _chances(matrix, weights, cross)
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
            while not (error := cg.energies.max() / np.sqrt(total)) <= TOLERANCE:
                if cg.n_steps == _MAX_STEPS or not error < _DIVERGED:
                    raise NotConvergedError(
                        f"Nystroem ridge is off by {error:.1e} after {cg.n_steps} steps. "
                        "Raise alpha, or standardise the features."
                    )
                report(np.log(error) / np.log(TOLERANCE))
                cg.step()
            coef[:, chosen] = cg.solution * spread[chosen]
            steps, residual = max(steps, cg.n_steps), max(residual, float(error))
        offset = means - (centroid.T @ coef)[0]
        return _SpanFit(centres, whitener.backward(coef), offset, steps, residual)


def _independent(
    matrix: Operator, candidates: Indices, removed: Array | float
) -> tuple[Indices, Factor]:
    """The centres and the factor of their matrix, at the finest level that rounding allows."""
    block = matrix.block(candidates, candidates)
    diagonal = block.diagonal()
    sizes = np.abs(diagonal) + removed
    with contextlib.suppress(np.linalg.LinAlgError):
        factor = Factor(block, 0.0)
        if (factor.pivots**2 > _CLEARLY_INDEPENDENT * sizes).all():
            return candidates, factor
    importance = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 1e-300)
    for level in _DEPENDENCE_LEVELS:
        random, floor = np.random.default_rng(0), level * sizes
        low_rank = PivotedCholesky(block, len(sizes), random, importance, floor=floor).complete()
        remainders = diagonal - np.einsum("ij,ij->i", low_rank.factor, low_rank.factor)
        if low_rank.rank and (remainders >= -100 * floor).all():
            centres = candidates[low_rank.pivots]
            del low_rank
            with contextlib.suppress(np.linalg.LinAlgError):
                return centres, Factor(matrix.block(centres, centres), 0.0)
    raise ValueError(
        'solver="nystroem" needs a kernel that is positive semidefinite and not zero, '
        f"which {matrix.kernel!r} is not on these samples."
    )


def _chances(matrix: Operator, weights: Array, cross: Operator) -> Array:
    """Of each row to be in the sample. Rows that a small rank explains badly weigh most."""
    size, n_centres = cross.shape
    count, entry_seconds = _SUBSAMPLE * n_centres, 1.5 * n_centres * rates.MULTIPLY
    iterating_seconds = _TYPICAL_PASSES * (cross.cost.entry + 20 * rates.MULTIPLY)
    # With few centres all rows cost less than iterating. Long work must stay open to a cluster.
    if entry_seconds < iterating_seconds and size * n_centres * entry_seconds < 1:
        return np.ones(size)
    low_rank = PivotedCholesky(matrix, _PROBE_RANK, np.random.default_rng(0), weights)
    while low_rank.grow(_PROBE_RANK // 2):
        pass
    scores = weights * (low_rank.remainder + (low_rank.remainder.mean() or 1) / 10)
    chances = scores / scores.sum()
    for _ in range(4):  # as chances reach 1, the others take up the slack
        chances = np.minimum(chances * count / chances.sum(), 1)
    return np.asarray(chances)


def _sketch(
    cross: Operator, chances: Array, weights: Array, whitener: Factor, centroid: Array
) -> Array:
    """The whitened normal matrix, estimated from a sample of the rows, a band at a time."""
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    scales = np.sqrt(weights / np.maximum(chances, 1e-300))
    normal = np.zeros((len(centroid),) * 2)
    for band in np.array_split(rows, -(-len(rows) // 4096)):
        features = whitener.forward(cross.block(band, None).transposed().toarray(), overwrite=True)
        features -= centroid
        features *= scales[band]
        normal += gramian(features.T)
    return normal
