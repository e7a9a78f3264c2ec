"""Jobs that write a source's entries to an array."""

cimport numpy as cnp

from mercer._engine.driver cimport (
    BY_ROUNDS, BY_ROWS, DIAGONAL, Tile, Worker, cancelled, overflowed, scratch,
)
from mercer._engine.rates cimport memory_seconds, rates
from mercer._engine.simd.loops cimport Matrix, as_matrix, entry, loops_for, part
from mercer._engine.source cimport Source, Sweep, copy_block

cnp.import_array()

cdef Py_ssize_t STREAM_BYTES = 24 << 20  # a larger result would only flush the cache
cdef Py_ssize_t TASK_BYTES = 3 << 20  # more than a huge page, which threads should not share
cdef Py_ssize_t BAND = 16  # columns transposed at a time, through L1


cdef class Store(Sweep):
    """Writes all of the source to `out`, in the precision of `out`.

    `top_down` finishes each band of rows before the next, as a file larger than memory needs. It
    computes each tile of a symmetric source once for each of its two places.
    """

    def __init__(self, Source source, cnp.ndarray out, bint top_down=False):
        self.array, self.out = out, as_matrix(out)
        if self.out.rows != source.n_rows or self.out.cols != source.n_cols:
            raise TypeError("The source and the array differ in shape.")
        self.loops = loops_for(cnp.PyArray_ITEMSIZE(out))
        self.streams = cnp.PyArray_NBYTES(out) > STREAM_BYTES
        # Threads in the same band would each have the system clear the same fresh pages.
        self.cover(source, BY_ROWS if top_down else BY_ROUNDS)
        self.upper &= not top_down
        self.seconds += memory_seconds(cnp.PyArray_NBYTES(out))
        self.step = self.tile_rows
        if self.streams and self.grid_cols == 1:
            rows = self.step * (1 + TASK_BYTES // (self.step * self.n_cols * self.loops.itemsize))
            self.lay_out(self.n_rows, self.n_cols, rows, self.n_cols, self.order, False)

    cdef bint visit(self, Tile* task, Worker* worker) noexcept nogil:
        cdef Py_ssize_t row = task.row, end = task.row + task.rows, depth = worker.depth
        cdef Tile tile
        while row < end:
            tile, worker.depth = task[0], depth
            tile.row, tile.rows = row, min(self.step, end - row)
            if self.store(&tile, worker) or (task.rows > self.step and cancelled(worker)):
                return True
            row += self.step
        return False

    cdef bint store(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef int size = self.loops.itemsize
        cdef Matrix block, narrowed
        cdef bint below = self.source.symmetric and tile.i > tile.j
        if below:
            tile[0] = Tile(tile.col, tile.cols, tile.row, tile.rows, tile.j, tile.i, 0)
        if tile.cols == self.out.stride and size == self.source.itemsize:
            return self.source.evaluate(tile, entry(self.out, tile.row, 0, size), worker)
        if self.source.view(tile, &block, worker):
            return True
        cdef char* buffer
        if size != self.source.itemsize:
            buffer = scratch(worker, tile.rows * tile.cols * size)
            if buffer == NULL:
                return True
            narrowed = Matrix(buffer, tile.rows, tile.cols, tile.cols)
            copy_block(block, self.source.itemsize, narrowed, size)
            if not self.loops.all_finite(buffer, tile.rows * tile.cols):
                return overflowed(worker)
            block = narrowed
        if not below:
            self.write(block, tile.row, tile.col)
        if below or (self.upper and tile.i != tile.j):
            return self.write_mirrored(block, tile, worker)
        return False

    cdef void write(self, Matrix block, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
        cdef int size = self.loops.itemsize
        cdef Matrix to = part(self.out, row, block.rows, col, block.cols, size)
        if self.streams:
            self.loops.stream(block, to.data, to.stride)
        else:
            copy_block(block, size, to, size)

    cdef bint write_mirrored(self, Matrix block, Tile* tile, Worker* worker) noexcept nogil:
        cdef int size = self.loops.itemsize
        cdef char* band = scratch(worker, BAND * tile.rows * size)
        cdef Py_ssize_t j = 0, width
        if band == NULL:
            return True
        while j < tile.cols:
            width = min(BAND, tile.cols - j)
            self.loops.transpose(part(block, 0, tile.rows, j, width, size), band, tile.rows)
            self.write(Matrix(band, width, tile.rows, tile.rows), tile.col + j, tile.row)
            j += width
        return False


cdef class StoreDiagonal(Sweep):
    """Writes the diagonal of a square source to a float64 vector."""

    cdef cnp.ndarray array
    cdef double* out

    def __init__(self, Source source, cnp.ndarray out):
        if out.dtype != "float64" or out.size != source.n_rows or out.size != source.n_cols:
            raise TypeError("The diagonal goes to a float64 vector of the source's length.")
        self.array, self.out = out, <double*>as_matrix(out.reshape(1, out.size)).data
        self.cover(source, DIAGONAL)
        cdef Py_ssize_t side = source.diagonal_side * max(
            1, min(256, source.n_rows // 8) // source.diagonal_side)
        self.lay_out(source.n_rows, source.n_cols, side, side, DIAGONAL, False)
        self.seconds = source.n_rows * (
            source.diagonal_side * source.entry_seconds + rates.COMPILED_CALL)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef char* values = scratch(worker, tile.rows * self.source.itemsize)
        if values == NULL or self.source.fill_diagonal(tile.row, tile.rows, values, worker):
            return True
        copy_block(Matrix(values, 1, tile.rows, 0), self.source.itemsize,
                   Matrix(self.out + tile.row, 1, tile.rows, 0), 8)
        return False
