"""Jobs that reduce a float64 source to a few numbers, the same on every run."""

import numpy as np

cimport numpy as cnp
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from mercer._engine cimport blas
from mercer._engine.driver cimport BY_ROUNDS, Tile, Worker, await_turn, cancelled, end_turn, scratch
from mercer._engine.rates cimport multiply_seconds
from mercer._engine.simd.loops cimport Matrix, as_matrix, entry, part
from mercer._engine.source cimport Source, Sweep

cnp.import_array()


cdef class Tally(Sweep):
    cdef cnp.ndarray array
    cdef Matrix totals  # a row for each band of tiles

    cdef int start(self, Source source, Py_ssize_t count) except -1:
        if source.itemsize != 8:
            raise TypeError("A tally needs a float64 source.")
        self.cover(source, BY_ROUNDS)
        self.array = np.zeros((self.grid_rows, count))
        self.totals = as_matrix(self.array)
        return 0

    @property
    def result(self):
        return self.array.sum(axis=0)

    cdef bint tally(self, Tile* tile, double* sums, Worker* worker) noexcept nogil:
        """A tile above the diagonal counts for its mirror image too."""
        cdef Py_ssize_t k, band
        for k in range(2 if self.upper and tile.i != tile.j else 1):
            band = tile.j if k else tile.i
            if await_turn(worker, &self.turns[band], tile.turn):
                return True
            self.source.loops.accumulate(
                sums, <double*>entry(self.totals, band, 0, 8), self.totals.cols)
            end_turn(&self.turns[band])
        return False


cdef class Forms(Tally):
    """u' K v for each column u of `left` and that column v of `right`.

    For a symmetric K the two are one array, and this takes half the multiplications of K V.
    """

    cdef tuple arrays
    cdef Matrix left, right

    def __init__(self, Source source, left, right):
        count = right.shape[1]
        if (left.shape != (source.n_rows, count) or len(right) != source.n_cols
                or (source.symmetric and left is not right)):
            raise TypeError("The columns do not match the source.")
        self.arrays = tuple([np.require(side, np.float64, ["C", "A"]) for side in (left, right)])
        self.left, self.right = as_matrix(self.arrays[0]), as_matrix(self.arrays[1])
        self.start(source, count)
        self.uses_blas |= count > 1
        self.seconds += multiply_seconds(8, <double>self.n_rows * self.n_cols * count)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Py_ssize_t i, c, count = self.totals.cols
        cdef double* sums = <double*>scratch(worker, 8 * count * (1 + tile.rows))
        cdef Matrix block, right = part(self.right, tile.col, tile.cols, 0, count, 8)
        cdef double* left
        if sums == NULL or self.source.view(tile, &block, worker):
            return True
        cdef double* products = sums + count
        if count == 1:
            self.source.loops.matvec(block, right.data, products, NULL, NULL)
        else:
            blas.gemm(8, 1, block, False, right, False, 0,
                      Matrix(products, tile.rows, count, count))
        self.source.loops.fill(sums, 0, count)
        for i in range(tile.rows):
            left = <double*>entry(self.left, tile.row + i, 0, 8)
            for c in range(count):
                sums[c] += left[c] * products[i * count + c]
        return self.tally(tile, sums, worker)


cdef class Overlaps(Tally):
    """sum_ij K_ij L_ij for each L of `others`, from one evaluation of K. One L may be K."""

    cdef tuple others
    cdef cnp.ndarray pointers

    def __init__(self, Source source, tuple others):
        cdef Source other
        cdef Py_ssize_t k
        self.start(source, len(others))
        self.others, self.pointers = others, np.empty(len(others), np.intp)
        for k, other in enumerate(others):
            if not (source.symmetric and other.symmetric and other.n_rows == source.n_rows
                    and other.itemsize == 8):
                raise TypeError("Overlaps need symmetric float64 sources of one size.")
            (<PyObject**>cnp.PyArray_DATA(self.pointers))[k] = PyTuple_GET_ITEM(others, k)
            self.uses_blas |= other.uses_blas
            self.serial |= other.serial
            self.seconds += other.entry_seconds * self.n_rows * self.n_cols / 2

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef PyObject** others = <PyObject**>cnp.PyArray_DATA(self.pointers)
        cdef double* sums = <double*>scratch(worker, 8 * self.totals.cols)
        cdef Matrix block, other
        cdef double dot
        cdef Py_ssize_t k, i, depth
        if sums == NULL or self.source.view(tile, &block, worker):
            return True
        depth = worker.depth
        for k in range(self.totals.cols):
            worker.depth, sums[k], other = depth, 0, block
            if others[k] != <PyObject*>self.source and (
                    cancelled(worker) or (<Source>others[k]).view(tile, &other, worker)):
                return True
            for i in range(tile.rows):
                self.source.loops.matvec(
                    part(block, i, 1, 0, tile.cols, 8), entry(other, i, 0, 8), &dot, NULL, NULL)
                sums[k] += dot
        return self.tally(tile, sums, worker)
