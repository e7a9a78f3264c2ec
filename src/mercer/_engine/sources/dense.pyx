"""Metrics between the rows of two dense arrays."""

cimport numpy as cnp
from libc.string cimport memset

from mercer._engine cimport blas
from mercer._engine.driver cimport Tile, Worker, ceil_div, scratch
from mercer._engine.rates cimport multiply_seconds
from mercer._engine.simd.loops cimport CHI2, SQUARED, Matrix, Term, as_matrix, entry, part
from mercer._engine.source cimport Source, copy_block

cnp.import_array()


def guard_ratio(int itemsize):
    """An expanded distance below this share of the two squared norms is computed again.

    The expansion errs by a few roundings of the norms, so this bounds the relative error.
    """
    return 1.0 / 8 if itemsize == 4 else 1.0 / 256


cdef void* vector_data(cnp.ndarray vector, Py_ssize_t length, int itemsize) except? NULL:
    if vector is None:
        return NULL
    if vector.size != length or cnp.PyArray_ITEMSIZE(vector) != itemsize:
        raise TypeError("A vector over the features does not match the rows.")
    return as_matrix(vector.reshape(1, length)).data


cdef class Direct(Source):
    """The sum of a term over the features, in registers. `scales` multiply the differences."""

    cdef object arrays
    cdef Matrix x, y
    cdef void* scales
    cdef Term term

    def __init__(self, Term term, cnp.ndarray x, cnp.ndarray y, cnp.ndarray scales=None):
        cdef int itemsize = cnp.PyArray_ITEMSIZE(x)
        self.arrays, self.term = (x, y, scales), term
        self.x, self.y = as_matrix(x), as_matrix(y)
        if self.x.cols != self.y.cols or not self.x.cols or cnp.PyArray_ITEMSIZE(y) != itemsize:
            raise TypeError("The two arrays need the same precision and number of features.")
        self.scales = vector_data(scales, self.x.cols, itemsize)
        # In multiplications of BLAS. The chi-squared term divides, and storing is worth 4 terms.
        cdef double work = (4 + self.x.cols) * (8 if term == CHI2 else 1.2)
        self.describe(self.x.rows, self.y.rows, itemsize, x is y, multiply_seconds(itemsize, work))

    cdef Matrix left(self, Tile* tile) noexcept nogil:
        return part(self.x, tile.row, tile.rows, 0, self.x.cols, self.itemsize)

    cdef Matrix right(self, Tile* tile) noexcept nogil:
        return part(self.y, tile.col, tile.cols, 0, self.y.cols, self.itemsize)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        self.loops.metric[<int>self.term](
            self.left(tile), self.right(tile), self.scales, self.is_diagonal(tile), out)
        return False

    cdef bint fill_diagonal(self, Py_ssize_t first, Py_ssize_t count, char* out,
                            Worker* worker) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.loops.metric[<int>self.term](
                part(self.x, first + i, 1, 0, self.x.cols, self.itemsize),
                part(self.y, first + i, 1, 0, self.x.cols, self.itemsize),
                self.scales, False, out + i * self.itemsize)
        return False


cdef class Expanded(Direct):
    """Dot products through BLAS, or squared distances as |x|^2 + |y|^2 - 2 x.y about `centre`."""

    cdef void* centre
    cdef double ratio
    cdef Py_ssize_t chunk

    def __init__(self, Term term, cnp.ndarray x, cnp.ndarray y, cnp.ndarray scales=None,
                 cnp.ndarray centre=None):
        Direct.__init__(self, term, x, y, scales)
        self.arrays = self.arrays, centre
        self.centre = vector_data(centre, self.x.cols, self.itemsize)
        self.ratio, self.uses_blas = guard_ratio(self.itemsize), True
        # BLAS packs both blocks anew for each tile, which only a large tile repays.
        self.side = 1152 if self.x.cols > 256 else 576
        # Sums restart after each chunk, which bounds float32 rounding on uncentred rows.
        cdef Py_ssize_t most = 128 if self.itemsize == 4 and term != SQUARED else 256
        self.chunk = 16 * ceil_div(self.x.cols, 16 * ceil_div(self.x.cols, most))

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t k = 0, depth
        if min(tile.rows, tile.cols) < 16:
            return Direct.fill(self, tile, out, worker)
        if self.term == SQUARED:
            return self.fill_distances(tile, out, worker)
        while k < self.x.cols:
            depth = min(self.chunk, self.x.cols - k)
            self.multiply(
                tile, 1, part(self.x, tile.row, tile.rows, k, depth, self.itemsize),
                part(self.y, tile.col, tile.cols, k, depth, self.itemsize), k > 0, out)
            k += depth
        return False

    cdef void multiply(self, Tile* tile, double alpha, Matrix left, Matrix right, bint add,
                       char* out) noexcept nogil:
        cdef Matrix block = Matrix(out, tile.rows, tile.cols, tile.cols)
        if self.is_diagonal(tile):
            blas.syrk(self.itemsize, alpha, left, False, add, block)
        else:
            blas.gemm(self.itemsize, alpha, left, False, right, True, add, block)

    cdef Matrix shift(self, Matrix rows, Py_ssize_t k, char* out, double* norms) noexcept nogil:
        cdef Py_ssize_t depth = min(self.chunk, rows.cols - k), offset = k * self.itemsize
        self.loops.shift(
            part(rows, 0, rows.rows, k, depth, self.itemsize), <char*>self.centre + offset,
            <char*>self.scales + offset if self.scales else NULL, out, norms)
        return Matrix(out, rows.rows, depth, depth)

    cdef bint fill_distances(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t k = 0, both = tile.rows + tile.cols
        cdef char* shifted = scratch(worker, both * self.chunk * self.itemsize)
        cdef double* norms = <double*>scratch(worker, both * sizeof(double))
        cdef Matrix left, right
        if shifted == NULL or norms == NULL:
            return True
        memset(norms, 0, both * sizeof(double))
        while k < self.x.cols:
            left = self.shift(self.left(tile), k, shifted, norms)
            right = self.shift(
                self.right(tile), k, entry(left, tile.rows, 0, self.itemsize), norms + tile.rows)
            self.multiply(tile, -2, left, right, k > 0, out)
            k += self.chunk
        return self.guard(tile, out, norms, worker)

    cdef bint guard(self, Tile* tile, char* out, double* norms, Worker* worker) noexcept nogil:
        """Add the norms, then recompute from the original rows whatever cancelled."""
        cdef int size = self.itemsize
        cdef char* y_norms = scratch(worker, tile.cols * size)
        cdef Matrix block = Matrix(out, tile.rows, tile.cols, tile.cols)
        cdef Py_ssize_t i, first, count, total = 0
        if y_norms == NULL:
            return True
        copy_block(Matrix(norms + tile.rows, 1, tile.cols, 0), 8, Matrix(y_norms, 1, 0, 0), size)
        for i in range(tile.rows):
            first = i if self.is_diagonal(tile) else 0
            count = self.loops.expand(entry(block, i, first, size), tile.cols - first, norms[i],
                                      y_norms + first * size, self.ratio)
            total += count
            # Pair by pair costs about four times the register blocks.
            if 4 * total > (i + 16) * tile.cols:
                return Direct.fill(self, tile, out, worker)
            if count:
                self.loops.repair(
                    entry(block, i, first, size), entry(self.x, tile.row + i, 0, size),
                    part(self.y, tile.col + first, tile.cols - first, 0, self.y.cols, size),
                    self.scales)
        return False
