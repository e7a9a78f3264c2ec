"""Loops over whole graphs: reading them into one matrix, copying, and refining labels."""

import copy

import numpy as np
from scipy import sparse

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from mercer._engine.interning cimport Vocabulary, as_array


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

    def add_networkx(self, graph):
        cdef Py_ssize_t first = self.edge_starts.size() - 1
        cdef dict places = {}
        for node in graph:
            places[node] = len(places)
        rows = dict(graph.adjacency())
        for node in places:
            row = rows[node]
            for neighbour, attributes in (<dict>(row if type(row) is dict else dict(row))).items():
                self.neighbours.push_back(first + <Py_ssize_t>places[neighbour])
                self.weights.push_back(attributes.get("weight", 1.0) if attributes else 1.0)
            self.edge_starts.push_back(self.neighbours.size())
        if self.vocabulary is not None:
            for _, attributes in graph.nodes(data=True):
                self.labels.push_back(self.vocabulary.label(attributes.get("label")))

    def add_dense(self, const double[:, :] matrix):
        cdef Py_ssize_t i, j, first = self.edge_starts.size() - 1
        for i in range(matrix.shape[0]):
            for j in range(matrix.shape[1]):
                if matrix[i, j] != 0:
                    self.neighbours.push_back(first + j)
                    self.weights.push_back(matrix[i, j])
            self.edge_starts.push_back(self.neighbours.size())

    def add_sparse(self, const int64_t[:] starts, const int64_t[:] columns,
                   const double[:] weights):
        cdef Py_ssize_t i, p, first = self.edge_starts.size() - 1
        for i in range(starts.shape[0] - 1):
            for p in range(starts[i], starts[i + 1]):
                self.neighbours.push_back(first + columns[p])
                self.weights.push_back(weights[p])
            self.edge_starts.push_back(self.neighbours.size())

    def add_labels(self, labels):
        if self.vocabulary is not None:
            for label in labels:
                self.labels.push_back(self.vocabulary.label(label))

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
        new_nodes[node] = copy_attributes(attributes, immutable_types)
    for node, row in adjacency.items():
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
            if node % 65536 == 0:
                PyErr_CheckSignals()
            degree, key[0] = starts[node + 1] - starts[node], refined[done, node]
            for k in range(degree):
                key[1 + k] = refined[done, neighbours[starts[node] + k]]
            sort(key + 1, key + 1 + degree)
            refined[done + 1, node] = vocabulary.sequence(key, 1 + degree)
    return refined.base


def count_labels(const int32_t[:, ::1] refined, const int64_t[::1] starts, Py_ssize_t n_labels):
    """How often each graph has each label: a CSR array with a row for each graph."""
    cdef int64_t[::1] tally = np.zeros(n_labels, np.int64)
    cdef int64_t[::1] row_starts = np.zeros(starts.shape[0], np.int64)
    cdef int64_t[::1] columns = np.empty(refined.size + 1, np.int64)
    cdef double[::1] counts = np.empty(refined.size)
    cdef Py_ssize_t graph, done, node, k, first, size = 0
    for graph in range(starts.shape[0] - 1):
        PyErr_CheckSignals()
        for done in range(refined.shape[0]):
            first = size
            for node in range(starts[graph], starts[graph + 1]):
                columns[size] = refined[done, node]
                size += tally[refined[done, node]] == 0
                tally[refined[done, node]] += 1
            sort(&columns[first], &columns[size])
            for k in range(first, size):
                counts[k] = tally[columns[k]]
                tally[columns[k]] = 0
        row_starts[graph + 1] = size
    arrays = counts.base[:size], columns.base[:size], row_starts.base
    return sparse.csr_array(arrays, shape=(starts.shape[0] - 1, n_labels))
