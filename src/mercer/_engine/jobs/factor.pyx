"""Dense linear algebra as tile jobs: BLAS calls stay small, single-threaded and interruptible."""

import numpy as np

cimport numpy as cnp

from mercer._engine cimport blas
from mercer._engine.driver cimport (
    BY_ROWS, Job, Tile, Worker, await_turn, cancelled, ceil_div, end_turn, fail,
)
from mercer._engine.rates cimport multiply_seconds
from mercer._engine.simd.loops cimport Matrix, as_matrix, part
from mercer._engine.sources.triangle cimport Triangle

cnp.import_array()

cdef Py_ssize_t DEPTH = 4096  # the longest sum between two looks at Ctrl-C


cdef class Cholesky(Job):
    """Fills `triangle` with U, where U'U is its source plus diag(shift).

    Tile (i, j) needs the tiles above it and above (i, i), so it waits for just those, and the
    threads never meet at a barrier. Raises LinAlgError if the matrix is not positive definite.
    """

    cdef Triangle triangle
    cdef cnp.ndarray shift
    cdef readonly cnp.ndarray pivots  # the diagonal of U

    def __init__(self, Triangle triangle, shift):
        cdef Py_ssize_t n = triangle.n_rows
        self.triangle, self.shift = triangle, np.require(shift, np.float64, ["C", "A"])
        self.pivots = np.empty(n)
        self.lay_out(n, n, triangle.side, triangle.side, BY_ROWS, True)
        if triangle.n_panels != self.grid_cols or self.shift.size != n:
            raise TypeError("Cholesky needs the whole triangle and a shift for each row.")
        self.uses_blas, self.serial = True, triangle.serial
        self.seconds = <double>n * n * (
            multiply_seconds(triangle.itemsize, n / 6.0) + triangle.entry_seconds / 2)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef int size = self.triangle.itemsize
        cdef Matrix block = self.triangle.panel(tile.j, tile.row, tile.rows), left
        cdef Py_ssize_t row = 0
        if self.triangle.load(tile, block, worker):
            return True
        if await_turn(worker, &self.turns[tile.j], tile.i):
            return True
        if tile.i != tile.j and await_turn(worker, &self.turns[tile.i], tile.i):
            return True
        while row < tile.row:
            left = self.triangle.panel(tile.i, row, min(DEPTH, tile.row - row))
            if tile.i == tile.j:
                blas.syrk(size, -1, left, True, 1, block)
            else:
                blas.gemm(size, -1, left, True, self.triangle.panel(tile.j, row, left.rows), False,
                          1, block)
            row += left.rows
            if cancelled(worker):
                return True
        if tile.i == tile.j:
            if self.factor_diagonal(tile, block, worker):
                return True
        else:
            if await_turn(worker, &self.turns[tile.i], tile.i + 1):
                return True
            blas.solve_upper(size, self.triangle.panel(tile.i, tile.row, tile.rows), True, block)
        end_turn(&self.turns[tile.j])
        return False

    cdef bint factor_diagonal(self, Tile* tile, Matrix block, Worker* worker) noexcept nogil:
        cdef int size = self.triangle.itemsize
        cdef double* shift = <double*>cnp.PyArray_DATA(self.shift) + tile.row
        cdef double* pivots = <double*>cnp.PyArray_DATA(self.pivots) + tile.row
        cdef Py_ssize_t i, step = block.stride + 1
        for i in range(tile.rows):
            if size == 4:
                (<float*>block.data)[i * step] += shift[i]
            else:
                (<double*>block.data)[i * step] += shift[i]
        if not blas.factor_upper(size, block):
            with gil:
                return fail(worker, np.linalg.LinAlgError("The matrix is not positive definite."))
        for i in range(tile.rows):
            pivots[i] = (
                (<float*>block.data)[i * step] if size == 4 else (<double*>block.data)[i * step])
        return False


cdef class Substitute(Job):
    """Overwrites `columns` with U'^-1 columns if `transposed`, else with U^-1 columns."""

    cdef Triangle triangle
    cdef cnp.ndarray array
    cdef Matrix columns
    cdef bint transposed

    def __init__(self, Triangle triangle, cnp.ndarray columns, bint transposed):
        cdef Py_ssize_t n = triangle.n_rows
        self.triangle, self.transposed, self.uses_blas = triangle, transposed, True
        self.array, self.columns = columns, as_matrix(columns)
        if self.columns.rows != n or cnp.PyArray_ITEMSIZE(columns) != triangle.itemsize:
            raise TypeError("The columns do not match the factor.")
        self.lay_out(n, n, triangle.side, triangle.side, BY_ROWS, True)
        self.seconds = multiply_seconds(triangle.itemsize, 0.5 * n * n * (self.columns.cols + 16))

    cdef Matrix rows_of(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t first = block * self.tile_rows
        return part(self.columns, first, min(self.tile_rows, self.n_rows - first), 0,
                    self.columns.cols, self.triangle.itemsize)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        # Step i solves its own block, then takes it out of each later one. U^-1 goes bottom up.
        cdef int size = self.triangle.itemsize
        cdef Py_ssize_t solved = tile.i if self.transposed else self.grid_rows - 1 - tile.i
        cdef Py_ssize_t later = tile.j if self.transposed else self.grid_rows - 1 - tile.j
        cdef Py_ssize_t above = min(solved, later)
        cdef Matrix u = self.triangle.panel(
            max(solved, later), above * self.tile_rows, self.rows_of(above).rows)
        if await_turn(worker, &self.turns[tile.j], tile.i):
            return True
        if tile.i == tile.j:
            blas.solve_upper(size, u, self.transposed, self.rows_of(solved))
        elif await_turn(worker, &self.turns[tile.i], tile.i + 1):
            return True
        else:
            blas.gemm(size, -1, u, self.transposed, self.rows_of(solved), False, 1,
                      self.rows_of(later))
        end_turn(&self.turns[tile.j])
        return False


cdef class Gemm(Job):
    """out = alpha op(a) op(b) + beta out. With `upper`, tiles below the diagonal are left."""

    cdef object arrays
    cdef Matrix a, b, out
    cdef bint transpose_a, transpose_b
    cdef double alpha, beta
    cdef int itemsize
    cdef Py_ssize_t depth

    def __init__(self, double alpha, cnp.ndarray a, bint transpose_a, cnp.ndarray b,
                 bint transpose_b, double beta, cnp.ndarray out, bint upper=False):
        self.arrays, self.alpha, self.beta = (a, b, out), alpha, beta
        self.a, self.b, self.out = as_matrix(a), as_matrix(b), as_matrix(out)
        self.transpose_a, self.transpose_b = transpose_a, transpose_b
        self.itemsize, self.depth = cnp.PyArray_ITEMSIZE(out), a.shape[not transpose_a]
        if (a.shape[transpose_a] != self.out.rows or b.shape[not transpose_b] != self.out.cols
                or b.shape[transpose_b] != self.depth or not a.dtype == b.dtype == out.dtype):
            raise TypeError("The factors do not match the product.")
        cdef Py_ssize_t side = 24 * min(24, max(1, ceil_div(max(self.out.rows, self.out.cols), 96)))
        self.lay_out(self.out.rows, self.out.cols, side, side, BY_ROWS, upper)
        self.uses_blas = True
        self.seconds = multiply_seconds(self.itemsize, <double>out.size * self.depth)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef int size = self.itemsize
        cdef Py_ssize_t k = 0, depth
        while True:
            depth = min(DEPTH, self.depth - k)
            blas.gemm(
                size, self.alpha,
                part(self.a, k, depth, tile.row, tile.rows, size) if self.transpose_a
                else part(self.a, tile.row, tile.rows, k, depth, size), self.transpose_a,
                part(self.b, tile.col, tile.cols, k, depth, size) if self.transpose_b
                else part(self.b, k, depth, tile.col, tile.cols, size), self.transpose_b,
                1 if k else self.beta,
                part(self.out, tile.row, tile.rows, tile.col, tile.cols, size))
            k += depth
            if k == self.depth or cancelled(worker):
                return False
