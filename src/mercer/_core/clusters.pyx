"""Jobs for k-means. Their arrays have a row for each cluster and a column for each sample."""

import numpy as np
from scipy.sparse import csr_array

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from mercer._core.driver cimport (
    BY_ROUNDS, BY_ROWS, Job, Tile, Worker, await_turn, ceil_div, end_turn, scratch,
)
from mercer._core.simd cimport Matrix, as_matrix, entry, loops_for
from mercer._core.source cimport Source, Sweep
from mercer._core.sparse cimport Csr

cnp.import_array()

cdef extern from *:
    """
    typedef double Doublet __attribute__((vector_size(16), aligned(8), may_alias));
    """
    # Two doubles in a register. Left to itself, the compiler vectorises over the wrong index.
    ctypedef double Doublet
    const Doublet ZEROS "Doublet{}"
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

cdef enum:
    WIDTH = 16  # of a strip: its sums fit the registers, and its entries L1
    N_DOUBLETS = 8


cdef class SparseProduct(Sweep):
    """Adds (K V)', or with `transposed` V' K, to `out`, for a float64 K and a CSR array V."""

    cdef Csr v
    cdef Csr groups  # a row for each band of V's rows and each of its columns
    cdef cnp.ndarray array
    cdef Matrix out
    cdef bint transposed

    def __init__(self, Source source, v, cnp.ndarray out, bint transposed=False):
        n_out, n_in = source.shape[::-1] if transposed else source.shape
        self.array, self.out = out, as_matrix(out)
        if (source.itemsize != 8 or out.dtype != "float64" or self.out.cols != n_out
                or v.shape != (n_in, self.out.rows)):
            raise TypeError("The sparse product needs float64, and shapes that match.")
        self.transposed = transposed and not source.symmetric
        self.cover(source, BY_ROWS if self.transposed else BY_ROUNDS)
        self.seconds += 1e-10 * v.nnz * n_out
        side = self.tile_rows if self.transposed else self.tile_cols
        bands, places = np.divmod(np.repeat(np.arange(n_in), np.diff(v.indptr)), side)
        groups = csr_array((v.data, (bands * self.out.rows + v.indices, places)),
                           (ceil_div(n_in, side) * self.out.rows, side))
        self.v, self.groups = [Csr(m.indptr, m.indices, m.data, m.shape[1]) for m in (v, groups)]

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Tile mirror = Tile(tile.col, tile.cols, tile.row, tile.rows, tile.j, tile.i, tile.turn)
        cdef Matrix block
        if self.source.view(tile, &block, worker):
            return True
        if (self.transposed or self.upper) and self.add(
                tile, <double*>block.data, block.stride, 1, worker):
            return True
        if self.transposed or (self.upper and tile.i == tile.j):
            return False
        return self.add(&mirror, <double*>block.data, 1, block.stride, worker)

    cdef bint add(self, Tile* tile, const double* entries, Py_ssize_t down, Py_ssize_t across,
                  Worker* worker) noexcept nogil:
        """Add V' times the tile, whose entries have the strides `down` and `across`."""
        cdef double* strip = <double*>scratch(worker, 8 * tile.rows * (WIDTH + 1))
        cdef Py_ssize_t i, j, k, width, first = 0, n_used = 0
        if strip == NULL or await_turn(worker, &self.turns[tile.j], tile.turn):
            return True
        cdef Py_ssize_t* used = <Py_ssize_t*>(strip + tile.rows * WIDTH)
        for i in range(tile.rows):
            used[n_used] = i
            n_used += self.v.starts[tile.row + i] < self.v.starts[tile.row + i + 1]
        while n_used and first < tile.cols:
            width = min(<Py_ssize_t>WIDTH, tile.cols - first)
            for k in range(n_used):
                i = used[k]
                if across == 1 and width == WIDTH:
                    memcpy(strip + i * WIDTH, entries + i * down + first, 8 * WIDTH)
                    continue
                for j in range(WIDTH):
                    strip[i * WIDTH + j] = entries[i * down + (first + min(j, width - 1)) * across]
            self.add_strip(strip, tile.i, tile.col + first, width)
            first += width
        end_turn(&self.turns[tile.j])
        return False

    cdef void add_strip(self, const double* strip, Py_ssize_t band, Py_ssize_t first,
                        Py_ssize_t width) noexcept nogil:
        cdef const int64_t* starts = self.groups.starts + band * self.out.rows
        cdef Doublet[N_DOUBLETS] sums
        cdef const Doublet* row
        cdef double[WIDTH] edge
        cdef double* to
        cdef double* target = NULL
        cdef double weight
        cdef Py_ssize_t c, j, k
        for c in range(self.out.rows):
            if starts[c] == starts[c + 1]:
                continue
            to = <double*>entry(self.out, c, first, 8)
            # There are too many rows for the hardware's prefetcher to follow.
            prefetch(to + WIDTH + 7)
            prefetch(to + WIDTH + 15)
            for j in range(N_DOUBLETS):
                sums[j] = ZEROS
            for k in range(starts[c], starts[c + 1]):
                row = <const Doublet*>(strip + self.groups.columns[k] * WIDTH)
                weight = self.groups.values[k]
                for j in range(N_DOUBLETS):
                    sums[j] += weight * row[j]
            if width < WIDTH:
                target, to = to, edge
                memset(edge, 0, sizeof(edge))
            for j in range(N_DOUBLETS):
                (<Doublet*>to)[j] += sums[j]
            if width < WIDTH:
                for j in range(width):
                    target[j] += edge[j]


cdef class Nearest(Job):
    """For each column i, the first c with the least ``scales[c] * sums[c, i] + offsets[c]``."""

    cdef readonly cnp.ndarray labels, least
    cdef cnp.ndarray array
    cdef Matrix sums
    cdef const double[::1] scales, offsets

    def __init__(self, cnp.ndarray sums, scales, offsets):
        self.array, self.sums, self.scales, self.offsets = sums, as_matrix(sums), scales, offsets
        if sums.dtype != "float64" or not len(scales) == len(offsets) == self.sums.rows:
            raise TypeError("Each float64 row needs a scale and an offset.")
        self.labels, self.least = np.empty(self.sums.cols, np.intp), np.empty(self.sums.cols)
        self.seconds = 5e-10 * sums.size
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
            sums = <double*>entry(self.sums, c, tile.col, 8)
            scale, offset, label = self.scales[c], self.offsets[c], c
            for i in range(count):
                value = scale * sums[i] + offset
                better = label if value < least[i] else 0
                labels[i] = better if better > labels[i] else labels[i]
                least[i] = least[i] if least[i] < value else value
        for i in range(count):
            (<Py_ssize_t*>cnp.PyArray_DATA(self.labels))[tile.col + i] = <Py_ssize_t>labels[i]
        return False
