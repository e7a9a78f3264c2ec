"""Sums the walks that two labelled graphs share, without the matrix of their product graph.

A vector over the product graph has an entry for each pair of nodes with equal labels. Each graph's
nodes are sorted by label, so a node of x pairs with a range of the nodes of y.
"""

import numpy as np

from libc.math cimport INFINITY, frexp, ldexp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from mercer._engine.sources.counting cimport Counting, Wide
from mercer._engine.driver cimport Tile, Worker, cancelled, scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport Matrix
from mercer._engine.sources.sparse cimport Csr

# The sum is at least 1 / (the least eigenvalue of I - decay W), so the squared residual bounds its
# relative error. It cannot fall below 1 if the series diverges.
cdef double SQUARED_RESIDUAL = 1e-14
# A decay this close to divergence is taken to diverge: rounding would decide.
cdef double LEAST_GAP = 1e-11
cdef Py_ssize_t POLL_WORK = 500_000


cdef struct Graph:
    Py_ssize_t first, size
    const int32_t* labels
    const int64_t* starts
    const int64_t* neighbours  # counted from the collection's first node
    const double* weights


cdef struct Partners:
    Py_ssize_t first, count  # the nodes of y with this node's label
    Py_ssize_t place  # of their entries in a vector


cdef struct Product:
    Graph x, y
    Py_ssize_t size, work
    Partners* partners
    double* row  # one entry for each node of y; zero between uses


cdef class LabelledGraphs:
    """Blocks of one adjacency matrix. Graph i has the nodes spans[i, 0] to spans[i, 1]."""

    cdef readonly Csr adjacency
    cdef const int32_t[::1] labels
    cdef const int64_t[:, ::1] spans

    def __init__(self, Csr adjacency, labels, spans):
        self.adjacency, self.labels, self.spans = adjacency, labels, spans

    def take(self, index):
        return LabelledGraphs(self.adjacency, self.labels, np.asarray(self.spans)[index])

    def __len__(self):
        return self.spans.shape[0]

    cdef double mean_size(self):
        """Nodes and edges."""
        cdef Py_ssize_t i, total = 0
        cdef Graph graph
        for i in range(len(self)):
            graph = self.graph(i)
            total += graph.size + graph.starts[graph.size] - graph.starts[0]
        return <double>total / max(len(self), 1)

    cdef Graph graph(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t first = self.spans[i, 0]
        return Graph(first, self.spans[i, 1] - first, &self.labels[first],
                     self.adjacency.starts + first, self.adjacency.columns, self.adjacency.values)


cdef void pair_up(Product* product) noexcept nogil:
    cdef Graph x = product.x, y = product.y
    cdef Py_ssize_t i, first = 0, stop = 0
    product.size = 0
    for i in range(x.size):
        while first < y.size and y.labels[first] < x.labels[i]:
            first += 1
        stop = max(stop, first)
        while stop < y.size and y.labels[stop] == x.labels[i]:
            stop += 1
        product.partners[i] = Partners(first, stop - first, product.size)
        product.size += stop - first


cdef bint step(Product* product, const double* vector, double* out, Worker* worker) noexcept nogil:
    """out = W vector: one step in x, a row at a time, and then one in y."""
    cdef Graph x = product.x, y = product.y
    cdef Py_ssize_t i, j, p, q
    cdef Partners own, other
    cdef double weight, total
    cdef double* row = product.row
    for i in range(x.size):
        own = product.partners[i]
        if not own.count:
            continue
        for p in range(x.starts[i], x.starts[i + 1]):
            other, weight = product.partners[x.neighbours[p] - x.first], x.weights[p]
            for j in range(other.count):
                row[other.first + j] += weight * vector[other.place + j]
            product.work += other.count
        for j in range(own.count):
            total = 0
            for q in range(y.starts[own.first + j], y.starts[own.first + j + 1]):
                total += y.weights[q] * row[y.neighbours[q] - y.first]
            out[own.place + j] = total
        if y.size <= 256:
            memset(row, 0, 8 * y.size)
        else:
            for p in range(x.starts[i], x.starts[i + 1]):
                other = product.partners[x.neighbours[p] - x.first]
                memset(row + other.first, 0, 8 * other.count)
        product.work += own.count + y.starts[own.first + own.count] - y.starts[own.first]
        if product.work > POLL_WORK:
            product.work = 0
            if cancelled(worker):
                return True
    return False


cdef class Walks(Counting):
    """Walks of up to `steps` edges, or of any length if that is -1. Divergence gives infinity."""

    cdef LabelledGraphs x, y
    cdef double decay
    cdef Py_ssize_t steps

    def __init__(self, LabelledGraphs x, LabelledGraphs y, double decay, Py_ssize_t steps):
        self.x, self.y, self.decay, self.steps = x, y, decay, steps
        cdef double passes = 16 if steps < 0 else 1 + steps // 2
        cdef double work = passes * x.mean_size() * y.mean_size()
        self.describe(len(x), len(y), 8, x is y, 10 * rates.COMPILED_CALL + work * rates.LOOP_STEP)
        self.side = 24

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t i, j, depth = worker.depth
        cdef Product product
        product.work = 0
        for i in range(tile.rows):
            for j in range(i if self.is_diagonal(tile) else 0, tile.cols):
                worker.depth = depth
                if self.compute(tile.row + i, tile.col + j, &product,
                                <double*>out + i * tile.cols + j, worker):
                    return True
        return False

    cdef bint compute(self, Py_ssize_t i, Py_ssize_t j, Product* product, double* out,
                      Worker* worker) noexcept nogil:
        product.x, product.y = self.x.graph(i), self.y.graph(j)
        product.partners = <Partners*>scratch(worker, product.x.size * sizeof(Partners))
        product.row = <double*>scratch(worker, 8 * product.y.size)
        if product.partners == NULL or product.row == NULL:
            return True
        memset(product.row, 0, 8 * product.y.size)
        pair_up(product)
        cdef double* vectors = <double*>scratch(worker, 3 * 8 * product.size)
        cdef Wide total
        if vectors == NULL:
            return True
        self.loops.fill(vectors, 1, product.size)
        if self.steps < 0:
            return self.sum_all(product, vectors, out, worker)
        if self.sum_steps(product, vectors, &total, worker):
            return True
        out[0] = self.report(total, i, j)
        return False

    cdef double dot(self, double* a, double* b, Py_ssize_t n) noexcept nogil:
        cdef double total
        if n > 2048:
            return self.dot(a, b, n // 2) + self.dot(a + n // 2, b + n // 2, n - n // 2)
        self.loops.matvec(Matrix(a, 1, n, 0), b, &total, NULL, NULL)
        return total

    cdef bint sum_all(self, Product* product, double* residual, double* out,
                      Worker* worker) noexcept nogil:
        """1' (I - decay W)^-1 1, by conjugate gradients. The solution itself is never needed."""
        cdef Py_ssize_t k, n = product.size
        cdef double* direction = residual + n
        cdef double* image = direction + n
        cdef double squared = n, length = n, decay = self.decay, curvature, size, ratio
        memcpy(direction, residual, 8 * n)
        out[0] = 0
        while squared > SQUARED_RESIDUAL:
            if step(product, direction, image, worker):
                return True
            for k in range(n):
                image[k] = direction[k] - decay * image[k]
            curvature = self.dot(direction, image, n)
            if not curvature > LEAST_GAP * length:
                out[0] = INFINITY
                break
            size = squared / curvature
            out[0] += size * squared
            for k in range(n):
                residual[k] -= size * image[k]
            ratio = self.dot(residual, residual, n) / squared
            for k in range(n):
                direction[k] = residual[k] + ratio * direction[k]
            squared *= ratio
            length = squared + ratio * ratio * length
        return False

    cdef bint sum_steps(self, Product* product, double* vector, Wide* total,
                        Worker* worker) noexcept nogil:
        """With v = W^l 1, the walks of 2 l and 2 l + 1 steps are v'v and v'Wv."""
        cdef Py_ssize_t k, done, n = product.size
        cdef double* following = vector + n
        cdef double squared, scale
        cdef int shift
        cdef Wide decay = Wide(self.decay), weight = Wide(1.0)
        total[0] = Wide(<double>n)
        for done in range(0, self.steps, 2):
            if step(product, vector, following, worker):
                return True
            weight = weight * decay
            total[0] = total[0] + weight * Wide(self.dot(vector, following, n))
            squared = self.dot(following, following, n)
            if done + 1 == self.steps or squared == 0:
                break
            weight = weight * decay
            total[0] = total[0] + weight * Wide(squared)
            frexp(squared, &shift)
            scale, weight = ldexp(1, -(shift // 2)), weight * Wide(1.0, 2 * (shift // 2))
            for k in range(n):
                vector[k] = scale * following[k]
        return False
