"""A formula as a short program of vector steps, which runs over a strip in L1."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from mercer._engine.driver cimport scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport COPY, DECAY2, LOG, loops_for
from mercer._engine.sources.special cimport Special

from mercer._engine.sources.special import tabulated


cdef class Program:
    """Steps ``(op, x, y, a, b, c, d)``, each worth ``op(a x + b, c y + d)``. The last is returned.

    x and y number earlier steps, or inputs as -1, -2, ... A y of None leaves only d. An op that is
    a string names a special function, and d is its parameter. With `n_results`, that many of the
    last steps are returned, and no step may read them.
    """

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
                self.entry_seconds += rates.SPECIAL_FUNCTION
            else:
                step.loop = self.loops.step[<int>op]
                self.entry_seconds += itemsize / 8.0 * (
                    rates.ELEMENTARY_FUNCTION if <int>op >= DECAY2 else rates.ARITHMETIC)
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
