"""Runs a formula over tiles while they are in cache."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject

from mercer._engine.driver cimport Tile, Worker, fail, scratch
from mercer._engine.sources.program cimport STRIP_BYTES, Program
from mercer._engine.source cimport Source


cdef class Formula(Source):
    """A program applied entry by entry to other sources. It fails on a value that is not finite.

    One with several results fills as many tiles, end to end, and is only for `StoreResults`.
    """

    def __init__(self, Program program, tuple inputs, bint symmetric, kernel):
        cdef Source source = inputs[0]
        cdef Py_ssize_t k
        self.program, self.inputs, self.kernel = program, inputs, kernel
        self.describe(source.n_rows, source.n_cols, program.loops.itemsize, symmetric,
                      program.entry_seconds)
        self.sources = <PyObject**>PyMem_Malloc(len(inputs) * sizeof(PyObject*))
        if self.sources == NULL:
            raise MemoryError()
        for k, source in enumerate(inputs):
            if (source.n_rows != self.n_rows or source.n_cols != self.n_cols
                    or source.itemsize != self.itemsize or len(inputs) != program.n_inputs):
                raise TypeError("The inputs of a formula differ in shape or precision.")
            self.inherit(source)
            self.sources[k] = <PyObject*>source

    def __dealloc__(self):
        PyMem_Free(self.sources)

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        return self.compute(tile, False, out, worker)

    cdef bint fill_diagonal(self, Py_ssize_t first, Py_ssize_t count, char* out,
                            Worker* worker) noexcept nogil:
        cdef Tile span = Tile(first, count, first, 1, -1, -1, 0)
        return self.compute(&span, True, out, worker)

    cdef bint compute(self, Tile* tile, bint diagonal, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t k, n, remaining = tile.rows * tile.cols
        cdef Py_ssize_t size = remaining * self.itemsize, n_results = self.program.n_results
        cdef char** registers = self.program.registers(worker)
        if registers == NULL:
            return True
        for k in range(self.program.n_inputs):
            registers[k] = scratch(worker, size) if k or n_results > 1 else out
            if registers[k] == NULL or (
                (<Source>self.sources[k]).fill_diagonal(tile.row, tile.rows, registers[k], worker)
                if diagonal else (<Source>self.sources[k]).evaluate(tile, registers[k], worker)
            ):
                return True
        while remaining:
            n = min(remaining, STRIP_BYTES // self.itemsize)
            self.program.run_strip(registers, out, n, size)
            for k in range(n_results):
                if not self.loops.all_finite(out + k * size, n):
                    with gil:
                        return fail(worker, self.failure())
            for k in range(self.program.n_inputs):
                registers[k] += STRIP_BYTES
            out += STRIP_BYTES
            remaining -= n
        return False

    cdef failure(self):
        cause = f"a value overflows {self.dtype}"
        if self.program.takes_logs:
            cause = f"a fractional power has a negative base, or {cause}"
        return ValueError(f"The kernel {self.kernel!r} is not finite on these samples: {cause}.")
