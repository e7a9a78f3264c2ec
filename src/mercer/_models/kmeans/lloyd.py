"""Lloyd's algorithm (1982), on the kernel's values or on explicit features."""

import abc
import dataclasses
import math

import numpy as np
from scipy import sparse

from mercer._matrix.arrays import nearest_centres
from mercer._matrix.cached import WORTH_STORING_SECONDS, is_worth_keeping
from mercer._matrix.distances import squared_distances
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Gram
from mercer._matrix.operator import Operator, SparseColumns
from mercer._models.kmeans.centres import Centres, membership
from mercer._runtime.execution import Report
from mercer._runtime.memory import memory_allowance, memory_budget
from mercer._types import Array, Indices

TYPICAL_PASSES = 8  # over the entries. Late iterations cost little, as few samples move
_TILE_PADDING = 1024  # rows that the tiles on the diagonal add to a stored triangle, at most


@dataclasses.dataclass
class Clustering:
    """`labels` name the nearest centre, and the centres are the means of `members`."""

    labels: Indices
    members: Indices
    inertia: float = math.inf
    n_iter: int = 0
    converged: bool = False
    center_norms: Array = dataclasses.field(default_factory=lambda: np.empty(0))


class Lloyd(abc.ABC):
    """`matrix` has the kernel's formula for centering."""

    def __init__(
        self, gram: Gram, matrix: Operator, weights: Array, n_clusters: int, max_iter: int
    ) -> None:
        self.gram, self.matrix, self.n_clusters, self.max_iter = gram, matrix, n_clusters, max_iter
        # A power of two keeps the sums in range, and rounds nothing.
        self.unit = 2.0 ** (math.frexp(weights.max())[1] - 1)
        self.weights = weights / self.unit
        self.counted = self.weights > 0
        self.diagonal = matrix.diagonal()

    @abc.abstractmethod
    def solve(self, starts: list[Clustering], report: Report) -> list[Clustering]:
        """Iterate each start to its end."""

    @abc.abstractmethod
    def centres(self, found: Clustering, clusters: Indices) -> Centres:
        """Those of some clusters, all of which have members."""

    def _coef(self, found: Clustering, clusters: Indices) -> sparse.csr_array:
        coef = membership(found.members, self.weights, self.n_clusters)
        return coef if np.array_equal(clusters, np.arange(self.n_clusters)) else coef[:, clusters]

    def _advance(self, start: Clustering, labels: Indices, squares: Array) -> Indices:
        """Take each sample's nearest centre. Return those that move: none, if this is the end."""
        start.inertia = float((self.weights * squares).sum()) * self.unit
        if not math.isfinite(start.inertia):
            raise ValueError("The k-means objective overflows float64.")
        start.labels = labels
        start.n_iter += 1
        proposal = self._repaired(start.labels, squares)
        moved: Indices = ((proposal != start.members) & self.counted).nonzero()[0]
        start.converged = not len(moved)
        if start.converged or start.n_iter >= self.max_iter:
            return moved[:0]
        start.members = proposal
        return moved

    def _repaired(self, labels: Indices, squares: Array) -> Indices:
        """Give each empty cluster the farthest sample, and its copies, that another can spare."""
        sizes = np.bincount(labels, self.weights, self.n_clusters)
        if sizes.all():
            return labels
        empty = list(np.flatnonzero(sizes == 0))
        labels, squares = labels.copy(), np.where(self.counted, squares, -np.inf)
        while empty and squares[farthest := squares.argmax()] > -np.inf:
            (fellows,) = ((labels == labels[farthest]) & self.counted).nonzero()
            apart = squared_distances(self.gram.block(np.array([farthest]), fellows))[0] > 0
            copies = np.union1d(fellows[~apart], [farthest])
            squares[copies] = -np.inf
            if len(copies) < len(fellows):
                labels[copies] = empty.pop(0)
        return labels


class FeatureLloyd(Lloyd):
    """Holds each centre as a row of features, so an iteration takes time linear in n."""

    def __init__(
        self,
        gram: Gram,
        matrix: Operator,
        features: FeatureMatrix,
        weights: Array,
        n_clusters: int,
        max_iter: int,
    ) -> None:
        super().__init__(gram, matrix, weights, n_clusters, max_iter)
        self._features = features

    def solve(self, starts: list[Clustering], report: Report) -> list[Clustering]:
        for done, start in enumerate(starts):
            while self._iterate(start):
                report(done / len(starts))
        return starts

    def _iterate(self, start: Clustering) -> bool:
        (filled,) = np.bincount(start.members, self.weights, self.n_clusters).nonzero()
        squares = self._features.squared_distances(self._means(self._coef(start, filled)))
        nearest = squares.argmin(axis=1)
        least = np.take_along_axis(squares, nearest[:, None], axis=1)[:, 0]
        return len(self._advance(start, filled[nearest], least)) > 0

    def _means(self, coef: sparse.csr_array) -> Array:
        return self._features.transposed_product(coef).T

    def centres(self, found: Clustering, clusters: Indices) -> Centres:
        coef = self._coef(found, clusters)
        return Centres.from_features(self.gram, coef, self._features, self._means(coef))


class KernelLloyd(Lloyd):
    """Runs many starts at once, for which `reserved` bytes are set aside.

    A start keeps, for each cluster and sample, the weighted sum of the kernel over the cluster's
    members. An iteration needs the kernel's rows for only the samples that moved, and each such row
    serves every start in which its sample moved.
    """

    def __init__(
        self,
        gram: Gram,
        matrix: Operator,
        weights: Array,
        n_clusters: int,
        max_iter: int,
        reserved: float,
    ) -> None:
        n = len(weights)
        self._row_seconds = matrix.block(np.arange(1), None).cost.row
        if self._row_seconds > n * WORTH_STORING_SECONDS:
            triangle = 4.0 * n * (n + _TILE_PADDING)
            room = memory_budget(triangle + reserved) - reserved
            # Rows of any structure of matrix are computed entry by entry.
            cost = matrix.cost._replace(sweep=n * self._row_seconds / 2)
            if is_worth_keeping(cost, n, TYPICAL_PASSES, 0, room, memory_allowance()):
                matrix = matrix.cached(room)
        super().__init__(gram, matrix, weights, n_clusters, max_iter)
        self._whole_seconds = min(matrix.entries_seconds, matrix.cost.product(n_clusters))

    def solve(self, starts: list[Clustering], report: Report) -> list[Clustering]:
        n, k = len(self.weights), self.n_clusters
        active = {place * k: start for place, start in enumerate(starts)}
        (counted,) = self.counted.nonzero()
        moves = [
            self._memberships(start.members, counted, first, 1) for first, start in active.items()
        ]
        sums = np.zeros((len(starts) * k, n))
        self.matrix.add_sparse_product(SparseColumns.joined(moves), sums)
        while True:
            moves = []
            for first, start in list(active.items()):
                before = start.members
                if len(moved := self._iterate(start, sums[first : first + k])):
                    moves.append(self._memberships(before, moved, first, -1))
                    moves.append(self._memberships(start.members, moved, first, 1))
                else:
                    del active[first]
            if not active:
                return starts
            self._update(sums, changes := SparseColumns.joined(moves))
            # The number of moves falls about geometrically.
            report(1 - math.log1p(len(changes.rows) / 2) / math.log1p(n * len(starts)))

    def centres(self, found: Clustering, clusters: Indices) -> Centres:
        return Centres.from_norms(
            self.gram, self._coef(found, clusters), found.center_norms[clusters]
        )

    def _memberships(
        self, labels: Indices, samples: Indices, first: int, sign: int
    ) -> SparseColumns:
        return SparseColumns(samples, first + labels[samples], sign * self.weights[samples])

    def _iterate(self, start: Clustering, sums: Array) -> Indices:
        labels, least, start.center_norms = nearest_centres(sums, start.members, self.weights)
        return self._advance(start, labels, least + self.diagonal)

    def _update(self, sums: Array, changes: SparseColumns) -> None:
        moved, places = np.unique(changes.rows, return_inverse=True)
        if len(moved) * self._row_seconds < self._whole_seconds:
            rows = self.matrix.block(moved, None)
            rows.add_sparse_product(changes._replace(rows=places), sums, transposed=True)
        else:
            self.matrix.add_sparse_product(changes, sums)
