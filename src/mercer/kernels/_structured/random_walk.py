"""The random walk kernel."""

import dataclasses
import decimal
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._data.graphs import Graphs, read_graphs
from mercer._data.samples import Samples
from mercer._data.tables import as_list
from mercer._engine.interning import Vocabulary
from mercer._engine.simd.loops import Term
from mercer._engine.sources.counting import Counting
from mercer._engine.sources.sparse import Csr
from mercer._engine.sources.walks import LabelledGraphs, Walks
from mercer._formula.expression import Expression
from mercer._formula.metrics import metric
from mercer._formula.pair import Pair
from mercer._runtime import sweeps
from mercer._runtime.config import thread_count
from mercer._runtime.memory import require_memory
from mercer._types import Array, Indices
from mercer.kernels._base import Kernel
from mercer.kernels._domains import NONE, number, whole
from mercer.kernels._structured.base import encode_pair
from mercer.kernels._structured.counting import CountingKernel

# Beyond these, walk counts do not serve as features.
_MAX_LENGTHS = 2048
_MAX_COUNT = 1e100
# A graph's own features start at 1 or more, and by this size fall by 1.6% or more a step.
_NEGLIGIBLE_COUNT = 1e-15
_ONE_LOOP = LabelledGraphs(
    Csr(np.arange(2), np.zeros(1), np.ones(1), 1), np.zeros(1, np.int32), np.array([[0, 1]])
)


@dataclasses.dataclass(frozen=True)
class _Collection:
    """All the graphs of a collection, whichever of them are in use."""

    graphs: Graphs

    def take(self, index: Indices) -> "_Collection":
        return self

    @functools.cached_property
    def distinct_labels(self) -> set[int]:
        return set(np.unique(self.graphs.labels).tolist())

    @functools.cached_property
    def _owners(self) -> Array:
        sizes = np.diff(self.graphs.starts)
        return np.repeat(np.arange(len(sizes)), sizes)

    @functools.cached_property
    def by_label(self) -> LabelledGraphs:
        order = np.lexsort((self.graphs.labels, self._owners))
        return self._packed(self.graphs.adjacency[order][:, order], self.graphs.labels[order])

    @functools.cached_property
    def unlabelled(self) -> LabelledGraphs:
        return self._packed(self.graphs.adjacency, np.zeros_like(self.graphs.labels))

    def _packed(self, matrix: Any, labels: Array) -> LabelledGraphs:
        csr = Csr(matrix.indptr, matrix.indices, matrix.data, len(labels))
        starts = self.graphs.starts
        return LabelledGraphs(csr, labels, np.column_stack([starts[:-1], starts[1:]]))

    @functools.cached_property
    def largest_product(self) -> float:
        """The most nodes in the product of a graph with itself."""
        keys, counts = np.unique(self._owners << 32 | self.graphs.labels, return_counts=True)
        return float(np.bincount(keys >> 32, counts.astype(float) ** 2).max(initial=0))

    def walk_counts(self, decay: float, steps: int | None) -> Array | None:
        """decay^(l / 2) times each graph's walks of length l. None if too many or too large."""
        starts = self.graphs.starts
        filled = np.flatnonzero(np.diff(starts))
        matrix, walks = self.graphs.adjacency * math.sqrt(decay), np.ones(starts[-1])
        firsts, counts = starts[filled], []
        for length in range(_MAX_LENGTHS):
            counts.append(np.add.reduceat(walks, firsts))
            if (largest := counts[-1].max(initial=0)) > _MAX_COUNT:
                break
            if length == steps or largest < _NEGLIGIBLE_COUNT:
                features = np.zeros((len(starts) - 1, len(counts)))
                features[filled] = np.transpose(counts)
                return features
            # The counts of even lengths are log-convex, so once they stop falling they never do.
            is_telling = steps is None and length > 0 and length % 2 == 0
            if is_telling and (counts[-1] >= np.maximum(counts[-3], 1)).any():
                break
            walks = matrix @ walks
        return None


def _encode(samples: Samples, known: Vocabulary | None) -> tuple[_Collection, Vocabulary]:
    vocabulary = Vocabulary(known)
    graphs = read_graphs(as_list(samples), lambda i: f"{samples.name}[{i}]", vocabulary)
    return _Collection(graphs), vocabulary


class RandomWalk(CountingKernel):
    """Counts the pairs of walks in two graphs whose nodes have the same sequence of labels.

    k(G, H) = sum_l decay^l 1' W^l 1 over the lengths l from 0 to `steps`. W is the adjacency matrix
    of the product graph, whose nodes are the pairs of nodes with equal labels. It is never built.

    Parameters
    ----------
    decay : float from 1e-50 to 1e50
        With `steps` None, it must be small enough for each graph's series with itself to converge,
        or ValueError gives the bound. Anything below 1 / (largest degree)^2 is safe.
    steps : whole number from 0 to 100,000, optional
        None sums all lengths.

    Notes
    -----
    Graphs take the forms that `WeisfeilerLehman` lists, and may have edge weights from 0 to 1e50:
    a walk counts as the product of its edges' weights.

    If no two nodes differ in label, time and memory are linear in the size of the graphs, unless
    decay is within 4% of its bound, or `steps` is over 2,000, or counts pass 1e100. Otherwise each
    pair takes 24 bytes, and some tens of passes, for each node of its product graph. Near the bound
    a value is as sensitive to rounding as it is to decay. With `steps`, a value beyond float64
    raises ValueError, but ``normalized()`` stays right.
    """

    decay: float
    steps: int | None = None

    domains = {
        "decay": number("a number from 1e-50 to 1e50", lambda value: 1e-50 <= value <= 1e50),
        "steps": whole(0, 100_000) | NONE,
    }

    def formula(self, pair: Pair) -> Expression:
        features = self._features(pair)
        return metric(Term.DOT, *features) if features else super().formula(pair)

    def normalized_formula(self, pair: Pair) -> Expression:
        if self._features(pair):
            return Kernel.normalized_formula(self, pair)
        return super().normalized_formula(pair)

    def _features(self, pair: Pair) -> tuple[Samples, Samples] | None:
        """Without labels, the kernel is a dot product of walk counts."""
        x, y = encode_pair(pair, "walks", _encode)
        if len(x.distinct_labels | y.distinct_labels) != 1:
            return None
        key = "walk counts", self.decay, self.steps
        left = pair.x.shared(key, lambda _: x.walk_counts(self.decay, self.steps))
        right = pair.y.shared(key, lambda _: y.walk_counts(self.decay, self.steps))
        if left is None or right is None:
            return None

        def padded(side: Samples, counts: Array) -> Samples:
            # The width of the training samples, whose further counts are negligible.
            def make(root: Samples) -> Samples:
                rows = np.zeros((len(root), width))
                rows[:, : counts.shape[1]] = counts[:, :width]
                return Samples.check(rows, root.name, as_vectors=True)

            return side.derive((key, width), make)

        width = right.shape[1]
        return padded(pair.x, left), padded(pair.y, right)

    def _counts(self, pair: Pair) -> Counting:
        x, y = encode_pair(pair, "walks", _encode)
        for side, collection in (pair.x, x), (pair.y, y):
            check = functools.partial(self._check, collection)
            side.shared((self._cache_key, "checked"), check)
        left = _in_use(x, pair.x)
        right = left if pair.symmetric else _in_use(y, pair.y)
        return Walks(left, right, self.decay, -1 if self.steps is None else int(self.steps))

    def _check(self, collection: _Collection, samples: Samples) -> None:
        """By Cauchy-Schwarz, what holds for each graph with itself holds for every pair."""

        def diverges_unlabelled(index: Indices, decay: float) -> Array:
            # A graph's product with a single loop is the graph itself.
            loops = _ONE_LOOP.take(np.zeros_like(index))
            source = Walks(collection.unlabelled.take(index), loops, math.sqrt(decay), -1)
            return np.isinf(sweeps.diagonal(source))

        def diverges(index: Indices, decay: float) -> Array:
            graphs = collection.by_label.take(index)
            return np.isinf(sweeps.diagonal(Walks(graphs, graphs, decay, -1)))

        # Labels only remove walks, so the cheap test clears most graphs.
        suspects = np.arange(len(samples) if self.steps is None else 0)
        suspects = suspects[diverges_unlabelled(suspects, self.decay)]
        if len(collection.distinct_labels) == 1:
            self._require_convergence(suspects, diverges_unlabelled, samples.name)
        require_memory(
            24 * collection.largest_product * min(thread_count(), len(samples)),
            f"Walking on the largest graph of {samples.name}",
            "WeisfeilerLehman needs only linear memory.",
        )
        self._require_convergence(suspects[diverges(suspects, self.decay)], diverges, samples.name)

    def _require_convergence(
        self, failing: Indices, diverges: Callable[[Indices, float], Array], name: str
    ) -> None:
        if not len(failing):
            return
        low, high = 1e-150, self.decay
        while high > low * (1 + 1e-4):
            middle = math.sqrt(low * high)
            if len(worse := failing[diverges(failing, middle)]):
                failing, high = worse, middle
            else:
                low = middle
        safe = decimal.Context(prec=3, rounding=decimal.ROUND_DOWN).create_decimal(low)
        raise ValueError(
            f"The walks on {name}[{failing[0]}] diverge at decay={self.decay}. The largest valid "
            f"decay is about {low:.3g}; use {safe:g} or less, or a finite number of steps."
        )


def _in_use(collection: _Collection, samples: Samples) -> LabelledGraphs:
    return collection.by_label if samples.index is None else collection.by_label.take(samples.index)
