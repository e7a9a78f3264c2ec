"""The best of several starts of k-means."""

import math

import numpy as np

from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Form, Gram
from mercer._models.kmeans.centres import Centres
from mercer._models.kmeans.lloyd import TYPICAL_PASSES, Clustering, FeatureLloyd, KernelLloyd, Lloyd
from mercer._models.kmeans.seeding import Seeder, first_least
from mercer._runtime.execution import part_of, progress
from mercer._runtime.memory import memory_budget, require_memory
from mercer._types import Array, Indices

_TYPICAL_ITERATIONS = 150  # on features, where all cost the same
_VECTORS_PER_START = 20  # besides one for each cluster and each trial


def fit_kmeans(
    gram: Gram,
    weights: Array,
    n_clusters: int,
    init: str | Indices,
    n_init: int,
    max_iter: int,
    random: np.random.RandomState,
) -> tuple[Clustering, Centres]:
    """The best of `n_init` starts. `init` is "k-means++", "random" or labels.

    Empty clusters come last and repeat the first centre, so no sample is given to them.
    """
    n = len(weights)
    n_trials = 2 + int(math.log(n_clusters)) if isinstance(init, str) and init != "random" else 1
    n_init = n_init if isinstance(init, str) else 1
    start_bytes = 8 * n * (n_clusters + n_trials + _VECTORS_PER_START)
    require_memory(start_bytes, f"k-means on {n} samples", "Ask for fewer clusters.")
    batch = max(1, min(n_init, int(memory_budget(n_init * start_bytes) // start_bytes)))
    lloyd = _cheaper_lloyd(gram, weights, n_clusters, max_iter, batch * start_bytes)
    with progress(
        "k-means", TYPICAL_PASSES * lloyd.matrix.cost.product(n_clusters) * n_init
    ) as report:
        if isinstance(init, str):
            draws = random.uniform(size=(n_init, n_clusters, n_trials))
            starts, best = Seeder(lloyd, by_distance=init != "random"), None
            for first in range(0, n_init, batch):
                found = lloyd.solve(
                    [Clustering(labels, labels) for labels in starts(draws[first : first + batch])],
                    part_of(report, first / n_init, min(batch, n_init - first) / n_init),
                )
                found = found if best is None else [best, *found]
                best = found[first_least(np.array([each.inertia for each in found]))]
            assert best is not None
        else:
            (best,) = lloyd.solve([Clustering(init, init)], report)
        # The last iteration again, on fresh sums: a far outlier that passed through a cluster
        # leaves its rounding behind in the updated ones.
        again = Clustering(best.members, best.members, n_iter=best.n_iter - 1)
        (best,) = lloyd.solve([again], report)
    (filled,) = np.bincount(best.members, lloyd.weights, n_clusters).nonzero()
    best.labels = np.searchsorted(filled, best.labels)
    clusters = np.pad(filled, (0, n_clusters - len(filled)), constant_values=filled[0])
    return best, lloyd.centres(best, clusters)


def _cheaper_lloyd(
    gram: Gram, weights: Array, n_clusters: int, max_iter: int, reserved: float
) -> Lloyd:
    matrix = gram.formula_operator(Form.FOR_CENTERING)
    factored = gram.factored(gram.tiles(Form.FOR_CENTERING), not gram.kernel._centers_plainly)
    if factored and factored.left.columns_at_once(n_clusters) == n_clusters:
        by_features = _TYPICAL_ITERATIONS * factored.cost.product(n_clusters)
        if by_features < TYPICAL_PASSES * factored.entries_seconds:
            origin = None if gram.kernel._centers_plainly else gram.typical_samples(weights)
            features = gram.features(origin)
            assert features is not None
            return FeatureLloyd(
                gram, factored, FeatureMatrix(features).kept(), weights, n_clusters, max_iter
            )
    return KernelLloyd(gram, matrix, weights, n_clusters, max_iter, reserved)
