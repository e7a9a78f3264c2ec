"""Loops over whole graphs: reading them into one matrix, copying, and refining labels."""

import copy

import numpy as np
from scipy import sparse

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from mercer._engine.counter cimport CodeCounter
from mercer._engine.interning cimport Vocabulary, as_array
from mercer._engine.signals cimport check_signals


cdef class GraphReader:
    """Collects graphs. Labels are coded in `vocabulary`, or not read if that is None."""

    cdef Vocabulary vocabulary
    cdef vector[int32_t] labels
    cdef vector[int64_t] edge_starts, neighbours
    cdef vector[double] weights

    def __init__(self, Vocabulary vocabulary):
        self.vocabulary = vocabulary
        self.edge_starts.push_back(0)

    @property
    def n_nodes(self):
        return self.edge_starts.size() - 1

    cdef int add_edge(self, Py_ssize_t neighbour, double weight) except -1:
        check_signals(self.neighbours.size())
        self.neighbours.push_back(neighbour)
        self.weights.push_back(weight)
        return 0

    cdef int end_node(self) except -1:
        check_signals(self.edge_starts.size())
        self.edge_starts.push_back(self.neighbours.size())
        return 0

    cdef int add_label(self, label) except -1:
        check_signals(self.labels.size())
        self.labels.push_back(self.vocabulary.label(label))
        return 0

    def add_networkx(self, graph):
        cdef Py_ssize_t first = self.edge_starts.size() - 1
        cdef dict places = {}, rows = {}
        for node in graph:
            check_signals(len(places))
            places[node] = len(places)
        for node, row in graph.adjacency():
            check_signals(len(rows))
            rows[node] = row
        for node in places:
            row = rows[node]
            for neighbour, attributes in (<dict>(row if type(row) is dict else dict(row))).items():
                self.add_edge(first + <Py_ssize_t>places[neighbour],
                              attributes.get("weight", 1.0) if attributes else 1.0)
            self.end_node()
        if self.vocabulary is not None:
            for _, attributes in graph.nodes(data=True):
                self.add_label(attributes.get("label"))

    def add_dense(self, const double[:, :] matrix):
        cdef Py_ssize_t i, j, first = self.edge_starts.size() - 1
        for i in range(matrix.shape[0]):
            for j in range(matrix.shape[1]):
                if matrix[i, j] != 0:
                    self.add_edge(first + j, matrix[i, j])
            self.end_node()

    def add_sparse(self, const int64_t[:] starts, const int64_t[:] columns,
                   const double[:] weights):
        cdef Py_ssize_t i, p, first = self.edge_starts.size() - 1
        for i in range(starts.shape[0] - 1):
            for p in range(starts[i], starts[i + 1]):
                self.add_edge(first + columns[p], weights[p])
            self.end_node()

    def add_labels(self, labels):
        if self.vocabulary is not None:
            for label in labels:
                self.add_label(label)

    def finish(self):
        """The adjacency matrix of all the nodes, and their labels."""
        arrays = (
            as_array(self.weights.data(), self.weights.size(), np.float64),
            as_array(self.neighbours.data(), self.neighbours.size(), np.int64),
            as_array(self.edge_starts.data(), self.edge_starts.size(), np.int64),
        )
        return (
            sparse.csr_array(arrays, shape=(self.n_nodes, self.n_nodes)),
            as_array(self.labels.data(), self.labels.size(), np.int32),
        )


def copy_tables(dict nodes, dict adjacency, frozenset immutable_types):
    """Deep copies of a networkx graph's nodes and edges, with their attributes."""
    cdef dict new_nodes = {}, new_adjacency = {}, row, new_row, earlier
    for node, attributes in nodes.items():
        check_signals(len(new_nodes))
        new_nodes[node] = copy_attributes(attributes, immutable_types)
    for node, row in adjacency.items():
        check_signals(len(new_adjacency))
        new_row = row.copy()
        for neighbour, attributes in row.items():
            # The two ends of an edge share one dictionary.
            earlier = new_adjacency.get(neighbour)
            new_row[neighbour] = (
                copy_attributes(attributes, immutable_types) if earlier is None else earlier[node])
        new_adjacency[node] = new_row
    return new_nodes, new_adjacency


cdef dict copy_attributes(dict attributes, frozenset immutable_types):
    for value in attributes.values():
        if type(value) not in immutable_types:
            return copy.deepcopy(attributes)
    return attributes.copy()


def refine_labels(adjacency, labels, Py_ssize_t rounds, Vocabulary vocabulary):
    """Each node's Weisfeiler-Lehman label in rounds 0 to `rounds`, a row for each round."""
    cdef const int64_t[::1] starts = adjacency.indptr.astype(np.int64, copy=False)
    cdef const int64_t[::1] neighbours = adjacency.indices.astype(np.int64, copy=False)
    cdef int32_t[:, ::1] refined = np.empty((rounds + 1, len(labels)), np.int32)
    cdef int32_t[::1] buffer = np.empty(np.diff(starts).max(initial=0) + 1, np.int32)
    cdef int32_t* key = &buffer[0]
    cdef Py_ssize_t done, node, k, degree
    refined.base[0] = labels
    for done in range(rounds):
        for node in range(refined.shape[1]):
            check_signals(node)
            degree, key[0] = starts[node + 1] - starts[node], refined[done, node]
            for k in range(degree):
                key[1 + k] = refined[done, neighbours[starts[node] + k]]
            sort(key + 1, key + 1 + degree)
            refined[done + 1, node] = vocabulary.sequence(key, 1 + degree)
    return refined.base


def count_labels(const int32_t[:, ::1] refined, const int64_t[::1] starts, Py_ssize_t n_labels):
    """How often each graph has each label: a CSR array with a row for each graph."""
    cdef Py_ssize_t graph, done, n_graphs = starts.shape[0] - 1
    cdef CodeCounter counter = CodeCounter(n_graphs, n_labels, refined.size)
    for graph in range(n_graphs):
        for done in range(refined.shape[0]):
            counter.add(&refined[done, starts[graph]], starts[graph + 1] - starts[graph])
        counter.end_row()
    return sparse.csr_array(counter.csr_arrays(), shape=(n_graphs, n_labels))
