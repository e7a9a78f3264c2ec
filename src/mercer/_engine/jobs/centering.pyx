"""Jobs over the rows of a stored matrix, for centering and normalising it in place.

The arithmetic is float64 and symmetric in (i, j), so a symmetric matrix stays so to the bit.
"""

import numpy as np

cimport numpy as cnp
from libc.string cimport memset

from mercer._engine.driver cimport (
    BY_ROWS, Job, Tile, Worker, await_turn, end_turn, overflowed, scratch,
)
from mercer._engine.rates cimport memory_seconds
from mercer._engine.simd.loops cimport Loops, Matrix, as_matrix, entry, loops_for

cnp.import_array()


cdef class RowJob(Job):
    cdef object array
    cdef Matrix matrix
    cdef Loops* loops

    def __init__(self, cnp.ndarray array):
        self.array, self.matrix = array, as_matrix(array)
        self.loops = loops_for(cnp.PyArray_ITEMSIZE(array))
        self.seconds = memory_seconds(cnp.PyArray_NBYTES(array))
        self.lay_out(self.matrix.rows, self.matrix.cols, 64, self.matrix.cols, BY_ROWS, False)


cdef class Margins(RowJob):
    """The sum of each row and of each column."""

    cdef readonly cnp.ndarray row_sums, column_sums

    def __init__(self, cnp.ndarray array):
        RowJob.__init__(self, array)
        self.row_sums, self.column_sums = np.zeros(self.n_rows), np.zeros(self.n_cols)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef double* partial = <double*>scratch(worker, 8 * tile.cols)
        cdef Py_ssize_t i
        if partial == NULL:
            return True
        memset(partial, 0, 8 * tile.cols)
        for i in range(tile.row, tile.row + tile.rows):
            (<double*>cnp.PyArray_DATA(self.row_sums))[i] = self.loops.margins(
                entry(self.matrix, i, 0, self.loops.itemsize), partial, tile.cols)
        if await_turn(worker, self.turns, tile.turn):
            return True
        loops_for(8).accumulate(partial, <double*>cnp.PyArray_DATA(self.column_sums), tile.cols)
        end_turn(self.turns)
        return False


cdef class Adjust(RowJob):
    """out[i, j] = array[i, j] - (rows[i] + columns[j]), or with `scale` * (rows[i] columns[j])."""

    cdef cnp.ndarray result, rows, columns
    cdef Matrix out
    cdef bint scale

    def __init__(self, cnp.ndarray array, cnp.ndarray out, rows, columns, bint scale):
        RowJob.__init__(self, array)
        self.result, self.out, self.scale = out, as_matrix(out), scale
        self.rows = np.require(rows, np.float64, ["C", "A"])
        self.columns = np.require(columns, np.float64, ["C", "A"])
        if (out.dtype != array.dtype or self.out.rows != self.n_rows or self.out.cols != self.n_cols
                or self.rows.size != self.n_rows or self.columns.size != self.n_cols):
            raise TypeError("The arrays differ in shape or precision.")

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef int size = self.loops.itemsize
        cdef Py_ssize_t i
        for i in range(tile.row, tile.row + tile.rows):
            self.loops.adjust(
                entry(self.matrix, i, 0, size), (<double*>cnp.PyArray_DATA(self.rows))[i],
                <double*>cnp.PyArray_DATA(self.columns), self.scale, entry(self.out, i, 0, size),
                tile.cols)
            if not self.loops.all_finite(entry(self.out, i, 0, size), tile.cols):
                return overflowed(worker)
        return False
