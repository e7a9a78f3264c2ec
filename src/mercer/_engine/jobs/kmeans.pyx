"""Jobs for k-means. Their arrays have a row for each cluster and a column for each sample."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY

from mercer._engine.driver cimport (
    BY_ROUNDS, BY_ROWS, Job, Tile, Worker, await_turn, ceil_div, end_turn, scratch,
)
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport Matrix, as_matrix, entry, loops_for
from mercer._engine.source cimport Source, Sweep
from mercer._engine.sources.triangle cimport Triangle

cnp.import_array()

cdef Py_ssize_t FEW_SUMS = 64
cdef double CHEAP_ENTRY_SECONDS = 1e-8  # below this, moving the sums is much of the work


cdef class SparseProduct(Sweep):
    """Adds (K V)', or with `transposed` V' K, to `out`. V has `values` at (`rows`, `columns`)."""

    cdef cnp.ndarray array
    cdef Matrix out
    cdef bint transposed
    # V's entries, in a group for each band of its rows and each of its columns.
    cdef ptrdiff_t[::1] starts, places
    cdef double[::1] weights

    def __init__(self, Source source, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns,
                 const double[::1] values, cnp.ndarray out, bint transposed=False):
        cdef Py_ssize_t n_out, n_in, p, side, group, count = len(values)
        n_out, n_in = source.shape[::-1] if transposed else source.shape
        self.array, self.out = out, as_matrix(out)
        if (source.itemsize != 8 or out.dtype != "float64" or self.out.cols != n_out
                or not len(rows) == len(columns) == count):
            raise TypeError("The sparse product needs float64, and shapes that match.")
        self.transposed = transposed and not source.symmetric
        self.cover(source, BY_ROWS if self.transposed else BY_ROUNDS)
        if self.out.rows > FEW_SUMS and source.entry_seconds < CHEAP_ENTRY_SECONDS and not (
                source.uses_blas or isinstance(source, Triangle)):
            # Each tile reads and writes its part of all the sums, so larger tiles move less.
            self.lay_out(self.n_rows, self.n_cols, 2 * self.tile_rows, 2 * self.tile_cols,
                         self.order, self.upper)
        self.seconds += rates.VECTOR_ADD * count * n_out
        side = self.tile_rows if self.transposed else self.tile_cols
        self.starts = np.zeros(ceil_div(n_in, side) * self.out.rows + 2, np.intp)
        self.places, self.weights = np.empty(count, np.intp), np.empty(count)
        for p in range(count):
            if not (0 <= rows[p] < n_in and 0 <= columns[p] < self.out.rows):
                raise IndexError("An entry lies outside the sparse matrix.")
            self.starts[rows[p] // side * self.out.rows + columns[p] + 2] += 1
        for group in range(1, len(self.starts)):
            self.starts[group] += self.starts[group - 1]
        for p in range(count):
            group = rows[p] // side * self.out.rows + columns[p] + 1
            self.places[self.starts[group]] = rows[p] % side
            self.weights[self.starts[group]] = values[p]
            self.starts[group] += 1

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Tile mirror = Tile(tile.col, tile.cols, tile.row, tile.rows, tile.j, tile.i, tile.turn)
        cdef Matrix block
        if self.source.view(tile, &block, worker):
            return True
        if (self.transposed or self.upper) and self.add(tile, block, worker):
            return True
        if self.transposed or (self.upper and tile.i == tile.j):
            return False
        cdef char* flipped = scratch(worker, 8 * tile.rows * tile.cols)
        if flipped == NULL:
            return True
        self.source.loops.transpose(block, flipped, tile.rows)
        return self.add(&mirror, Matrix(flipped, tile.cols, tile.rows, tile.rows), worker)

    cdef bint add(self, Tile* tile, Matrix block, Worker* worker) noexcept nogil:
        cdef const ptrdiff_t* starts = &self.starts[tile.i * self.out.rows]
        cdef Py_ssize_t c
        if await_turn(worker, &self.turns[tile.j], tile.turn):
            return True
        for c in range(self.out.rows):
            if starts[c] < starts[c + 1]:
                self.source.loops.add_rows(
                    block, &self.places[starts[c]], &self.weights[starts[c]],
                    starts[c + 1] - starts[c], <double*>entry(self.out, c, tile.col, 8))
        end_turn(&self.turns[tile.j])
        return False


cdef class Nearest(Job):
    """Each sample's nearest centre, from its weighted sums of the kernel over their `members`.

    `least` is the squared distance less k(x, x). `norms` are squared, and infinite if empty.
    """

    cdef readonly cnp.ndarray labels, least, norms
    cdef cnp.ndarray array
    cdef Matrix sums
    cdef double[::1] sizes

    def __init__(self, cnp.ndarray sums, const Py_ssize_t[::1] members, const double[::1] weights):
        cdef Py_ssize_t i, c
        self.array, self.sums = sums, as_matrix(sums)
        if sums.dtype != "float64" or not len(members) == len(weights) == self.sums.cols:
            raise TypeError("Each float64 column needs a cluster and a weight.")
        self.sizes, self.norms = np.zeros(self.sums.rows), np.zeros(self.sums.rows)
        cdef double* norms = <double*>cnp.PyArray_DATA(self.norms)
        for i in range(self.sums.cols):
            if not 0 <= members[i] < self.sums.rows:
                raise IndexError("A sample's cluster does not exist.")
            self.sizes[members[i]] += weights[i]
        for i in range(self.sums.cols):
            if weights[i]:
                c = members[i]
                norms[c] += weights[i] / self.sizes[c] * (<double*>entry(self.sums, c, i, 8))[0]
        for c in range(self.sums.rows):
            norms[c] = norms[c] / self.sizes[c] if self.sizes[c] else INFINITY
        self.labels, self.least = np.empty(self.sums.cols, np.intp), np.empty(self.sums.cols)
        self.seconds = rates.TILE_PASS * sums.size
        self.lay_out(1, self.sums.cols, 1, 1024, BY_ROWS, False)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef double* least = <double*>cnp.PyArray_DATA(self.least) + tile.col
        # Labels are floats meanwhile, and chosen by a maximum, so that the loop vectorises.
        cdef double* labels = <double*>scratch(worker, 8 * tile.cols)
        cdef double* sums
        cdef double value, scale, offset, label, better
        cdef Py_ssize_t c, i, count = tile.cols
        if labels == NULL:
            return True
        loops_for(8).fill(least, INFINITY, count)
        loops_for(8).fill(labels, 0, count)
        for c in range(self.sums.rows):
            if not self.sizes[c]:
                continue
            sums = <double*>entry(self.sums, c, tile.col, 8)
            scale, offset, label = -2 / self.sizes[c], (<double*>cnp.PyArray_DATA(self.norms))[c], c
            for i in range(count):
                value = scale * sums[i] + offset
                better = label if value < least[i] else 0
                labels[i] = better if better > labels[i] else labels[i]
                least[i] = least[i] if least[i] < value else value
        for i in range(count):
            (<Py_ssize_t*>cnp.PyArray_DATA(self.labels))[tile.col + i] = <Py_ssize_t>labels[i]
        return False
