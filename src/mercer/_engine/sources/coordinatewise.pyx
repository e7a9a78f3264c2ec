"""Sums and products over the features of a formula of one feature."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from mercer._engine.driver cimport Tile, Worker, scratch
from mercer._engine.sources.program cimport STRIP_BYTES, Program
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport ADD, MULTIPLY, Affine, Matrix, StepLoop, as_matrix
from mercer._engine.source cimport Source
from mercer._engine.sources.sparse cimport Csr


cdef class Columns:
    """Reads a range of dense or sparse float64 rows one column after another."""

    cdef object rows
    cdef Csr sparse
    cdef Matrix dense

    def __init__(self, rows):
        self.rows = rows
        if isinstance(rows, Csr):
            self.sparse = rows
            self.dense = Matrix(NULL, self.sparse.n_rows, self.sparse.n_cols, 0)
        else:
            self.dense = as_matrix(rows)

    cdef void read(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column, int64_t* cursors,
                   double* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            if self.dense.data:
                out[i] = (<double*>self.dense.data)[(first + i) * self.dense.stride + column]
                continue
            if column == 0:
                cursors[i] = self.sparse.starts[first + i]
            out[i] = 0
            if (cursors[i] < self.sparse.starts[first + i + 1]
                    and self.sparse.columns[cursors[i]] == column):
                out[i] = self.sparse.values[cursors[i]]
                cursors[i] += 1


cdef class Coordinatewise(Source):
    """The sum or the product over the features of a float64 program of x_k, y_k and `scales`."""

    cdef Program program
    cdef Columns x, y, scales
    cdef StepLoop combine
    cdef double neutral
    cdef Affine affine

    def __init__(self, Program program, x, y, scales, bint product):
        self.affine = program.detach_scaling()
        self.program, self.x, self.y, self.scales = program, Columns(x), Columns(y), Columns(scales)
        self.describe(self.x.dense.rows, self.y.dense.rows, 8, x is y,
                      (program.entry_seconds + rates.ARITHMETIC) * self.x.dense.cols)
        self.combine, self.neutral = self.loops.step[<int>(MULTIPLY if product else ADD)], product
        self.diagonal_side = 4

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t strip = STRIP_BYTES // 8, both = tile.rows + tile.cols
        cdef char** registers = self.program.registers(worker)
        cdef double* strips = <double*>scratch(worker, 4 * STRIP_BYTES + 16 * both)
        if registers == NULL or strips == NULL:
            return True
        cdef double* terms = strips + 3 * strip
        cdef double* xs = strips + 4 * strip
        cdef double* ys = xs + tile.rows
        cdef int64_t* cursors = <int64_t*>(xs + both)
        cdef Py_ssize_t k, i, row, col, rows, width
        for k in range(3):
            registers[k] = <char*>(strips + k * strip)
        self.loops.fill(out, self.neutral, tile.rows * tile.cols)
        for k in range(self.x.dense.cols):
            self.x.read(tile.row, tile.rows, k, cursors, xs)
            self.y.read(tile.col, tile.cols, k, cursors + tile.rows, ys)
            self.loops.fill(registers[2], (<double*>self.scales.dense.data)[k],
                            min(strip, tile.rows * tile.cols))
            # A strip is a few whole rows, or part of one, so y is laid out once for all rows.
            col = 0
            while col < tile.cols:
                width = min(strip, tile.cols - col)
                rows = min(tile.rows, strip // width) if width == tile.cols else 1
                for i in range(rows):
                    memcpy(strips + strip + i * width, ys + col, 8 * width)
                row = 0
                while row < tile.rows:
                    rows = min(rows, tile.rows - row)
                    for i in range(rows):
                        self.loops.fill(strips + i * width, xs[row + i], width)
                    self.program.run_strip(registers, <char*>terms, rows * width, 0)
                    totals = out + 8 * (row * tile.cols + col)
                    self.combine(&self.affine, totals, terms, totals, rows * width)
                    row += rows
                col += width
        return False
