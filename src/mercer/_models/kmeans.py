"""Lloyd's algorithm in feature space, for many starts at once.

A start keeps, for each cluster and sample, the weighted sum of the kernel over the cluster's
members. An iteration needs the kernel's rows for only the samples that moved, and each such row
serves every start in which its sample moved.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer._engine.jobs.kmeans import Nearest, SparseProduct
from mercer._matrix.distances import squared_distances
from mercer._matrix.gram import WORTH_STORING_SECONDS, KernelMatrix
from mercer._runtime.execution import Report, part_of, progress, run
from mercer._runtime.memory import memory_budget, require_memory
from mercer._types import Array, Indices

_STORED_ENTRY_SECONDS = 1e-9
# Objectives this close are a tie, which goes to the first, so that rounding decides nothing.
_TIE = 1e-11
_TYPICAL_PASSES = 8
_DENSE_COLUMNS = 8


@dataclasses.dataclass
class Clustering:
    """`labels` name the nearest centre, and the centres are the means of `members`."""

    labels: Indices
    members: Indices
    inertia: float = math.inf
    n_iter: int = 0
    converged: bool = False
    center_norms: Array = dataclasses.field(default_factory=lambda: np.empty(0))


class Shares(NamedTuple):
    """A sparse matrix V, as the weight of a sample in a cluster for each of its entries."""

    samples: Indices
    clusters: Indices
    weights: Array

    @classmethod
    def joined(cls, parts: list["Shares"]) -> "Shares":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def cluster_sums(matrix: KernelMatrix, shares: Shares, n_clusters: int) -> Array:
    """(K V)'."""
    sums = np.zeros((n_clusters, matrix.shape[0]))
    _add_sums(matrix, shares, sums)
    return sums


def _add_sums(matrix: KernelMatrix, shares: Shares, sums: Array) -> None:
    (used,) = np.bincount(shares.clusters).nonzero()
    if len(used) * matrix.product_seconds >= _sweep_seconds(matrix):
        run(SparseProduct(matrix.source, *shares, sums), "Kernel product")
        return
    # Some kernels, such as those on counts of substrings, multiply without their entries.
    columns = sparse.csc_array((shares.weights, shares[:2]), (matrix.shape[1], len(sums)))
    for part in np.array_split(used, len(used) // _DENSE_COLUMNS + 1):
        sums[part] += (matrix @ columns[:, part].toarray()).T


def _sweep_seconds(matrix: KernelMatrix) -> float:
    return matrix.source.entry_seconds * len(matrix.x) * len(matrix.y) / (1 + matrix.symmetric)


def fit_kmeans(
    matrix: KernelMatrix,
    weights: Array,
    n_clusters: int,
    init: str | Indices,
    n_init: int,
    max_iter: int,
    random: np.random.RandomState,
) -> Clustering:
    """The best of `n_init` starts. `init` is "k-means++", "random" or labels."""
    n = len(weights)
    n_trials = 2 + int(math.log(n_clusters)) if isinstance(init, str) and init != "random" else 1
    n_init = n_init if isinstance(init, str) else 1
    start_bytes = 8 * n * (n_clusters + n_trials + 20)
    require_memory(start_bytes, f"k-means on {n} samples", "Ask for fewer clusters.")
    batch = max(1, min(n_init, int(memory_budget(n_init * start_bytes) // start_bytes)))
    lloyd = _Lloyd(matrix.uncentered(), weights, n_clusters, max_iter, batch * start_bytes)
    with progress("k-means", _TYPICAL_PASSES * matrix.product_seconds * n_init) as report:
        if isinstance(init, str):
            draws = random.uniform(size=(n_init, n_clusters, n_trials))
            starts, best = _Seeder(lloyd, by_distance=init != "random"), None
            for first in range(0, n_init, batch):
                found = lloyd.solve(
                    [Clustering(labels, labels) for labels in starts(draws[first : first + batch])],
                    part_of(report, first / n_init, min(batch, n_init - first) / n_init),
                )
                found = found if best is None else [best, *found]
                best = found[_first_least(np.array([each.inertia for each in found]))]
            assert best is not None
        else:
            (best,) = lloyd.solve([Clustering(init, init)], report)
        # The last iteration again, on fresh sums: a far outlier that passed through a cluster
        # leaves its rounding behind in the updated ones.
        again = Clustering(best.members, best.members, n_iter=best.n_iter - 1)
        return lloyd.solve([again], report)[0]


def _first_least(values: Array) -> int:
    return int(np.argmax(values <= values.min() + _TIE * abs(values.min())))


class _Lloyd:
    def __init__(
        self, matrix: KernelMatrix, weights: Array, n_clusters: int, max_iter: int, reserved: float
    ) -> None:
        self.matrix, self.n_clusters, self.max_iter = matrix, n_clusters, max_iter
        # A power of two keeps the sums in range, and rounds nothing.
        self.unit = 2.0 ** (math.frexp(weights.max())[1] - 1)
        self.weights = weights / self.unit
        self.counted = self.weights > 0
        self.diagonal = matrix.diagonal()
        n = len(weights)
        self.row_seconds = n * matrix.block(np.arange(1), None).source.entry_seconds
        self.whole, self.whole_seconds = matrix, _sweep_seconds(matrix)
        if matrix.product_seconds < self.whole_seconds:
            self.whole_seconds = min(self.whole_seconds, n_clusters * matrix.product_seconds)
        elif self.row_seconds > n * WORTH_STORING_SECONDS:
            triangle = 4.0 * n * (n + 1024)
            room = max(memory_budget(triangle + reserved) - reserved, 0)
            self.whole = matrix.stored(room)
            self.whole_seconds *= 1 - room / triangle
            self.whole_seconds += _STORED_ENTRY_SECONDS * room / 8

    def solve(self, starts: list[Clustering], report: Report) -> list[Clustering]:
        n, k = len(self.weights), self.n_clusters
        active = {place * k: start for place, start in enumerate(starts)}
        (counted,) = self.counted.nonzero()
        moves = [self._shares(start.members, counted, first, 1) for first, start in active.items()]
        sums = cluster_sums(self.whole, Shares.joined(moves), len(starts) * k)
        while True:
            moves = []
            for first, start in list(active.items()):
                before = start.members
                if len(moved := self._iterate(start, sums[first : first + k])):
                    moves.append(self._shares(before, moved, first, -1))
                    moves.append(self._shares(start.members, moved, first, 1))
                else:
                    del active[first]
            if not active:
                return starts
            self._update(sums, changes := Shares.joined(moves))
            # The number of moves falls about geometrically.
            report(1 - math.log1p(len(changes.samples) / 2) / math.log1p(n * len(starts)))

    def _shares(self, labels: Indices, samples: Indices, first: int, sign: int) -> Shares:
        return Shares(samples, first + labels[samples], sign * self.weights[samples])

    def _iterate(self, start: Clustering, sums: Array) -> Indices:
        """Assign the samples to the centres. Return those that move: none, if this is the end."""
        nearest = run(Nearest(sums, start.members, self.weights))
        squares = nearest.least + self.diagonal
        start.inertia = float((self.weights * squares).sum()) * self.unit
        if not math.isfinite(start.inertia):
            raise ValueError("The k-means objective overflows float64.")
        start.labels, start.center_norms = nearest.labels, nearest.norms
        start.n_iter += 1
        proposal = self._repaired(start.labels, squares)
        moved: Indices = ((proposal != start.members) & self.counted).nonzero()[0]
        start.converged = not len(moved)
        if start.converged or start.n_iter >= self.max_iter:
            return moved[:0]
        start.members = proposal
        return moved

    def _update(self, sums: Array, changes: Shares) -> None:
        moved, places = np.unique(changes.samples, return_inverse=True)
        if len(moved) * self.row_seconds < self.whole_seconds:
            rows = self.matrix.block(moved, None)
            run(SparseProduct(rows.source, places, *changes[1:], sums, transposed=True))
        else:
            _add_sums(self.whole, changes, sums)

    def _repaired(self, labels: Indices, squares: Array) -> Indices:
        """Give each empty cluster the farthest sample, and its copies, that another can spare."""
        sizes = np.bincount(labels, self.weights, self.n_clusters)
        if sizes.all():
            return labels
        empty = list(np.flatnonzero(sizes == 0))
        labels, squares = labels.copy(), np.where(self.counted, squares, -np.inf)
        while empty and squares[farthest := squares.argmax()] > -np.inf:
            (fellows,) = ((labels == labels[farthest]) & self.counted).nonzero()
            apart = squared_distances(self.matrix.block(np.array([farthest]), fellows))[0] > 0
            copies = np.union1d(fellows[~apart], [farthest])
            squares[copies] = -np.inf
            if len(copies) < len(fellows):
                labels[copies] = empty.pop(0)
        return labels


class _Seeder:
    """Picks distinct samples as centres: by greedy k-means++, or else by weight alone."""

    def __init__(self, lloyd: _Lloyd, by_distance: bool) -> None:
        self.matrix, self.weights, self.by_distance = lloyd.matrix, lloyd.weights, by_distance
        # Draws run over the samples by distance from their mean, so that neither the order of
        # the rows nor repeating one in place of a weight changes what a seed picks.
        to_mean = lloyd.diagonal - 2 * (lloyd.whole @ (self.weights / self.weights.sum()))
        self.order = np.argsort(to_mean, kind="stable")

    def __call__(self, draws: Array) -> Indices:
        """Labels for each start, from uniform numbers for each start, cluster and trial."""
        n_starts, n_clusters, n_trials = draws.shape
        n = len(self.weights)
        labels, closest = np.zeros((n_starts, n), np.intp), np.full((n_starts, n), np.inf)
        for cluster in range(n_clusters):
            trials = n_trials if cluster else 1
            picks = [self._pick(closest[s], draws[s, cluster, :trials]) for s in range(n_starts)]
            squares = squared_distances(self.matrix.block(np.concatenate(picks), None))
            for s, options in enumerate(squares.reshape(n_starts, trials, n)):
                np.minimum(np.maximum(options, 0, out=options), closest[s], out=options)
                best = options[_first_least(np.einsum("tn,n", options, self.weights))]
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
