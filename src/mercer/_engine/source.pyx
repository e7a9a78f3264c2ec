"""Tile sources: matrices that can produce any block of themselves."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.string cimport memcpy

from mercer._engine.driver cimport cancelled, ceil_div, fail, scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport as_matrix, entry, loops_for, part

cnp.import_array()

cdef Py_ssize_t SIDE = 192  # a float64 tile fits in 512 kB of L2; a multiple of each register block
cdef double TILE_SECONDS = 0.1  # keeps Ctrl-C prompt
cdef double COSTLY_ENTRY_SECONDS = 1e-7  # above this, even a small matrix is cut up for threads

ctypedef fused real:
    float
    double


cdef class Source:
    """Subclasses call `describe` and define `fill`."""

    cdef void describe(self, Py_ssize_t n_rows, Py_ssize_t n_cols, int itemsize, bint symmetric,
                       double entry_seconds) noexcept:
        self.n_rows, self.n_cols, self.symmetric = n_rows, n_cols, symmetric
        self.itemsize, self.loops = itemsize, loops_for(itemsize)
        self.entry_seconds, self.side, self.diagonal_side = entry_seconds, SIDE, 1

    cdef void inherit(self, Source other) noexcept:
        """Take on the cost and the needs of a source that this one draws from."""
        self.entry_seconds += other.entry_seconds
        self.side = max(self.side, other.side)
        self.diagonal_side = max(self.diagonal_side, other.diagonal_side)
        self.uses_blas |= other.uses_blas
        self.serial |= other.serial

    cdef bint is_diagonal(self, Tile* tile) noexcept nogil:
        return self.symmetric and tile.row == tile.col and tile.rows == tile.cols

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        """Write the tile to `out`, row after row. If it `is_diagonal`, the upper half will do."""
        return False

    cdef bint evaluate(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t depth = worker.depth
        if self.fill(tile, out, worker):
            return True
        worker.depth = depth
        if self.is_diagonal(tile):
            if self.itemsize == 4:
                mirror(<float*>out, tile.rows, self.loops)
            else:
                mirror(<double*>out, tile.rows, self.loops)
        return False

    cdef bint view(self, Tile* tile, Matrix* block, Worker* worker) noexcept nogil:
        """Point `block` at the tile. A source that holds its entries need not copy them."""
        cdef char* out = scratch(worker, tile.rows * tile.cols * self.itemsize)
        block[0] = Matrix(out, tile.rows, tile.cols, tile.cols)
        return out == NULL or self.evaluate(tile, out, worker)

    cdef bint fill_diagonal(self, Py_ssize_t first, Py_ssize_t count, char* out,
                            Worker* worker) noexcept nogil:
        """Write that many entries (i, i) to `out`."""
        cdef Py_ssize_t i, side, done = 0, depth = worker.depth
        cdef Tile tile
        cdef Matrix block
        while done < count:
            side, worker.depth = min(self.diagonal_side, count - done), depth
            tile = Tile(first + done, side, first + done, side, -1, -1, 0)
            if cancelled(worker) or self.view(&tile, &block, worker):
                return True
            for i in range(side):
                memcpy(out + (done + i) * self.itemsize, entry(block, i, i, self.itemsize),
                       self.itemsize)
            done += side
        return False

    cdef Shape tile_shape(self) noexcept:
        """This ignores the number of threads, so that the result's bits do too."""
        cdef Py_ssize_t longer = max(self.n_rows, self.n_cols, 1)
        cdef Py_ssize_t shorter = max(min(self.n_rows, self.n_cols), 1)
        cdef Py_ssize_t least = 48 if self.entry_seconds > COSTLY_ENTRY_SECONDS else 96
        cdef Py_ssize_t side = min(self.side, max(least, 48 * ceil_div(longer, 48 * 6)))
        if side * side * self.entry_seconds > TILE_SECONDS:
            side = max(1, <Py_ssize_t>sqrt(TILE_SECONDS / self.entry_seconds))
        if not self.symmetric and side < self.n_cols <= min(2 * side, self.n_rows // 8):
            return Shape(max(side * side // self.n_cols // 12 * 12, 1), self.n_cols)  # whole rows
        if self.symmetric or shorter >= side:
            return Shape(side, side)
        cdef Py_ssize_t length = side * max(1, min(side // shorter, longer // (8 * side), 32))
        return Shape(shorter, length) if self.n_rows < self.n_cols else Shape(length, shorter)

    @property
    def shape(self):
        return self.n_rows, self.n_cols

    @property
    def dtype(self):
        return np.dtype(np.float32 if self.itemsize == 4 else np.float64)


cdef void mirror(real* square, Py_ssize_t n, Loops* loops) noexcept nogil:
    cdef Py_ssize_t start, stop, i, j
    for start in range(0, n, 8):
        stop = min(start + 8, n)
        loops.transpose(Matrix(square + start, start, stop - start, n), square + start * n, n)
        for i in range(start, stop):
            for j in range(start, i):
                square[i * n + j] = square[j * n + i]


cdef void copy_block(Matrix block, int itemsize, Matrix to, int to_itemsize) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(block.rows):
        if itemsize == to_itemsize:
            memcpy(entry(to, i, 0, itemsize), entry(block, i, 0, itemsize), block.cols * itemsize)
        else:
            loops_for(to_itemsize).convert(
                entry(block, i, 0, itemsize), entry(to, i, 0, to_itemsize), block.cols)


cdef class Sweep(Job):
    """A job over the tiles of a source: over one triangle, if that is symmetric."""

    cdef void cover(self, Source source, Order order) noexcept:
        cdef Shape tile = source.tile_shape()
        self.source, self.uses_blas, self.serial = source, source.uses_blas, source.serial
        self.lay_out(source.n_rows, source.n_cols, tile.rows, tile.cols, order, source.symmetric)
        self.seconds = source.entry_seconds * source.n_rows * source.n_cols / (1 + self.upper)


cdef class Stored(Source):
    """An array, seen in the given precision."""

    cdef readonly cnp.ndarray array
    cdef Matrix matrix
    cdef int stored_itemsize

    def __init__(self, cnp.ndarray array, int itemsize, bint symmetric=False):
        self.array, self.matrix = array, as_matrix(array)
        self.stored_itemsize = cnp.PyArray_ITEMSIZE(array)
        self.describe(self.matrix.rows, self.matrix.cols, itemsize, symmetric, rates.TILE_PASS)

    cdef Matrix locate(self, Tile* tile) noexcept nogil:
        return part(self.matrix, tile.row, tile.rows, tile.col, tile.cols, self.stored_itemsize)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        copy_block(self.locate(tile), self.stored_itemsize,
                   Matrix(out, tile.rows, tile.cols, tile.cols), self.itemsize)
        return False

    cdef bint view(self, Tile* tile, Matrix* block, Worker* worker) noexcept nogil:
        if self.stored_itemsize != self.itemsize or self.is_diagonal(tile):
            return Source.view(self, tile, block, worker)
        block[0] = self.locate(tile)
        return False


cdef class Gathered(Source):
    """``array[rows][:, cols]`` in float64, for positions that the caller knows to be valid."""

    cdef cnp.ndarray array
    cdef Matrix matrix
    cdef const Py_ssize_t[::1] rows, cols

    def __init__(self, cnp.ndarray array, rows, cols, bint symmetric):
        self.array, self.matrix, self.rows, self.cols = array, as_matrix(array), rows, cols
        self.describe(len(rows), len(cols), 8, symmetric, rates.GATHER)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef int size = cnp.PyArray_ITEMSIZE(self.array)
        cdef const Py_ssize_t* cols = &self.cols[tile.col]
        cdef char* row
        cdef Py_ssize_t i, j, count = tile.cols
        for i in range(tile.rows):
            row = entry(self.matrix, self.rows[tile.row + i], 0, size)
            for j in range(count):
                (<double*>out)[i * count + j] = (
                    (<float*>row)[cols[j]] if size == 4 else (<double*>row)[cols[j]])
        return False


cdef class Uniform(Source):
    """One value everywhere."""

    cdef double value

    def __init__(self, double value, shape, int itemsize, bint symmetric):
        self.value = value
        self.describe(shape[0], shape[1], itemsize, symmetric, rates.VECTOR_ADD)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        self.loops.fill(out, self.value, tile.rows * tile.cols)
        return False


cdef class Callback(Source):
    """Asks ``function(rows, cols)``, two slices, for each tile, on the calling thread."""

    cdef object function

    def __init__(self, function, shape, int itemsize, bint symmetric, Py_ssize_t diagonal_side):
        self.function, self.serial = function, True
        self.describe(shape[0], shape[1], itemsize, symmetric, rates.CALLBACK_ENTRY)
        self.side, self.diagonal_side = 512, diagonal_side

    cdef Shape tile_shape(self) noexcept:
        return Shape(self.side, self.side)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef cnp.npy_intp[2] shape = [tile.rows, tile.cols]
        with gil:
            try:
                block = self.function(
                    slice(tile.row, tile.row + tile.rows), slice(tile.col, tile.col + tile.cols))
                cnp.PyArray_SimpleNewFromData(2, shape, self.dtype.num, out)[...] = block
            except BaseException as error:
                return fail(worker, error)
        return False
