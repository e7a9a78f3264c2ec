"""Counts of common subsequences: by dynamic programmes across pairs, or as explicit features."""

import numpy as np

cimport numpy as cnp
from libc.math cimport frexp, isfinite, pow
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from libcpp.algorithm cimport fill_n, sort

from mercer._engine.sources.counting cimport Counting, Wide
from mercer._engine.driver cimport BY_ROWS, Job, Tile, Worker, cancelled, scratch
from mercer._engine.rates cimport rates
from mercer._engine.simd.loops cimport TERMS_PER_SUM, Matrix, Panel, as_matrix, loops_for
from mercer._engine.sources.strings cimport Strings

cnp.import_array()

cdef enum:
    MAX_LANES = 8
    STEPS_PER_POLL = 1 << 20

# The driver shrinks tiles to about 0.1 s. These poll by themselves, and must still fill the lanes.
cdef double LONGEST_TILE_SECONDS = 0.09
cdef double COARSE_UNIT = pow(2, 256)


# value 2^exponent. The exponent is a multiple of 256, and 0 for a value below 1, so that most sums
# are plain additions: many times faster than those of `Wide`.
cdef struct Coarse:
    double value
    int64_t exponent


cdef struct Side:  # the rows or the columns of a tile
    Py_ssize_t first, count, step


cdef struct Member:
    Py_ssize_t length, index


cdef inline bint is_longer(const Member& a, const Member& b) noexcept nogil:
    return a.length > b.length


cdef class Subsequences(Counting):
    """A count for each pair of strings. Subclasses call `prepare` and define `compare`."""

    cdef Strings x, y
    cdef Py_ssize_t depth  # vectors of the table for each symbol of a panel
    cdef readonly double pair_seconds

    cdef prepare(self, Strings x, Strings y, Py_ssize_t depth):
        self.x, self.y, self.depth = x, y, depth
        self.describe(x.count, y.count, 8, x is y, 0)
        cells = (1 + x.mean_length) * (1 + y.mean_length)
        steps = cells * (depth + 1) / self.loops.lanes
        self.pair_seconds = 2 * rates.COMPILED_CALL + steps * rates.LOOP_STEP
        self.entry_seconds = min(self.pair_seconds, LONGEST_TILE_SECONDS / self.loops.lanes**2)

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
        # The longer side of the tile goes into the lanes.
        cdef Side rows = Side(tile.row, tile.rows, tile.cols), cols = Side(tile.col, tile.cols, 1)
        if tile.rows > tile.cols:
            return self.cross(self.y, cols, self.x, rows, True, False, <double*>out, worker)
        return self.cross(
            self.x, rows, self.y, cols, False, self.is_diagonal(tile), <double*>out, worker)

    cdef bint cross(self, Strings singles, Side down, Strings packed, Side across, bint flipped,
                    bint mirrored, double* out, Worker* worker) noexcept nogil:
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
                    value = self.report(counts[lane], j if flipped else i, i if flipped else j)
                    out[(i - down.first) * down.step + (j - across.first) * across.step] = value
                    if mirrored:
                        out[(j - down.first) * down.step + (i - across.first)] = value
            first += count
        return False


cdef class AnyLength(Subsequences):
    """Pairs of equal subsequences, the empty one included."""

    def __init__(self, Strings x, Strings y):
        self.prepare(x, y, 2)

    cdef bint compare(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Wide* counts,
                      Worker* worker) noexcept nogil:
        cdef Py_ssize_t lanes = self.loops.lanes, done = 0, rows = self.rows_per_poll(panel), lane
        cdef double[MAX_LANES] exponents
        cdef double* last = panel.table + 2 * lanes * (panel.length - 1)
        memset(exponents, 0, sizeof(exponents))
        self.loops.fill(panel.table, 1, 2 * lanes * panel.length)
        while done < n:
            self.loops.all_subsequences(symbols + done, min(rows, n - done), panel, exponents)
            done += rows
            if cancelled(worker):
                return True
        for lane in range(lanes):
            counts[lane] = Wide(last[lane], <int64_t>exponents[lane])
        return False


cdef class FixedLength(Subsequences):
    """Pairs of equal subsequences of length p >= 2, weighted `decay` for each symbol they span.

    With `gaps_only`, just the symbols that they skip count.
    """

    cdef double decay, weight
    cdef int64_t weight_exponent

    def __init__(self, Strings x, Strings y, Py_ssize_t p, double decay, bint gaps_only):
        cdef int exponent, carry
        cdef Py_ssize_t power = 0 if gaps_only else p
        cdef double half = frexp(pow(frexp(decay, &exponent), power), &carry)
        self.weight, self.weight_exponent = half * half, 2 * (exponent * power + carry)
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
            if isfinite(totals[lane]):
                counts[lane] = Wide(totals[lane])
            elif self.compare_wide(symbols, n, panel, lane, &counts[lane], worker):
                return True
            counts[lane] = counts[lane] * Wide(self.weight, self.weight_exponent)
        return False

    cdef bint compare_wide(self, const int32_t* symbols, Py_ssize_t n, Panel panel, Py_ssize_t lane,
                           Wide* total, Worker* worker) noexcept nogil:
        """The recurrence of the vector loop, for one pair whose count overflowed there."""
        cdef Coarse* table = <Coarse*>panel.table
        cdef Coarse* running = table + panel.length * self.depth
        cdef Coarse* column
        cdef Coarse zero = Coarse(0, 0), shorter, extended, row_total
        cdef Py_ssize_t i, j, level
        cdef bint equal
        fill_n(table, panel.length * self.depth, zero)
        total[0] = Wide(0)
        for i in range(n):
            fill_n(running, self.depth, zero)
            row_total = zero
            for j in range(panel.length):
                equal = panel.symbols[j * self.loops.lanes + lane] == symbols[i]
                column, shorter = table + j * self.depth, Coarse(1, 0)
                for level in range(self.depth):
                    extended, shorter = shorter if equal else zero, column[level]
                    column[level] = faded_sum(self.decay, shorter, running[level])
                    running[level] = faded_sum(self.decay, running[level], extended)
                if equal:
                    row_total = faded_sum(1, row_total, shorter)
            total[0] = total[0] + Wide(row_total.value, row_total.exponent)
            if cancelled(worker):
                return True
        return False


cdef inline Coarse faded_sum(double decay, Coarse a, Coarse b) noexcept nogil:
    """decay a + b."""
    a.value *= decay
    while a.value < 1 and a.exponent:
        a = Coarse(a.value * COARSE_UNIT, a.exponent - 256)
    if a.exponent < b.exponent:
        a, b = b, a
    if a.exponent == b.exponent:
        a.value += b.value
    elif a.exponent == b.exponent + 256:
        a.value += b.value / COARSE_UNIT
    return a if a.value < COARSE_UNIT else Coarse(a.value / COARSE_UNIT, a.exponent + 256)


cdef class FixedLengthFeatures(Job):
    """Rows whose dot products are `FixedLength` with `gaps_only`. Unseen codes are gaps."""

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
    # A symbol starts p short loops, each worth 14 steps, and takes 3 for each shorter subsequence.
    steps = (14 * p + 3 * alphabet ** (p - 1)) * int(strings.lengths.sum())
    return steps * rates.LOOP_STEP + strings.count * alphabet**p * rates.ARRAY_PASS
