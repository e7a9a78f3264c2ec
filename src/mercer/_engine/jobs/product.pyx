"""Jobs that multiply a source by columns. Results are float64, and the same on every run."""

import numpy as np

cimport numpy as cnp

from mercer._engine cimport blas
from mercer._engine.driver cimport (
    BY_ROUNDS, BY_ROWS, Tile, Worker, await_turn, ceil_div, end_turn, scratch,
)
from mercer._engine.rates cimport multiply_seconds
from mercer._engine.simd.loops cimport Matrix, as_matrix, entry, part
from mercer._engine.source cimport Source, Sweep

cnp.import_array()

cdef Py_ssize_t FEW_COLUMNS = 48  # up to here our own loops beat gemm
cdef Py_ssize_t FEW_ROWS = 2  # for so few, padding the columns would cost more than the product


cdef class Multiplication(Sweep):
    cdef object arrays
    cdef Matrix v, out
    cdef Py_ssize_t n_columns

    cdef int prepare(self, columns, Py_ssize_t n_in, Py_ssize_t n_out) except -1:
        cdef Py_ssize_t count = columns.shape[1], width = count, lanes = self.source.loops.lanes
        if columns.shape[0] != n_in:
            raise TypeError("The columns do not match the source.")
        if 1 < count <= FEW_COLUMNS and count % lanes and self.n_rows > FEW_ROWS:
            width = ceil_div(count, lanes) * lanes
            v = np.zeros((n_in, width), self.source.dtype)
            v[:, :count] = columns
        else:
            v = np.require(columns, self.source.dtype, ["C", "A"])
        self.arrays = v, np.zeros((n_out, width))
        self.v, self.out, self.n_columns = as_matrix(v), as_matrix(self.arrays[1]), count
        self.uses_blas |= width > FEW_COLUMNS or (self.n_rows <= FEW_ROWS and n_out > FEW_ROWS)
        self.seconds += multiply_seconds(
            self.source.itemsize, <double>self.n_rows * self.n_cols * (width + 2))
        return 0

    @property
    def result(self):
        return np.ascontiguousarray(self.arrays[1][:, :self.n_columns])

    cdef Matrix rows_of_v(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        return part(self.v, first, count, 0, self.v.cols, self.source.itemsize)

    cdef char* partial(self, Py_ssize_t rows, Worker* worker) noexcept nogil:
        return scratch(worker, rows * self.v.cols * self.source.itemsize)

    cdef void multiply(self, Matrix block, bint transposed, Matrix v, char* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef int size = self.source.itemsize
        if v.cols == 1 and transposed:
            self.source.loops.matvec(block, NULL, NULL, v.data, out)
        elif v.cols == 1:
            self.source.loops.matvec(block, v.data, out, NULL, NULL)
        elif self.n_rows <= FEW_ROWS and not transposed:
            for i in range(block.rows):
                self.source.loops.matvec(
                    v, NULL, NULL, entry(block, i, 0, size), out + i * v.cols * size)
        elif v.cols <= FEW_COLUMNS and self.n_rows > FEW_ROWS:
            self.source.loops.matmul(block, transposed, v, out)
        else:
            blas.gemm(size, 1, block, transposed, v, False, 0,
                      Matrix(out, block.cols if transposed else block.rows, v.cols, v.cols))

    cdef void multiply_both(self, Matrix block, Matrix v, char* down, Matrix w,
                            char* across) noexcept nogil:
        """down = block v, and across = block' w."""
        if v.cols == 1:
            self.source.loops.matvec(block, v.data, down, w.data, across)
        elif not (v.cols == 4 and self.source.loops.both_ways(block, v.data, down, w.data, across)):
            self.multiply(block, False, v, down)
            self.multiply(block, True, w, across)

    cdef bint add(self, char* partial, Py_ssize_t first, Py_ssize_t count, Py_ssize_t block,
                  Py_ssize_t turn, Worker* worker) noexcept nogil:
        if await_turn(worker, &self.turns[block], turn):
            return True
        self.source.loops.accumulate(
            partial, <double*>entry(self.out, first, 0, 8), count * self.out.cols)
        end_turn(&self.turns[block])
        return False


cdef class MatrixProduct(Multiplication):
    """K V, or K' V. Each tile of a symmetric K serves both of its places."""

    cdef bint transposed

    def __init__(self, Source source, columns, bint transposed=False):
        self.transposed = transposed and not source.symmetric
        self.cover(source, BY_ROWS if self.transposed else BY_ROUNDS)
        if self.transposed:
            self.prepare(columns, source.n_rows, source.n_cols)
        else:
            self.prepare(columns, source.n_cols, source.n_rows)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef bint backward = self.transposed or (self.upper and tile.i != tile.j)
        cdef bint forward = not self.transposed
        cdef char* down = self.partial(tile.rows, worker)
        cdef char* across = self.partial(tile.cols, worker)
        cdef Matrix block
        if down == NULL or across == NULL or self.source.view(tile, &block, worker):
            return True
        if forward and backward:
            self.multiply_both(block, self.rows_of_v(tile.col, tile.cols), down,
                               self.rows_of_v(tile.row, tile.rows), across)
        elif forward:
            self.multiply(block, False, self.rows_of_v(tile.col, tile.cols), down)
        else:
            self.multiply(block, True, self.rows_of_v(tile.row, tile.rows), across)
        if forward and self.add(down, tile.row, tile.rows, tile.i, tile.turn, worker):
            return True
        return backward and self.add(across, tile.col, tile.cols, tile.j, tile.turn, worker)


cdef class NormalProduct(Multiplication):
    """K' diag(weights) K V for a tall float64 K, from one evaluation of each band of rows."""

    cdef cnp.ndarray weights

    def __init__(self, Source source, columns, weights):
        self.weights = np.require(weights, np.float64, ["C", "A"])
        if source.itemsize != 8 or self.weights.size != source.n_rows:
            raise TypeError("The normal product needs float64, and a weight for each row.")
        self.cover(source, BY_ROWS)
        self.lay_out(source.n_rows, source.n_cols, source.side // 2, source.n_cols, BY_ROWS, False)
        self.prepare(columns, source.n_cols, source.n_cols)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef double* weights = <double*>cnp.PyArray_DATA(self.weights) + tile.row
        cdef double* down = <double*>self.partial(tile.rows, worker)
        cdef char* across = self.partial(tile.cols, worker)
        cdef Py_ssize_t i, c, width = self.v.cols
        cdef Matrix block
        if down == NULL or across == NULL or self.source.view(tile, &block, worker):
            return True
        self.multiply(block, False, self.v, <char*>down)
        for i in range(tile.rows):
            for c in range(width):
                down[i * width + c] *= weights[i]
        self.multiply(block, True, Matrix(down, tile.rows, width, width), across)
        return self.add(across, 0, tile.cols, 0, tile.turn, worker)


cdef class TwoSidedProduct(Multiplication):
    """K V above K' U, from one evaluation of a K that is not symmetric. It takes one thread."""

    def __init__(self, Source source, columns, transposed_columns):
        cdef Py_ssize_t size = source.n_rows + source.n_cols
        if source.symmetric or len(columns) != source.n_cols:
            raise TypeError("The columns do not match the source.")
        self.cover(source, BY_ROWS)
        self.serial = True
        self.prepare(np.concatenate([transposed_columns, columns]), size, size)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Py_ssize_t col = self.n_rows + tile.col
        cdef char* down = self.partial(tile.rows, worker)
        cdef char* across = self.partial(tile.cols, worker)
        cdef Matrix block
        if down == NULL or across == NULL or self.source.view(tile, &block, worker):
            return True
        self.multiply_both(block, self.rows_of_v(col, tile.cols), down,
                           self.rows_of_v(tile.row, tile.rows), across)
        return (self.add(down, tile.row, tile.rows, 0, 0, worker)
                or self.add(across, col, tile.cols, 0, 0, worker))
