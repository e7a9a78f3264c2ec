"""The rules that choose a named kernel's gamma from the samples."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mercer._data.rows import Rows
from mercer._data.samples import Samples
from mercer._engine.simd.loops import Term
from mercer._formula.pair import Pair
from mercer._runtime import sweeps
from mercer.kernels._base import Kernel
from mercer.kernels._vectors.histogram import Chi2
from mercer.kernels._vectors.radial import Gaussian, Laplacian

GAMMA_RULES = "median", "scale"

_METRIC_UNDER_GAMMA = {Gaussian: Term.SQUARED, Laplacian: Term.L1, Chi2: Term.CHI2}
_MEDIAN_SAMPLES = 1000
_BAND_ENTRIES = 2**20


def gamma_by_rule(rule: str, kernel: Kernel, collections: Sequence[Samples]) -> float:
    """It is 1 if the samples are all alike."""
    if rule not in GAMMA_RULES:
        raise ValueError(f'gamma must be a number >= 0, None, "median" or "scale", not {rule!r}.')
    pooled = Rows.stacked([samples.rows for samples in collections])
    if not pooled.values.shape[0]:
        return 1.0
    size = _median_metric(kernel, pooled) if rule == "median" else _total_variance(pooled)
    if size == np.inf or 0 < size < np.finfo(float).tiny:
        raise ValueError(f"gamma={rule!r} would leave float64 on these samples. Rescale them.")
    return 1 / size if size else 1.0


def _median_metric(kernel: Kernel, rows: Rows) -> float:
    """The median size of what gamma multiplies, over the pairs of a fixed subsample."""
    chosen = np.random.default_rng(0).permutation(rows.values.shape[0])[:_MEDIAN_SAMPLES]
    subset = Samples.check(rows.take(chosen), "X", as_vectors=True)
    pair = Pair(subset, subset)
    metric = pair.term_sum(_METRIC_UNDER_GAMMA.get(type(kernel), Term.DOT))
    values = np.abs(np.triu(sweeps.entries(pair.compile(metric, kernel)), 1))
    # Equal rows say nothing about the scale.
    return float(np.median(values[values > 0])) if values.any() else 0


@np.errstate(over="ignore")
def _total_variance(rows: Rows) -> float:
    """n_features X.var(), as scikit-learn's "scale" has it."""
    count, width = rows.values.shape
    stored = rows.values.data if rows.is_sparse else rows.values.ravel()
    if rows.remainders is not None and stored.size == count * width:
        # Near the origin, long integers have room for their last digits.
        stored = stored - stored[0] + sparse.csr_array(rows.remainders).toarray().ravel()
    mean = stored.sum(dtype=float) / (count * width)
    squares = (count * width - stored.size) * mean**2 if rows.is_sparse else 0
    for band in np.array_split(stored, 1 + stored.size // _BAND_ENTRIES):
        squares += np.square(band - mean, dtype=float).sum()
    return float(squares / count) if rows.is_sparse or stored.min() < stored.max() else 0
