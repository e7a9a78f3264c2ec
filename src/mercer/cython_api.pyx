"""The engine behind flat calls for other extensions: ``cimport mercer.cython_api``."""

import numpy as np

from mercer._api import centering
from mercer._runtime import sweeps
from mercer._runtime.config import config_context
from mercer._engine.jobs.store import Store
from mercer._runtime.execution import serial_blas
from mercer._api.operator import GramOperator

cimport cython
cimport numpy as cnp

from mercer._engine.driver cimport Tile, Worker
from mercer._engine.source cimport Source

cnp.import_array()

# For each status, the exceptions that give it, and what `check` says if it has none to repeat.
cdef dict FAILURES = {
    BAD_ARGUMENT: (IndexError, "A size, stride, pointer or matrix passed to mercer is invalid."),
    BAD_VALUE: (ValueError, "The input contains NaN or infinity, or the result overflows."),
    NO_MEMORY: (MemoryError, "mercer cannot allocate its working memory."),
    INTERRUPTED: (KeyboardInterrupt, ""),
    FAILED: (RuntimeError, "A call to mercer failed."),
}


@cython.final
cdef class Window(Source):
    """A block of another source."""

    cdef Source whole
    cdef Py_ssize_t row, col

    def __init__(self, Source whole, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col,
                 Py_ssize_t cols):
        if not (0 <= row <= whole.n_rows and 0 <= rows <= whole.n_rows - row
                and 0 <= col <= whole.n_cols and 0 <= cols <= whole.n_cols - col):
            raise IndexError(f"The {rows} x {cols} block at ({row}, {col}) is outside the "
                             f"{whole.n_rows} x {whole.n_cols} matrix.")
        self.whole, self.row, self.col = whole, row, col
        self.describe(rows, cols, whole.itemsize,
                      whole.symmetric and row == col and rows == cols, 0)
        self.inherit(whole)
        self.side = whole.side

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Tile moved = tile[0]
        moved.row += self.row
        moved.col += self.col
        return self.whole.evaluate(&moved, out, worker)


@cython.final
cdef class PreparedMatrix:
    """What `prepare` returns. Its `shape` is (len(X), len(Y))."""

    cdef readonly tuple shape
    cdef Source for_floats, for_doubles
    cdef object lazy
    cdef int n_threads
    cdef dict errors  # the latest for each status


cdef object prepare(object kernel, object X, object Y=None, bint centered=False, int n_threads=1):
    if n_threads < 1:
        raise ValueError(f"n_threads must be at least 1, not {n_threads}.")
    operator = GramOperator(X, Y, kernel)
    forms = (operator.centered() if centered else operator)._forms
    cdef PreparedMatrix matrix = PreparedMatrix()
    matrix.lazy = forms.in_double
    matrix.for_floats, matrix.for_doubles = forms.in_own_precision.source, matrix.lazy.source
    matrix.shape, matrix.n_threads, matrix.errors = matrix.lazy.shape, n_threads, {}
    return matrix


cdef int check(int status, object matrix=None) except -1:
    if status == OK:
        return 0
    if is_prepared(matrix) and status in (<PreparedMatrix>matrix).errors:
        raise (<PreparedMatrix>matrix).errors.pop(status)
    kind, message = FAILURES.get(status, FAILURES[FAILED])
    raise kind(message)


cdef int fill(object matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col, Py_ssize_t cols,
              double* out, Py_ssize_t stride) noexcept nogil:
    return fill_as(cnp.NPY_DOUBLE, matrix, row, rows, col, cols, out, stride)


cdef int fill_float(object matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col, Py_ssize_t cols,
                    float* out, Py_ssize_t stride) noexcept nogil:
    return fill_as(cnp.NPY_FLOAT, matrix, row, rows, col, cols, out, stride)


cdef int fill_as(int dtype, object matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t col,
                 Py_ssize_t cols, void* out, Py_ssize_t stride) noexcept with gil:
    cdef PreparedMatrix prepared
    try:
        prepared = as_prepared(matrix)
        source = prepared.for_floats if dtype == cnp.NPY_FLOAT else prepared.for_doubles
        window = Window(source, row, rows, col, cols)
        job = Store(window, borrow(out, dtype, rows, cols, stride))
        # Not through the settings and the progress bar, which would take longer than a short row.
        if window.uses_blas:
            with serial_blas:
                job.run(prepared.n_threads)
        else:
            job.run(prepared.n_threads)
    except BaseException as error:
        return status_of(error, matrix)
    return OK


cdef int multiply(object matrix, bint transposed, const double* v, Py_ssize_t n_columns,
                  double* out) noexcept with gil:
    cdef PreparedMatrix prepared
    try:
        prepared = as_prepared(matrix)
        n_out, n_in = prepared.shape[::-1] if transposed else prepared.shape
        columns = borrow(<void*>v, cnp.NPY_DOUBLE, n_in, n_columns, n_columns)
        result = borrow(out, cnp.NPY_DOUBLE, n_out, n_columns, n_columns)
        if not np.isfinite(columns).all():
            raise ValueError("v contains NaN or infinity.")
        with config_context(n_threads=prepared.n_threads, progress=False):
            product = prepared.lazy.multiply(columns, transposed)
        result[...] = sweeps.narrowed(product, np.float64)
    except BaseException as error:
        return status_of(error, matrix)
    return OK


cdef int center(double* K, Py_ssize_t n, Py_ssize_t stride) noexcept with gil:
    try:
        array = borrow(K, cnp.NPY_DOUBLE, n, n, stride)
        with config_context(n_threads=1, progress=False):
            centering.center(array, out=array)
    except BaseException as error:
        return status_of(error, None)
    return OK


cdef bint is_prepared(object matrix) noexcept:
    return isinstance(matrix, PreparedMatrix) and (<PreparedMatrix>matrix).errors is not None


cdef PreparedMatrix as_prepared(object matrix):
    if not is_prepared(matrix):
        raise IndexError("The matrix does not come from prepare.")
    return matrix


cdef object borrow(void* data, int dtype, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t stride):
    """The caller's memory as an array."""
    if rows < 0 or not 0 <= cols <= stride:
        raise IndexError(f"An array cannot be {rows} x {cols} with a stride of {stride}.")
    if data == NULL and rows and cols:
        raise IndexError("The pointer to an array is null.")
    cdef cnp.npy_intp[2] shape = [rows, stride]
    return cnp.PyArray_SimpleNewFromData(2, shape, dtype, data)[:, :cols]


cdef int status_of(object error, object matrix) noexcept:
    cdef int status = FAILED
    for code, (kind, _) in FAILURES.items():
        if isinstance(error, kind):
            status = code
    if is_prepared(matrix):
        (<PreparedMatrix>matrix).errors[status] = error
    return status
