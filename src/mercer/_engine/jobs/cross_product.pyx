"""The product F'G of two sparse matrices, into an array."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from mercer._engine.driver cimport BY_ROWS, Job, Tile, Worker, cancelled
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport Matrix, as_matrix, entry
from mercer._engine.sources.sparse cimport Csr

cnp.import_array()

cdef Py_ssize_t TASK_ROWS = 16


cdef class SparseCrossProduct(Job):
    """Adds F'G to `out`, given F' and G. With `upper`, only on and above the diagonal.

    A row of the result has one writer, and stays in cache while its terms are added in a fixed
    order (Gustavson, 1978).
    """

    cdef Csr transposed, right
    cdef cnp.ndarray array
    cdef Matrix out
    cdef bint upper_only

    def __init__(self, Csr transposed, Csr right, cnp.ndarray out, bint upper):
        self.transposed, self.right, self.upper_only = transposed, right, upper
        self.array, self.out = out, as_matrix(out)
        if (out.dtype != "float64" or transposed.n_cols != right.n_rows
                or self.out.rows != transposed.n_rows or self.out.cols != right.n_cols):
            raise TypeError("The factors do not match the product.")
        self.lay_out(self.out.rows, 1, TASK_ROWS, 1, BY_ROWS, False)
        self.seconds = rates.SPARSE_MULTIPLY * transposed.nnz * right.nnz / max(right.n_rows, 1)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef const int64_t* columns = self.right.columns
        cdef const double* values = self.right.values
        cdef Py_ssize_t row, p, q, first, least
        cdef double* out
        cdef double factor
        for row in range(tile.row, tile.row + tile.rows):
            out, least = <double*>entry(self.out, row, 0, 8), row if self.upper_only else 0
            for p in range(self.transposed.starts[row], self.transposed.starts[row + 1]):
                factor = self.transposed.values[p]
                first = self.right.starts[self.transposed.columns[p]]
                q = self.right.starts[self.transposed.columns[p] + 1] - 1
                while q >= first and columns[q] >= least:
                    out[columns[q]] += factor * values[q]
                    q -= 1
            if cancelled(worker):
                return True
        return False
