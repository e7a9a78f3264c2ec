"""The first centres of k-means. k-means++ is by Arthur and Vassilvitskii (2007)."""

import numpy as np

from mercer._matrix.distances import squared_distances
from mercer._models.kmeans.lloyd import Lloyd
from mercer._types import Array, Indices

# Objectives this close are a tie, which goes to the first, so that rounding decides nothing.
_TIE = 1e-11


def first_least(values: Array) -> int:
    return int(np.argmax(values <= values.min() + _TIE * abs(values.min())))


class Seeder:
    """Picks distinct samples as centres: by greedy k-means++, or else by weight alone."""

    def __init__(self, lloyd: Lloyd, by_distance: bool) -> None:
        self.gram, self.weights, self.by_distance = lloyd.gram, lloyd.weights, by_distance
        # Draws run over the samples by distance from their mean, so that neither the order of
        # the rows nor repeating one in place of a weight changes what a seed picks.
        to_mean = lloyd.diagonal - 2 * (lloyd.matrix @ (self.weights / self.weights.sum()))
        self.order = np.argsort(to_mean, kind="stable")

    def __call__(self, draws: Array) -> Indices:
        """Labels for each start, from uniform numbers for each start, cluster and trial."""
        n_starts, n_clusters, n_trials = draws.shape
        n = len(self.weights)
        labels, closest = np.zeros((n_starts, n), np.intp), np.full((n_starts, n), np.inf)
        for cluster in range(n_clusters):
            trials = n_trials if cluster else 1
            picks = [self._pick(closest[s], draws[s, cluster, :trials]) for s in range(n_starts)]
            squares = squared_distances(self.gram.block(np.concatenate(picks), None))
            for s, options in enumerate(squares.reshape(n_starts, trials, n)):
                np.minimum(np.maximum(options, 0, out=options), closest[s], out=options)
                best = options[first_least(np.einsum("tn,n", options, self.weights))]
                labels[s, best < closest[s]] = cluster
                closest[s] = best
        return labels

    def _pick(self, closest: Array, draws: Array) -> Indices:
        odds = closest if self.by_distance and closest[0] < np.inf else closest > 0
        totals = np.cumsum((odds * self.weights)[self.order])
        if not totals[-1]:  # every sample is a centre already
            return np.full(len(draws), self.weights.argmax())
        picks: Indices = self.order[np.searchsorted(totals, (1 - draws) * totals[-1])]
        return picks
