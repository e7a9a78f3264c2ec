"""Half the memory for a symmetric matrix: the tiles on and above its diagonal."""

import numpy as np

cimport numpy as cnp

from mercer._engine.driver cimport ceil_div
from mercer._engine.source cimport Shape, copy_block

cnp.import_array()


cdef class Triangle(Source):
    """Keeps the tiles of a symmetric source as they are first asked for, up to `max_bytes`.

    Panel j is the block of columns j, from the top down to the diagonal, and is contiguous.
    A tile that is not of this grid comes from the source.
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
        self.memory = np.empty(size * itemsize + 64, np.uint8), np.zeros(self.n_panels ** 2, bool)
        self.entries = <char*>cnp.PyArray_DATA(self.memory[0])
        self.entries += 64 - <size_t>self.entries % 64
        self.loaded = <char*>cnp.PyArray_DATA(self.memory[1])

    @property
    def nbytes(self):
        return self.memory[0].nbytes

    cdef Shape tile_shape(self) noexcept:
        return Shape(self.side, self.side)

    cdef Matrix panel(self, Py_ssize_t j, Py_ssize_t row, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t width = min(self.side, self.n_rows - j * self.side)
        cdef Py_ssize_t offset = self.side * self.side * (j * (j + 1) // 2) + row * width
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
        block[0] = self.panel(tile.j, tile.row, tile.rows)
        if not self.loaded[tile.i * self.n_panels + tile.j]:
            if self.load(tile, block[0], worker):
                return True
            self.loaded[tile.i * self.n_panels + tile.j] = True
        return False
