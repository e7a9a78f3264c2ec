"""The heat kernel exp(-beta L) of a sparse graph, applied as a Chebyshev series."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memset

from mercer._engine.driver cimport BY_ROWS, Job, Tile, Worker, cancelled, ceil_div, scratch
from mercer._engine.rates cimport rates
from mercer._engine.source cimport Source
from mercer._engine.sources.sparse cimport Csr
from mercer._engine.threads cimport atomic_add, atomic_read, back_off

cdef enum:
    WIDTH = 8  # columns that share a pass over the graph: one cache line for each node
    POLL_NODES = 16384


cdef extern from * nogil:
    """
    typedef double MercerPair __attribute__((vector_size(16), may_alias));
    struct MercerEight {
      MercerPair a, b, c, d;
      MercerEight operator+(MercerEight y) const { return {a + y.a, b + y.b, c + y.c, d + y.d}; }
      MercerEight operator-(MercerEight y) const { return {a - y.a, b - y.b, c - y.c, d - y.d}; }
      MercerEight operator*(double y) const { return {a * y, b * y, c * y, d * y}; }
    };
    """
    cdef cppclass Panel "MercerEight":  # WIDTH doubles, in vectors that every CPU has
        Panel operator+(Panel other)
        Panel operator-(Panel other)
        Panel operator*(double factor)


ctypedef fused lanes:
    double
    Panel


cdef class Flow:
    """The sum of coefficients[k] T_k(I - L), for a Laplacian L of norm at most 2."""

    cdef Csr graph
    cdef const double[::1] coefficients
    cdef readonly double column_seconds

    def __init__(self, Csr graph, coefficients):
        self.graph, self.coefficients = graph, coefficients
        self.column_seconds = len(coefficients) * (graph.nnz + 4 * graph.n_rows) * rates.LOOP_STEP

    cdef double* begin(self, Py_ssize_t width, Worker* worker) noexcept nogil:
        """Zeroed vectors for `spread`: a row of `width` for each node, and its working space."""
        cdef Py_ssize_t size = 4 * 8 * self.graph.n_rows * width
        cdef char* vectors = scratch(worker, size)
        return <double*>memset(vectors, 0, size) if vectors else NULL

    cdef double* spread(self, double* current, Py_ssize_t width, Worker* worker) noexcept nogil:
        """Apply the series to vectors from `begin`. NULL means stop."""
        cdef Py_ssize_t n = self.graph.n_rows, size = n * width, k, part, first, stop
        cdef double* following = current + size
        cdef double* change = following + size
        cdef double* total = change + size
        cdef double factor
        for k in range(size):
            total[k] = self.coefficients[0] * current[k]
        for k in range(1, self.coefficients.shape[0]):
            factor = 2 if k > 1 else 1
            for part in range(ceil_div(n, POLL_NODES)):
                if cancelled(worker):
                    return NULL
                first, stop = part * POLL_NODES, min((part + 1) * POLL_NODES, n)
                if width == 1:
                    advance[double](self.graph, first, stop, factor, self.coefficients[k], current,
                                    following, change, total)
                else:
                    advance[Panel](self.graph, first, stop, factor, self.coefficients[k],
                                   <Panel*>current, <Panel*>following, <Panel*>change,
                                   <Panel*>total)
            current, following = following, current
        return total


cdef void advance(Csr graph, Py_ssize_t first, Py_ssize_t stop, double factor, double coefficient,
                  lanes* current, lanes* following, lanes* change, lanes* total) noexcept nogil:
    """Reinsch's form of the recurrence, on differences, keeps the slow modes free of rounding."""
    cdef lanes flux, own
    cdef Py_ssize_t i, p
    for i in range(first, stop):
        own = current[i]
        flux = own - own
        for p in range(graph.starts[i], graph.starts[i + 1]):
            flux = flux + (current[graph.columns[p]] - own) * graph.values[p]
        flux = change[i] + flux * factor
        own = own + flux
        change[i], following[i] = flux, own
        total[i] = total[i] + own * coefficient


cdef class HeatProduct(Job):
    """The block of the nodes `rows` and `cols`, times some columns."""

    cdef Flow flow
    cdef const int64_t[::1] rows, cols
    cdef const double[:, :] columns
    cdef double[:, ::1] out
    cdef readonly object result

    def __init__(self, Flow flow, rows, cols, columns):
        if len(columns) != len(cols):
            raise TypeError("The columns do not match the nodes.")
        self.flow, self.rows, self.cols, self.columns = flow, rows, cols, columns
        self.out = self.result = np.empty((len(rows), columns.shape[1]))
        self.lay_out(1, columns.shape[1], 1, WIDTH if columns.shape[1] > 4 else 1, BY_ROWS, False)
        self.seconds = flow.column_seconds * columns.shape[1]

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Py_ssize_t width = 1 if tile.cols == 1 else WIDTH, i, c
        cdef double* heat = self.flow.begin(width, worker)
        if heat == NULL:
            return True
        for i in range(self.cols.shape[0]):
            for c in range(tile.cols):
                heat[self.cols[i] * width + c] += self.columns[i, tile.col + c]
        heat = self.flow.spread(heat, width, worker)
        if heat == NULL:
            return True
        for i in range(self.rows.shape[0]):
            for c in range(tile.cols):
                self.out[i, tile.col + c] = heat[self.rows[i] * width + c]
        return False


cdef class Heat(Source):
    """The block of the nodes `rows` and `cols`. Heat starts from those of the shorter side.

    One flow gives a whole line of the block, of which a tile needs only a part. So up to
    `max_bytes` of lines are kept, in panels of WIDTH, from when they are first asked for.
    """

    cdef Flow flow
    cdef const int64_t[::1] origins, targets
    cdef bint from_rows
    cdef double[:, :, ::1] panels
    cdef Py_ssize_t[:, ::1] states  # for each panel: threads at it, and whether it is done

    def __init__(self, Flow flow, rows, cols, double max_bytes):
        self.flow, self.from_rows = flow, len(rows) < len(cols)
        self.origins, self.targets = (rows, cols) if self.from_rows else (cols, rows)
        length = max(self.targets.shape[0], 1)
        n_panels = min(ceil_div(self.origins.shape[0], WIDTH), int(max_bytes / 8 / WIDTH / length))
        self.panels = np.empty((n_panels, length, WIDTH))
        self.states = np.zeros((n_panels, 2), np.intp)
        self.describe(len(rows), len(cols), 8, rows is cols,
                      rates.GATHER + flow.column_seconds / length)
        self.diagonal_side = WIDTH

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t origin = tile.col, n_origins = tile.cols, origin_step = 1
        cdef Py_ssize_t target = tile.row, n_targets = tile.rows, target_step = tile.cols
        cdef Py_ssize_t panel, i, c
        cdef double* own = <double*>scratch(worker, 8 * WIDTH * max(tile.rows, tile.cols))
        cdef double* lines
        if own == NULL:
            return True
        if self.from_rows:
            origin, n_origins, target, n_targets = target, n_targets, origin, n_origins
            origin_step, target_step = target_step, origin_step
        # The diagonal alone reads each panel once, and must not fill memory.
        cdef bint keeps = not (tile.row == tile.col and max(tile.rows, tile.cols) <= WIDTH)
        cdef Py_ssize_t first = origin // WIDTH, stop = ceil_div(origin + n_origins, WIDTH)
        cdef Py_ssize_t kept_stop = min(stop, self.panels.shape[0]) if keeps else 0
        if self.load(first, kept_stop, worker):
            return True
        for panel in range(first, stop):
            if panel < kept_stop:
                lines = &self.panels[panel, target, 0]
            else:
                lines = own
                if self.compute(panel, target, n_targets, own, worker):
                    return True
            for i in range(n_targets):
                for c in range(max(origin, panel * WIDTH),
                               min(origin + n_origins, (panel + 1) * WIDTH)):
                    (<double*>out)[i * target_step + (c - origin) * origin_step] = (
                        lines[(i - panel) * WIDTH + c])
        return False

    cdef bint load(self, Py_ssize_t first, Py_ssize_t stop, Worker* worker) noexcept nogil:
        """Compute those of these panels that no other thread has, and wait for the others."""
        cdef Py_ssize_t panel
        cdef long attempts = 0
        cdef bint waits = True, failed = False
        while waits:
            waits = False
            for panel in range(first, stop):
                if atomic_add(&self.states[panel, 0], 1) == 0 and not self.is_done(panel):
                    failed = self.compute(
                        panel, 0, self.targets.shape[0], &self.panels[panel, 0, 0], worker)
                    atomic_add(&self.states[panel, 1], not failed)
                atomic_add(&self.states[panel, 0], -1)
                if failed:
                    return True
                waits |= not self.is_done(panel)
            if waits:
                attempts += 1
                back_off(attempts)
                if cancelled(worker):
                    return True
        return False

    cdef inline bint is_done(self, Py_ssize_t panel) noexcept nogil:
        return atomic_read(&self.states[panel, 1]) != 0

    cdef bint compute(self, Py_ssize_t panel, Py_ssize_t target, Py_ssize_t n_targets,
                      double* lines, Worker* worker) noexcept nogil:
        cdef Py_ssize_t count = min(WIDTH, self.origins.shape[0] - panel * WIDTH), i, c
        cdef Py_ssize_t width = 1 if count == 1 else WIDTH, depth = worker.depth
        cdef double* heat = self.flow.begin(width, worker)
        if heat == NULL:
            return True
        for c in range(count):
            heat[self.origins[panel * WIDTH + c] * width + c] = 1
        heat = self.flow.spread(heat, width, worker)
        if heat == NULL:
            return True
        for i in range(n_targets):
            for c in range(count):
                lines[i * WIDTH + c] = max(heat[self.targets[target + i] * width + c], 0.0)
        worker.depth = depth
        return False
