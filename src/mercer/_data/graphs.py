"""Graphs in any of their accepted forms, as one checked adjacency matrix."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.adjacency import GraphReader
from mercer._data.containers import NUMBER_KINDS, as_array, column_names, is_array_like
from mercer._data.floats import as_floats
from mercer._data.snapshot import is_networkx
from mercer._engine.interning import Vocabulary
from mercer._types import Array

# Products of a few such weights stay within float64.
MAX_WEIGHT = 1e50
_ROUNDINGS = 64  # of a graph's largest weight, by which the two ways of an edge may differ


@dataclasses.dataclass(frozen=True)
class Graphs:
    """Graph i is the block of `adjacency` from node starts[i] to starts[i + 1]."""

    adjacency: Any
    labels: Array
    starts: Array

    def owner(self, node: int) -> int:
        return int(self.starts.searchsorted(node, side="right")) - 1

    def owner_of_edge(self, edge: int) -> int:
        return self.owner(self.adjacency.indptr.searchsorted(edge, side="right") - 1)


def read_graphs(
    samples: list[Any], name: Callable[[int], str], vocabulary: Vocabulary | None
) -> Graphs:
    """`name(i)` is what errors call sample i. Without a vocabulary, labels are not read."""
    reader, starts, epsilons = GraphReader(vocabulary), [0], np.zeros(len(samples))
    for i, sample in enumerate(samples):
        try:
            if is_networkx(sample):
                _add_networkx(reader, sample)
            else:
                epsilons[i] = _add_matrix(reader, *(sample if _is_pair(sample) else (sample, None)))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name(i)} is not a valid graph: {error}") from None
        starts.append(reader.n_nodes)
    graphs = Graphs(*reader.finish(), np.array(starts, np.int64))
    matrix, has_matrices = graphs.adjacency, epsilons.any()
    if has_matrices:
        matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(bad := np.flatnonzero(~((matrix.data > 0) & (matrix.data <= MAX_WEIGHT)))):
        raise ValueError(
            f"{name(graphs.owner_of_edge(bad[0]))} has the edge weight {matrix.data[bad[0]]}, "
            f"but weights must be from 0 to {MAX_WEIGHT}."
        )
    return _symmetric(graphs, epsilons, name) if has_matrices else graphs


def _symmetric(graphs: Graphs, epsilons: Array, name: Callable[[int], str]) -> Graphs:
    """With the symmetric part of matrices that only rounding keeps from being symmetric."""
    matrix = graphs.adjacency
    if not (gaps := abs(matrix - matrix.T).tocoo()).nnz:
        return graphs
    owners, largest = np.repeat(np.arange(len(epsilons)), np.diff(graphs.starts)), 0 * epsilons
    np.maximum.at(largest, owners, np.ravel(matrix.max(axis=1).toarray()))
    if len(directed := gaps.row[gaps.data > (_ROUNDINGS * epsilons * largest)[owners[gaps.row]]]):
        raise ValueError(
            f"{name(graphs.owner(directed[0]))} is directed: its adjacency matrix A is not "
            "symmetric. Only undirected graphs are supported, such as (A + A.T) / 2."
        )
    return dataclasses.replace(graphs, adjacency=sparse.csr_array((matrix + matrix.T) / 2))


def node_positions(graph: Any, n_nodes: int) -> dict[Hashable, int]:
    nodes = graph if is_networkx(graph) else range(n_nodes)
    return dict(zip(nodes, range(n_nodes), strict=True))


def _add_networkx(reader: GraphReader, graph: Any) -> None:
    if graph.is_directed():
        raise ValueError("it is directed, which is not supported. Use its to_undirected().")
    if graph.is_multigraph():
        raise ValueError("it is a multigraph, which is not supported. Merge its parallel edges.")
    reader.add_networkx(graph)


def _is_pair(sample: Any) -> bool:
    """Tells (adjacency, labels) from a bare adjacency matrix with two rows."""
    return (
        isinstance(sample, tuple | list)
        and len(sample) == 2
        and (
            len(getattr(sample[0], "shape", None) or np.shape(sample[0])) == 2
            or np.size(sample[0]) == 0
        )
    )


def _add_matrix(reader: GraphReader, adjacency: Any, labels: Any) -> float:
    """Returns the relative rounding of the weights as they were given."""
    if column_names(adjacency) is not None:
        adjacency = as_floats(adjacency, "its adjacency matrix")
    matrix = adjacency.tocsr() if sparse.issparse(adjacency) else as_array(adjacency)
    if matrix.dtype == object and matrix.ndim == 2:
        matrix = as_floats(matrix, "its adjacency matrix")
    if matrix.shape == (0,):
        matrix = matrix.reshape(0, 0)
    if not matrix.ndim or matrix.dtype.kind not in NUMBER_KINDS:
        raise TypeError(
            "expected a networkx graph, a real adjacency matrix or an (adjacency, labels) pair, "
            f"not this {type(adjacency).__name__}."
        )
    size = matrix.shape[0]
    if matrix.shape != (size, size):
        raise ValueError(f"its adjacency matrix must be square, not of shape {matrix.shape}.")
    if isinstance(matrix, np.ndarray):
        reader.add_dense(matrix.astype(float, copy=False))
    else:
        starts, columns = (part.astype(np.int64) for part in (matrix.indptr, matrix.indices))
        if len(columns) and not 0 <= columns.min() <= columns.max() < size:
            raise ValueError("its sparse adjacency matrix has a column out of range.")
        reader.add_sparse(starts, columns, matrix.data.astype(float, copy=False))
    if labels is not None and len(labels) != size:
        raise ValueError(f"it has {size} nodes but {len(labels)} labels.")
    if isinstance(labels, Mapping):
        if labels.keys() != set(range(size)):
            raise ValueError(f"the keys of its labels must be the positions 0 to {size - 1}.")
        labels = [labels[node] for node in range(size)]
    elif is_array_like(labels):
        labels = as_array(labels)
        labels = (labels[:, 0] if labels.shape[1:] == (1,) else labels).tolist()
    reader.add_labels(repeat(None, size) if labels is None else labels)
    return float(np.finfo(np.float32 if matrix.dtype == np.float32 else float).eps)
