"""Runs a formula, a short program of vector steps, over tiles while they are in cache."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from mercer._core.driver cimport BY_ROUNDS, Job, Tile, Worker, fail, scratch
from mercer._core.simd cimport (
    ADD, COPY, DECAY2, LOG, MULTIPLY, Affine, Loops, Matrix, StepLoop, as_matrix, loops_for,
)
from mercer._core.source cimport Source, Sweep
from mercer._core.sparse cimport Csr
from mercer._core.special cimport Special

from mercer._core.special import tabulated
from mercer._core.store import Store

cnp.import_array()

cdef Py_ssize_t STRIP_BYTES = 4096


cdef struct Step:
    StepLoop loop
    PyObject* special
    Py_ssize_t x, y
    bint has_y
    Py_ssize_t out, last_use
    Affine affine


@cython.final
cdef class Program:
    """Steps ``(op, x, y, a, b, c, d)``, each worth ``op(a x + b, c y + d)``. The last is returned.

    x and y number earlier steps, or inputs as -1, -2, ... A y of None leaves only d. An op that is
    a string names a special function, and d is its parameter. With `n_results`, that many of the
    last steps are returned, and no step may read them.
    """

    cdef Step* steps
    cdef list specials  # keeps them alive
    cdef Py_ssize_t n_steps, n_inputs, n_results, n_temporaries
    cdef Loops* loops
    cdef double entry_seconds
    cdef bint takes_logs

    def __cinit__(self, list steps, Py_ssize_t n_inputs, int itemsize, Py_ssize_t n_results=1):
        cdef Step* step
        self.n_results = n_results
        self.n_inputs, self.loops, self.specials = n_inputs, loops_for(itemsize), []
        self.steps = <Step*>PyMem_Malloc(len(steps) * sizeof(Step))
        if self.steps == NULL:
            raise MemoryError()
        for op, x, y, a, b, c, d in steps:
            step = &self.steps[self.n_steps]
            step[0] = Step(NULL, NULL, x, x if y is None else y, y is not None, 0, 0,
                           Affine(a, b, c, d))
            if isinstance(op, str):
                special = tabulated(op, d)
                self.specials.append(special)
                step.special = <PyObject*>special
                self.entry_seconds += 5e-9
            else:
                step.loop = self.loops.step[<int>op]
                self.entry_seconds += itemsize * (1e-10 if <int>op >= DECAY2 else 3e-11)
                self.takes_logs |= <int>op == LOG
            if step.loop == NULL and itemsize == 4:
                raise TypeError(f"The step {op!r} exists only in float64.")
            for operand in step.x, step.y:
                if operand >= 0:
                    self.steps[<Py_ssize_t>operand].last_use = self.n_steps
            self.n_steps += 1
        self.assign_registers()

    cdef int assign_registers(self) except -1:
        """Reuse a strip once its value is spent, so that a long program still runs in L1."""
        cdef list spare = []
        cdef Py_ssize_t s
        cdef Step* step
        for s in range(self.n_steps):
            step = &self.steps[s]
            step.x, step.y = self.register(step.x, s, spare), self.register(step.y, s, spare)
            if not spare:
                spare.append(self.n_inputs + self.n_temporaries)
                self.n_temporaries += 1
            step.out = spare.pop()
        return 0

    cdef Py_ssize_t register(self, Py_ssize_t operand, Py_ssize_t user, list spare) except -1:
        if operand < 0:
            return -1 - operand
        if self.steps[operand].last_use == user:
            self.steps[operand].last_use = -1
            spare.append(self.steps[operand].out)
        return self.steps[operand].out

    cdef Affine detach_scaling(self) noexcept:
        """Drop a last step that only scales and shifts. Its reader can do that at no cost, as y."""
        cdef Step* last = &self.steps[self.n_steps - 1]
        if self.n_steps == 1 or last.loop != self.loops.step[<int>COPY]:
            return Affine(1, 0, 1, 0)
        self.n_steps -= 1
        return Affine(1, 0, last.affine.a, last.affine.b)

    def __dealloc__(self):
        PyMem_Free(self.steps)

    cdef char** registers(self, Worker* worker) noexcept nogil:
        """Pointers for the caller to aim at the inputs, then the temporaries."""
        cdef Py_ssize_t k, count = self.n_inputs + self.n_temporaries
        cdef char* memory = scratch(worker, self.n_temporaries * STRIP_BYTES + count * 8)
        if memory == NULL:
            return NULL
        cdef char** registers = <char**>(memory + self.n_temporaries * STRIP_BYTES)
        for k in range(self.n_temporaries):
            registers[self.n_inputs + k] = memory + k * STRIP_BYTES
        return registers

    cdef void run_strip(self, char** registers, char* results, Py_ssize_t n,
                        Py_ssize_t spacing) noexcept nogil:
        cdef Step* step
        cdef char* out
        cdef Py_ssize_t s, first = self.n_steps - self.n_results
        for s in range(self.n_steps):
            step = &self.steps[s]
            out = results + (s - first) * spacing if s >= first else registers[step.out]
            if step.loop:
                step.loop(&step.affine, registers[step.x],
                          registers[step.y] if step.has_y else NULL, out, n)
            else:
                (<Special>step.special).apply(
                    step.affine.a, step.affine.b, <double*>registers[step.x], <double*>out, n)


cdef class Formula(Source):
    """A program applied entry by entry to other sources. It fails on a value that is not finite.

    One with several results fills as many tiles, end to end, and is only for `StoreResults`.
    """

    cdef Program program
    cdef tuple inputs
    cdef object kernel  # named in errors
    cdef PyObject** sources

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
        cdef Py_ssize_t k, n, remaining = tile.rows * tile.cols
        cdef Py_ssize_t size = remaining * self.itemsize, n_results = self.program.n_results
        cdef char** registers = self.program.registers(worker)
        if registers == NULL:
            return True
        for k in range(self.program.n_inputs):
            registers[k] = scratch(worker, size) if k or n_results > 1 else out
            if registers[k] == NULL or (<Source>self.sources[k]).evaluate(
                    tile, registers[k], worker):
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
            if (<Job>self.jobs[k]).visit(tile, worker):
                return True
        return False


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
                      (program.entry_seconds + 3e-10) * self.x.dense.cols)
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
