"""The Weisfeiler-Lehman subtree kernel."""

from typing import Any

import numpy as np

from mercer._data.adjacency import count_labels, refine_labels
from mercer._data.graphs import read_graphs
from mercer._data.samples import Samples
from mercer._data.tables import as_list
from mercer._engine.interning import Vocabulary
from mercer._formula import features
from mercer._formula.expression import Expression
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._runtime.memory import require_memory
from mercer.kernels._domains import whole
from mercer.kernels._structured.base import StructuredKernel, count_rows

# Codes, counts and the vocabulary, if every label is new.
_BYTES_PER_LABEL = 120


class WeisfeilerLehman(StructuredKernel):
    """Counts the pairs of nodes of two graphs with equal labels, over rounds of refinement.

    Round 0 has the given labels. Each later round labels a node by its last label and the multiset
    of its neighbours' last labels. k(G, H) sums over the rounds 0 to `rounds`.

    Parameters
    ----------
    rounds : whole number from 0 to 1,000

    Notes
    -----
    A graph is given in one of three forms, which may be mixed:

    - A networkx graph. A node's label is its attribute ``label``, or None if it has none, and an
      edge's weight is its attribute ``weight``, or 1. No other attribute is read.
    - A pair ``(adjacency, labels)``: a symmetric matrix of weights, dense or sparse, and a sequence
      of labels, a dict from positions to labels, or None.
    - An adjacency matrix alone. All its labels are None.

    Labels are any hashable values that equal their own copies, which NaN does not. Graphs may be
    empty, and have isolated nodes and self-loops. An edge of weight 0 is no edge. Directed graphs
    and multigraphs raise ValueError, and for this kernel so does any weight but 1.
    """

    rounds: int

    domains = {"rounds": whole(0, 1000)}

    def formula(self, pair: Pair) -> Expression:
        return self._rows(pair).dot()

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.Rows.of(self._rows(pair))

    def _rows(self, pair: Pair) -> Pair:
        return count_rows(pair, ("Weisfeiler-Lehman", self.rounds), self._count)

    def _count(self, samples: Samples, known: Vocabulary | None) -> tuple[Any, Vocabulary]:
        vocabulary, rounds = Vocabulary(known), int(self.rounds)
        graphs = read_graphs(as_list(samples), lambda i: f"{samples.name}[{i}]", vocabulary)
        if len(weighted := np.flatnonzero(graphs.adjacency.data != 1)):
            raise ValueError(
                f"{samples.name}[{graphs.owner_of_edge(weighted[0])}] has edge weights, which "
                "WeisfeilerLehman cannot use. Remove them, or pass adjacency != 0."
            )
        require_memory(
            _BYTES_PER_LABEL * len(graphs.labels) * (rounds + 1),
            f"Refining {len(graphs.labels):,} nodes {rounds} times",
            "Use fewer rounds.",
        )
        refined = refine_labels(graphs.adjacency, graphs.labels, rounds, vocabulary)
        return count_labels(refined, graphs.starts, vocabulary.size), vocabulary
