"""The diffusion kernel between the nodes of one graph."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from mercer._data.containers import as_array
from mercer._data.graphs import node_positions, read_graphs
from mercer._data.samples import Identity, Samples
from mercer._data.snapshot import snapshot
from mercer._engine.interning import as_label
from mercer._engine.source import Source
from mercer._engine.sources.heat import Flow, Heat, HeatProduct
from mercer._engine.sources.sparse import Csr
from mercer._formula.expression import Expression, Input
from mercer._formula.own_products import OwnProduct
from mercer._formula.pair import Pair
from mercer._runtime.execution import run
from mercer._runtime.memory import memory_budget
from mercer._types import Array
from mercer.kernels._domains import NON_NEGATIVE
from mercer.kernels._structured.base import StructuredKernel

# The series has about 9 sqrt(beta x largest degree) terms.
MAX_SPREAD = 1e8
_MAX_KEPT_BYTES = 4e9


class _Network(NamedTuple):
    """A graph without its self-loops, which cancel in the Laplacian."""

    adjacency: Any
    positions: dict[Hashable, int]

    @classmethod
    def read(cls, graph: Any) -> "_Network":
        matrix = read_graphs([graph], lambda _: "Diffusion's graph", None).adjacency
        if (loops := matrix.diagonal()).any():
            matrix = sparse.csr_array(matrix - sparse.diags_array(loops))
        return cls(matrix, node_positions(graph, matrix.shape[0]))

    def locate(self, samples: Samples) -> Array:
        data = samples.data
        nodes = data if isinstance(data, list) else as_array(data).tolist()
        places = np.empty(len(nodes), np.int64)
        for i, node in enumerate(nodes):
            is_cell = isinstance(node, list) and len(node) == 1  # a row of a table of one column
            node = as_label(node[0] if is_cell else node)
            if not isinstance(node, Hashable) or (place := self.positions.get(node)) is None:
                raise ValueError(f"{samples.name}[{i}] is {node!r}, which is no node of the graph.")
            places[i] = place
        return places

    def flow(self, beta: float) -> Flow:
        matrix = self.adjacency
        degrees = matrix.sum(axis=1)
        degree = float(degrees.max(initial=0))
        if beta * degree > MAX_SPREAD:
            raise ValueError(
                f"Diffusion's beta times the graph's largest degree is {beta * degree:.3g}, "
                f"but the limit is {MAX_SPREAD:g}."
            )
        # No eigenvalue of L exceeds every node's degree plus its neighbours' mean degree.
        shares = matrix.data / np.repeat(degrees, np.diff(matrix.indptr))
        means = sparse.csr_array((shares, matrix.indices, matrix.indptr), matrix.shape) @ degrees
        half_norm = float((degrees + means).max(initial=0)) / 2
        weights = matrix.data / (half_norm or 1)
        graph = Csr(matrix.indptr, matrix.indices, weights, matrix.shape[0])
        return Flow(graph, _chebyshev_coefficients(beta * half_norm))


def _chebyshev_coefficients(z: float) -> Array:
    """Those of exp(z (t - 1)) on [-1, 1]: Bessel functions I_k(z), from their ratios.

    The ratios follow the backward recurrence of Gautschi (1967), "Computational aspects of
    three-term recurrence relations". At z = 1e8 the errors sum to 3e-15, and those of SciPy's
    ``ive`` to 2e-13.
    """
    negligible_tail = 1e-18  # of terms that sum to 1
    # I_k / I_0 is about exp(-k^2 / 2z), so the recurrence starts far beyond the last term kept.
    start = 40 + int(14 * math.sqrt(z))
    ratios = [0.0]
    for k in range(start, 0, -1):
        ratios.append(z / (2 * k + z * ratios[-1]))
    terms = np.append(1, 2 * np.cumprod(ratios[:0:-1]))
    terms /= terms.sum()
    kept: Array = terms[np.cumsum(terms[::-1])[::-1] > negligible_tail]
    return kept


class Diffusion(StructuredKernel):
    """k(u, v) = exp(-beta L)[u, v] for nodes u and v of one graph, whose Laplacian is L = D - A.

    Parameters
    ----------
    graph : networkx graph, or a symmetric adjacency matrix, dense or sparse
        Edge weights from 0 to 1e50 are honoured. Labels and self-loops have no effect. A directed
        graph or a multigraph raises ValueError.
    beta : float >= 0
        Its product with the largest weighted degree may be up to 1e8.

    Notes
    -----
    The samples are nodes, in a sequence or in one column: those of the networkx graph, or positions
    in the matrix. They may repeat.

    A product with a vector takes at most about 10 + 9 sqrt(beta x largest degree) passes over the
    edges and computes no entries. That holds also for multiples, sums and centred forms of this
    kernel. Entries cost one such product for each sample on the shorter side, and so do the
    diagonal and hence ``normalized()``.
    """

    graph: Any
    beta: float

    domains = {"beta": NON_NEGATIVE}

    def formula(self, pair: Pair) -> Expression:
        return Expression(self._term(pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        scales = self._normalizers(pair)
        term = self._term(pair)
        entries = Expression(Input(term.make, True)) * pair.outer_product(*scales)

        def product(columns: Array, transposed: bool) -> Array:
            down, across = scales[::-1] if transposed else scales
            result: Array = down[:, None] * term.product(across[:, None] * columns, transposed)
            return result

        return Expression(OwnProduct(lambda _: pair.compile(entries, self), product, term.seconds))

    def _term(self, pair: Pair) -> OwnProduct:
        key = Identity(self.graph)
        network = pair.y.shared((key, "network"), lambda _: _Network.read(self.graph))
        flow = pair.y.shared((key, "flow", self.beta), lambda _: network.flow(self.beta))
        rows, cols = (side.derive((key, "nodes"), network.locate) for side in (pair.x, pair.y))

        def source(_: int) -> Source:
            wanted = min(8.0 * (len(rows) + 8) * (len(cols) + 8), _MAX_KEPT_BYTES)
            # The result, and a solver's factors, need their room too.
            return Heat(flow, rows, cols, memory_budget(4 * wanted) / 4)

        def product(columns: Array, transposed: bool) -> Array:
            down, across = (cols, rows) if transposed else (rows, cols)
            return run(HeatProduct(flow, down, across, columns), "Kernel product").result

        return OwnProduct(source, product, flow.column_seconds)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(snapshot(self.graph), self.beta)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Diffusion) or self.beta != other.beta:
            return False
        own, theirs = _Network.read(self.graph), _Network.read(other.graph)
        return own.positions == theirs.positions and not (own.adjacency != theirs.adjacency).nnz

    def __repr__(self) -> str:
        return f"Diffusion(graph=<{type(self.graph).__name__}>, beta={self.beta!r})"
