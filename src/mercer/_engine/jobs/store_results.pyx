"""Stores a formula that has several results."""

from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memcpy

from mercer._engine.driver cimport BY_ROUNDS, Tile, Worker, scratch
from mercer._engine.jobs.store cimport Store
from mercer._engine.simd.loops cimport Matrix
from mercer._engine.source cimport Source, Sweep
from mercer._engine.sources.formula cimport Formula


cdef class Result(Source):
    """One result of the tile that `StoreResults` has just left at the bottom of the scratch."""

    cdef Py_ssize_t index

    def __init__(self, Formula formula, Py_ssize_t index):
        self.index = index
        self.describe(formula.n_rows, formula.n_cols, formula.itemsize, formula.symmetric, 0)

    cdef char* locate(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Py_ssize_t depth = worker.depth
        worker.depth = 0
        cdef char* results = scratch(worker, 0)
        worker.depth = depth
        return results + self.index * tile.rows * tile.cols * self.itemsize

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        memcpy(out, self.locate(tile, worker), tile.rows * tile.cols * self.itemsize)
        return False

    cdef bint view(self, Tile* tile, Matrix* block, Worker* worker) noexcept nogil:
        if self.is_diagonal(tile):
            return Source.view(self, tile, block, worker)
        block[0] = Matrix(self.locate(tile, worker), tile.rows, tile.cols, tile.cols)
        return False


cdef class StoreResults(Sweep):
    """Writes each result of a formula to its own array, computing what they share once."""

    cdef tuple stores
    cdef PyObject** jobs
    cdef Py_ssize_t count

    def __init__(self, Formula formula, arrays):
        self.stores = tuple([Store(Result(formula, k), out) for k, out in enumerate(arrays)])
        self.jobs, self.count = PySequence_Fast_ITEMS(self.stores), len(self.stores)
        if self.count != formula.program.n_results:
            raise TypeError("Each result needs an array.")
        self.cover(formula, BY_ROUNDS)
        self.seconds += sum([store.seconds for store in self.stores])

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Py_ssize_t k, size = tile.rows * tile.cols * self.source.itemsize
        cdef char* results = scratch(worker, self.count * size)
        if results == NULL or self.source.fill(tile, results, worker):
            return True
        for k in range(self.count):
            worker.depth = 1
            if (<Store>self.jobs[k]).store(tile, worker):
                return True
        return False
