"""Half the memory for a symmetric matrix: the tiles on and above its diagonal."""

import numpy as np

cimport numpy as cnp

from mercer._engine.driver cimport ceil_div, scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport entry, part
from mercer._engine.source cimport Shape, copy_block
from mercer._engine.threads cimport atomic_read, atomic_write, compare_and_swap

cnp.import_array()

ctypedef fused real:
    float
    double


cdef enum State:
    EMPTY
    LOADING
    LOADED


cdef class Triangle(Source):
    """Keeps the tiles of a symmetric source as they are first asked for, up to `max_bytes`.

    Panel j is the block of columns j, from the top down to the diagonal, and is contiguous.
    A tile that is not of this grid comes from the source. Several jobs may read it at once.
    """

    def __init__(self, Source source, int itemsize, double max_bytes, Py_ssize_t side=0):
        cdef Py_ssize_t n = source.n_rows, size = 0, stop
        self.source = source
        self.describe(n, n, itemsize, True, 0)
        self.inherit(source)
        self.side = side or source.tile_shape().rows
        while self.n_panels < ceil_div(n, self.side):
            stop = min((self.n_panels + 1) * self.side, n)
            if (size + stop * (stop - self.n_panels * self.side)) * itemsize > max_bytes:
                break
            size += stop * (stop - self.n_panels * self.side)
            self.n_panels += 1
        self.memory = (np.empty(size * itemsize + 64, np.uint8),
                       np.zeros(tiles_before(self.n_panels), np.intp))
        self.entries = <char*>cnp.PyArray_DATA(self.memory[0])
        self.entries += 64 - <size_t>self.entries % 64
        self.states = <Py_ssize_t*>cnp.PyArray_DATA(self.memory[1])

    @property
    def nbytes(self):
        return self.memory[0].nbytes

    @property
    def is_complete(self):
        """Whether every tile is kept, and has been loaded."""
        cdef Py_ssize_t k
        for k in range(tiles_before(self.n_panels)):
            if atomic_read(&self.states[k]) != LOADED:
                return False
        return self.n_panels == ceil_div(self.n_rows, self.side)

    def column_panel(self, Py_ssize_t j):
        """A view of panel j. Tiles that nothing has written yet hold arbitrary values."""
        if not 0 <= j < self.n_panels:
            raise IndexError(f"Panel {j} is not among the {self.n_panels} that are kept.")
        cdef Matrix panel = self.panel(j, 0, min((j + 1) * self.side, self.n_rows))
        offset = <char*>panel.data - <char*>cnp.PyArray_DATA(self.memory[0])
        return np.ndarray((panel.rows, panel.cols), self.dtype, self.memory[0], offset)

    cdef Shape tile_shape(self) noexcept:
        return Shape(self.side, self.side)

    cdef Matrix panel(self, Py_ssize_t j, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t width = min(self.side, self.n_rows - j * self.side)
        cdef Py_ssize_t offset = self.side * self.side * tiles_before(j) + row * width
        return Matrix(self.entries + offset * self.itemsize, rows, width, width)

    cdef bint load(self, Tile* tile, Matrix to, Worker* worker) noexcept nogil:
        cdef Matrix block
        if self.source.itemsize == self.itemsize:
            return self.source.evaluate(tile, <char*>to.data, worker)
        if self.source.view(tile, &block, worker):
            return True
        copy_block(block, self.source.itemsize, to, self.itemsize)
        return False

    cdef bint keeps(self, Tile* tile) noexcept nogil:
        return (
            tile.i <= tile.j < self.n_panels
            and tile.row == tile.i * self.side and tile.rows == self.panel(tile.i, 0, 0).cols
            and tile.col == tile.j * self.side and tile.cols == self.panel(tile.j, 0, 0).cols
        )

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Matrix block, to = Matrix(out, tile.rows, tile.cols, tile.cols)
        if not self.keeps(tile):
            return self.load(tile, to, worker)
        if self.view(tile, &block, worker):
            return True
        copy_block(block, self.itemsize, to, self.itemsize)
        return False

    cdef bint view(self, Tile* tile, Matrix* block, Worker* worker) noexcept nogil:
        if not self.keeps(tile):
            return Source.view(self, tile, block, worker)
        cdef Py_ssize_t* state = &self.states[tiles_before(tile.j) + tile.i]
        cdef bint failed
        block[0] = self.panel(tile.j, tile.row, tile.rows)
        if atomic_read(state) == LOADED:
            return False
        if compare_and_swap(state, EMPTY, LOADING):
            failed = self.load(tile, block[0], worker)
            atomic_write(state, EMPTY if failed else LOADED)
            return failed
        # Another job is loading it. That one may fail or be slow, so this one makes its own copy.
        block.data = scratch(worker, tile.rows * tile.cols * self.itemsize)
        return block.data == NULL or self.load(tile, block[0], worker)


cdef inline Py_ssize_t tiles_before(Py_ssize_t panel) noexcept nogil:
    return panel * (panel + 1) // 2


cdef class GatheredTriangle(Source):
    """``triangle[rows][:, cols]`` in float64, for positions that the caller knows to be valid.

    The triangle must be complete. If `cols` is None, the rows are whole.
    """

    cdef Triangle triangle
    cdef const Py_ssize_t[::1] rows, cols
    cdef bint whole_rows

    def __init__(self, Triangle triangle, rows, cols, bint symmetric):
        if not triangle.is_complete:
            raise TypeError("Only a complete triangle can be gathered from.")
        self.triangle, self.rows, self.cols, self.whole_rows = triangle, rows, cols, cols is None
        n_cols = triangle.n_cols if cols is None else len(cols)
        self.describe(len(rows), n_cols, 8, symmetric, rates.GATHER)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef const Py_ssize_t* rows = &self.rows[tile.row]
        cdef Py_ssize_t i
        if not self.whole_rows:
            return self.gather(rows, &self.cols[tile.col], tile, <double*>out, worker)
        for i in range(tile.rows):
            self.read_row(rows[i], tile.col, tile.col + tile.cols, <double*>out + i * tile.cols)
        return False

    cdef Matrix column(self, Py_ssize_t j) noexcept nogil:
        """Column j, from the top to the end of its diagonal tile."""
        cdef Py_ssize_t side = self.triangle.side, panel = j // side
        cdef Py_ssize_t rows = min((panel + 1) * side, self.triangle.n_rows)
        return part(self.triangle.panel(panel, 0, rows), 0, rows, j % side, 1,
                    self.triangle.itemsize)

    cdef bint gather(self, const Py_ssize_t* rows, const Py_ssize_t* cols, Tile* tile, double* out,
                     Worker* worker) noexcept nogil:
        cdef Matrix* columns = <Matrix*>scratch(worker, tile.cols * sizeof(Matrix))
        cdef Matrix mirrored
        cdef int size = self.triangle.itemsize
        cdef Py_ssize_t i, j, count = tile.cols
        cdef char* value
        if columns == NULL:
            return True
        for j in range(count):
            columns[j] = self.column(cols[j])
        for i in range(tile.rows):
            mirrored = self.column(rows[i])
            for j in range(count):
                value = (entry(columns[j], rows[i], 0, size) if rows[i] <= cols[j]
                         else entry(mirrored, cols[j], 0, size))
                out[i * count + j] = (<float*>value)[0] if size == 4 else (<double*>value)[0]
        return False

    cdef void read_row(self, Py_ssize_t i, Py_ssize_t start, Py_ssize_t stop,
                       double* out) noexcept nogil:
        """Left of its diagonal tile, row i is column i. From there on it is a row of each panel."""
        cdef Py_ssize_t side = self.triangle.side, count, step
        cdef int size = self.triangle.itemsize
        cdef Matrix column
        cdef char* values
        while start < stop:
            if start < i - i % side:
                column, count = self.column(i), min(stop, i - i % side) - start
                values, step = entry(column, start, 0, size), column.stride
            else:
                column, count = self.column(start), min(stop - start, side - start % side)
                values, step = entry(column, i, 0, size), 1
            if size == 4:
                copy_strided(<float*>values, step, out, count)
            else:
                copy_strided(<double*>values, step, out, count)
            start, out = start + count, out + count


cdef inline void copy_strided(real* values, Py_ssize_t step, double* out,
                              Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = values[k * step]
