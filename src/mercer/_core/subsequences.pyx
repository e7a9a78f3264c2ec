"""Counts of common subsequences: by dynamic programmes across pairs, or as explicit features."""

import numpy as np

cimport numpy as cnp
from libc.math cimport frexp, isfinite, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from libcpp.algorithm cimport sort

from mercer._core.driver cimport BY_ROWS, Job, Tile, Worker, cancelled, scratch
from mercer._core.simd cimport TERMS_PER_SUM, Matrix, Panel, as_matrix, loops_for
from mercer._core.source cimport Source
from mercer._core.strings cimport Strings

cnp.import_array()

cdef enum:
    MAX_LANES = 8
    STEPS_PER_POLL = 1 << 20

cdef double STEP_SECONDS = 4e-10  # one vector of a table
# The driver shrinks tiles to about 0.1 s. These poll by themselves, and must still fill the lanes.
cdef double LONGEST_TILE_SECONDS = 0.09
cdef double WIDE_UNIT = ldexp(1, 256)


cdef struct Wide:  # value 2^exponent, for counts beyond float64
    double value, exponent


cdef struct Side:  # the rows or the columns of a tile
    Py_ssize_t first, count, step
    Wide* factors


cdef struct Member:
    Py_ssize_t length, index


cdef inline bint is_longer(const Member& a, const Member& b) noexcept nogil:
    return a.length > b.length


cdef inline Wide reduced(Wide number) noexcept nogil:
    cdef int exponent
    cdef double value = frexp(number.value, &exponent)
    return Wide(value, number.exponent + exponent)


cdef class Subsequences(Source):
    """A count for each pair of strings, times a factor for each of the two.

    Factors are rows of (value, exponent of 2). Subclasses define `compare`.
    """

    cdef Strings x, y
    cdef object factor_arrays
    cdef Wide* x_factors
    cdef Wide* y_factors
    cdef Py_ssize_t depth  # vectors of the table for each symbol of a panel
    cdef readonly double pair_seconds

    cdef prepare(self, Strings x, Strings y, Py_ssize_t depth):
        self.x, self.y, self.depth = x, y, depth
        self.describe(x.count, y.count, 8, x is y, 0)
        cells = (1 + x.mean_length) * (1 + y.mean_length)
        self.pair_seconds = 2e-8 + cells * (depth + 1) * STEP_SECONDS / self.loops.lanes
        self.entry_seconds = min(self.pair_seconds, LONGEST_TILE_SECONDS / self.loops.lanes**2)

    def scaled(self, left, right):
        left, right = np.require(left, float, "CA"), np.require(right, float, "CA")
        self.factor_arrays = left, right
        if left.shape != (self.n_rows, 2) or right.shape != (self.n_cols, 2):
            raise TypeError("Each string needs a value and an exponent.")
        self.x_factors = <Wide*>cnp.PyArray_DATA(left)
        self.y_factors = <Wide*>cnp.PyArray_DATA(right)
        return self

    cdef bint compare(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Wide* counts,
                      Worker* worker) noexcept nogil:
        """Write the count of these n symbols against each lane of the panel."""
        return False

    cdef inline Py_ssize_t rows_per_poll(self, Panel panel) noexcept nogil:
        # 12 is a multiple of the rows that any of the loops takes at once.
        return 12 * (1 + min(STEPS_PER_POLL // (panel.length * self.depth), TERMS_PER_SUM) // 12)

    cdef bint pack(self, Strings strings, Member* members, Py_ssize_t count, Panel* panel,
                   Worker* worker) noexcept nogil:
        """The first member is the longest."""
        cdef Py_ssize_t lanes = self.loops.lanes, length = max(members[0].length, 1), lane, k
        cdef const int32_t* codes
        panel.length = length
        panel.symbols = <double*>scratch(worker, 8 * lanes * length)
        panel.table = <double*>scratch(worker, 8 * lanes * (length + 2) * self.depth)
        if panel.symbols == NULL or panel.table == NULL:
            return True
        self.loops.fill(panel.symbols, -1, lanes * length)
        for lane in range(count):
            codes = strings.codes + strings.start[members[lane].index]
            for k in range(members[lane].length):
                panel.symbols[k * lanes + lane] = codes[k]
        return False

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Side rows = Side(tile.row, tile.rows, tile.cols, self.x_factors)
        cdef Side cols = Side(tile.col, tile.cols, 1, self.y_factors)
        if tile.rows > tile.cols:
            return self.cross(self.y, cols, self.x, rows, False, <double*>out, worker)
        return self.cross(self.x, rows, self.y, cols, self.is_diagonal(tile), <double*>out, worker)

    cdef bint cross(self, Strings singles, Side down, Strings packed, Side across, bint mirrored,
                    double* out, Worker* worker) noexcept nogil:
        """Strings of like length share a panel, so that little of it is padding."""
        cdef Member* members = <Member*>scratch(worker, across.count * sizeof(Member))
        cdef Py_ssize_t depth = worker.depth, first = 0, count, k, i, j, lane
        cdef Wide[MAX_LANES] counts
        cdef Panel panel
        cdef double value
        if members == NULL:
            return True
        for k in range(across.count):
            members[k] = Member(packed.length[across.first + k], across.first + k)
        sort(members, members + across.count, is_longer)
        while first < across.count:
            count, worker.depth = min(self.loops.lanes, across.count - first), depth
            if self.pack(packed, members + first, count, &panel, worker):
                return True
            for k in range(first if mirrored else 0, down.count):
                i = members[k].index if mirrored else down.first + k
                if self.compare(singles.codes + singles.start[i], singles.length[i], panel, counts,
                                worker):
                    return True
                for lane in range(count):
                    j = members[first + lane].index
                    value = product(counts[lane], down.factors[i], across.factors[j])
                    out[(i - down.first) * down.step + (j - across.first) * across.step] = value
                    if mirrored:
                        out[(j - down.first) * down.step + (i - across.first)] = value
            first += count
        return False


cdef inline double product(Wide count, Wide left, Wide right) noexcept nogil:
    cdef double exponent = count.exponent + left.exponent + right.exponent
    return ldexp(count.value * (left.value * right.value), <int>max(min(exponent, 1e4), -1e4))


cdef class InverseNorms(Job):
    """The factors that normalise a symmetric source. A count of 0 gets 0."""

    cdef Subsequences source
    cdef readonly object factors
    cdef Wide* out

    def __init__(self, Subsequences source):
        self.source, self.factors = source, np.zeros((source.n_rows, 2))
        self.out = <Wide*>cnp.PyArray_DATA(self.factors)
        self.lay_out(source.n_rows, 1, 1, 1, BY_ROWS, False)
        self.seconds = source.n_rows * source.pair_seconds * source.loops.lanes

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef Member own = Member(self.source.x.length[tile.row], tile.row)
        cdef const int32_t* symbols = self.source.x.codes + self.source.x.start[tile.row]
        cdef Wide[MAX_LANES] counts
        cdef Panel panel
        if (self.source.pack(self.source.x, &own, 1, &panel, worker)
                or self.source.compare(symbols, own.length, panel, counts, worker)):
            return True
        cdef Wide count = reduced(counts[0])
        cdef int64_t odd = <int64_t>count.exponent & 1
        if count.value:
            self.out[tile.row] = Wide(1 / sqrt(count.value * (2 + 2 * odd)),
                                      (1 + odd - count.exponent) / 2)
        return False


cdef class AnyLength(Subsequences):
    """Pairs of equal subsequences, the empty one included."""

    def __init__(self, Strings x, Strings y):
        self.prepare(x, y, 2)

    cdef bint compare(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Wide* counts,
                      Worker* worker) noexcept nogil:
        cdef Py_ssize_t lanes = self.loops.lanes, done = 0, rows = self.rows_per_poll(panel), lane
        cdef double[MAX_LANES] exponents
        memset(exponents, 0, sizeof(exponents))
        self.loops.fill(panel.table, 1, 2 * lanes * panel.length)
        while done < n:
            self.loops.all_subsequences(symbols + done, min(rows, n - done), panel, exponents)
            done += rows
            if cancelled(worker):
                return True
        for lane in range(lanes):
            counts[lane] = Wide(panel.table[2 * lanes * (panel.length - 1) + lane], exponents[lane])
        return False


cdef class FixedLength(Subsequences):
    """Pairs of equal subsequences of length p >= 2, weighted `decay` for each symbol skipped."""

    cdef double decay

    def __init__(self, Strings x, Strings y, Py_ssize_t p, double decay):
        self.decay = decay
        self.prepare(x, y, p - 1)

    cdef bint compare(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Wide* counts,
                      Worker* worker) noexcept nogil:
        cdef Py_ssize_t lanes = self.loops.lanes, done = 0, rows = self.rows_per_poll(panel), lane
        cdef double[MAX_LANES] totals, part
        memset(totals, 0, sizeof(totals))
        if min(n, panel.length) > self.depth:
            memset(panel.table, 0, 8 * lanes * panel.length * self.depth)
            while done < n:
                memset(part, 0, sizeof(part))
                self.loops.gap_weighted(
                    symbols + done, min(rows, n - done), panel, self.depth, self.decay, part)
                self.loops.accumulate(part, totals, lanes)
                done += rows
                if cancelled(worker):
                    return True
        for lane in range(lanes):
            counts[lane] = Wide(totals[lane], 0)
            if not isfinite(totals[lane]) and self.compare_wide(
                    symbols, n, panel, lane, &counts[lane], worker):
                return True
        return False

    cdef bint compare_wide(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Py_ssize_t lane,
                           Wide* total, Worker* worker) noexcept nogil:
        """The recurrence of the vector loop, for one pair whose count overflowed there."""
        cdef Wide* table = <Wide*>panel.table
        cdef Wide* running = table + panel.length * self.depth
        cdef Wide* column
        cdef Wide zero = Wide(0, 0), shorter, extended, row_total
        cdef Py_ssize_t i, j, level
        cdef bint equal
        memset(table, 0, panel.length * self.depth * sizeof(Wide))
        total[0] = zero
        for i in range(n):
            memset(running, 0, self.depth * sizeof(Wide))
            row_total = zero
            for j in range(panel.length):
                equal = panel.symbols[j * self.loops.lanes + lane] == symbols[i]
                column, shorter = table + j * self.depth, Wide(1, 0)
                for level in range(self.depth):
                    extended, shorter = shorter if equal else zero, column[level]
                    column[level] = faded_sum(self.decay, shorter, running[level])
                    running[level] = faded_sum(self.decay, running[level], extended)
                if equal:
                    row_total = faded_sum(1, row_total, shorter)
            total[0] = faded_sum(1, total[0], row_total)
            if cancelled(worker):
                return True
        return False


cdef inline Wide faded_sum(double decay, Wide a, Wide b) noexcept nogil:
    """decay a + b. Exponents are multiples of 256, and a value below 1 has exponent 0."""
    a.value *= decay
    while a.value < 1 and a.exponent:
        a = Wide(a.value * WIDE_UNIT, a.exponent - 256)
    if a.exponent < b.exponent:
        a, b = b, a
    if a.exponent == b.exponent:
        a.value += b.value
    elif a.exponent == b.exponent + 256:
        a.value += b.value / WIDE_UNIT
    return a if a.value < WIDE_UNIT else Wide(a.value / WIDE_UNIT, a.exponent + 256)


cdef class FixedLengthFeatures(Job):
    """Rows whose dot products are `FixedLength`. Codes from `alphabet` on count only as gaps."""

    cdef Strings strings
    cdef Py_ssize_t p, alphabet
    cdef double decay
    cdef readonly object features
    cdef Matrix out

    def __init__(self, Strings strings, Py_ssize_t p, double decay, Py_ssize_t alphabet):
        self.strings, self.p, self.decay, self.alphabet = strings, p, decay, alphabet
        self.features = np.zeros((strings.count, <object>alphabet ** <object>p))
        self.out = as_matrix(self.features)
        self.lay_out(strings.count, 1, 1, 1, BY_ROWS, False)
        self.seconds = features_seconds(strings, p, alphabet)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        cdef const int32_t* codes = self.strings.codes + self.strings.start[tile.row]
        cdef Py_ssize_t length = self.strings.length[tile.row], width = self.out.cols, i, _level
        cdef Py_ssize_t total = 0
        for _level in range(self.p):
            total = total * self.alphabet + 1
        # The faded weights of the subsequences of each length below p, longest first.
        cdef double* weights = <double*>scratch(worker, 8 * total)
        cdef double* part = <double*>scratch(worker, 8 * width)
        cdef double* row = <double*>self.out.data + tile.row * self.out.stride
        cdef Py_ssize_t per_poll = 1 + STEPS_PER_POLL // total
        if weights == NULL or part == NULL:
            return True
        memset(weights, 0, 8 * total)
        for i in range(length):
            if i % TERMS_PER_SUM == 0:
                memset(part, 0, 8 * width)
            weights[total - 1] = 1
            self.extend(codes[i], weights, part)
            if (i + 1) % TERMS_PER_SUM == 0 or i + 1 == length:
                loops_for(8).accumulate(part, row, width)
            if (i + 1) % per_poll == 0 and cancelled(worker):
                return True
        return False

    cdef void extend(self, Py_ssize_t code, double* shorter, double* longer) noexcept nogil:
        """Append one symbol to each subsequence, and let it be a gap in each too."""
        cdef Py_ssize_t size = self.out.cols, k, _level
        cdef double decay = self.decay
        for _level in range(self.p):
            size //= self.alphabet
            if code < self.alphabet:
                for k in range(size):
                    longer[code * size + k] += shorter[k]
            for k in range(size):
                shorter[k] = decay * (shorter[k] if shorter[k] > 1e-150 else 0)  # no subnormals
            longer, shorter = shorter, shorter + size


def features_seconds(Strings strings, p, alphabet):
    """A rough cost of `FixedLengthFeatures`, on one thread."""
    per_symbol = 5e-9 * p + 1e-9 * alphabet ** (p - 1)
    return per_symbol * int(strings.lengths.sum()) + 2e-9 * strings.count * alphabet**p
