"""Strings as arrays of codes, their substrings, and the count of equal codes."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport UINT16_MAX, uint16_t, uint64_t
from libc.string cimport memcmp, memset

from mercer._engine.counter cimport CodeCounter
from mercer._engine.driver cimport Tile, Worker, scratch
from mercer._engine.rates cimport rates
from mercer._engine.signals cimport check_signals
from mercer._engine.simd.loops cimport TALLY_WIDTH
from mercer._engine.source cimport Source

cnp.import_array()

cdef uint64_t MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio

LONGEST_TALLIED = 4095  # then 16 tallies can be summed in 16 bits


cdef class Strings:
    """String i is the ``lengths[i]`` codes of `symbols` from ``starts[i]`` on. None is negative."""

    def __init__(self, symbols, starts, lengths):
        self.symbols = np.require(symbols, np.int32, ["C", "A"])
        self.starts = np.require(starts, np.int64, ["C", "A"])
        self.lengths = np.require(lengths, np.int64, ["C", "A"])
        self.count = len(self.starts)
        self.codes = <int32_t*>cnp.PyArray_DATA(self.symbols)
        self.start = <int64_t*>cnp.PyArray_DATA(self.starts)
        self.length = <int64_t*>cnp.PyArray_DATA(self.lengths)

    def take(self, index):
        return Strings(self.symbols, self.starts[index], self.lengths[index])

    def count_codes(self, n_codes):
        """How often each string has each code, all below `n_codes`, as the arrays of a CSR."""
        cdef CodeCounter counter = CodeCounter(self.count, n_codes, int(self.lengths.sum()))
        cdef Py_ssize_t i
        for i in range(self.count):
            counter.add(self.codes + self.start[i], self.length[i])
            counter.end_row()
        return counter.csr_arrays()

    @property
    def mean_length(self):
        return int(self.lengths.sum()) / <object>max(self.count, 1)

    @property
    def longest(self):
        return int(self.lengths.max(initial=0))


cdef struct Substring:
    uint64_t rolled
    const int32_t* symbols


cdef class Substrings:
    """Gives a code to each distinct substring of length p in `known`, through a rolling hash."""

    cdef readonly Py_ssize_t n_codes
    cdef readonly Strings encoded  # `known`, as `encode` gives it
    cdef Py_ssize_t p
    cdef int shift
    cdef bint is_injective
    cdef uint64_t base, leaving  # the latter weighs a symbol that has just left the window
    cdef int32_t[::1] slots  # 1 + a code, or 0
    cdef Substring* found
    cdef object owners

    def __init__(self, Strings known, p):
        self.p = p
        digits = int(known.symbols.max(initial=0)) + 2  # one more stands for all unseen symbols
        possible = digits ** min(p, 65)
        self.is_injective = possible <= 1 << 64
        self.base = digits if self.is_injective else MULTIPLIER
        self.leaving = pow(<object>self.base, p, 1 << 64)
        most = max(1, min(self.windows(known), possible))
        if most >= 1 << 31:
            raise ValueError("The strings may have at most 2^31 substrings in all.")
        bits = (2 * most).bit_length()
        self.slots, self.shift = np.zeros(1 << bits, np.int32), 64 - bits
        self.owners = known, np.empty((most, sizeof(Substring)), np.uint8)
        self.found = <Substring*>cnp.PyArray_DATA(self.owners[1])
        self.encoded = self.scan(known, True)

    def encode(self, Strings strings):
        """Each string as the codes of its substrings, less those that are not known."""
        return self.scan(strings, False)

    cdef windows(self, Strings strings):
        return int(np.maximum(strings.lengths - (self.p - 1), 0).sum())

    cdef inline Py_ssize_t code_of(self, Substring window, bint learn) noexcept:
        """-1 for a substring that is not known."""
        cdef Py_ssize_t slot = (window.rolled * MULTIPLIER) >> self.shift, code
        while self.slots[slot]:
            code = self.slots[slot] - 1
            if self.found[code].rolled == window.rolled and (self.is_injective or memcmp(
                    window.symbols, self.found[code].symbols, 4 * self.p) == 0):
                return code
            slot = (slot + 1) & (self.slots.shape[0] - 1)
        if not learn:
            return -1
        self.found[self.n_codes] = window
        self.n_codes += 1
        self.slots[slot] = self.n_codes
        return self.n_codes - 1

    cdef Strings scan(self, Strings strings, bint learn):
        cdef int64_t[::1] starts = np.zeros(strings.count + 1, np.int64)
        cdef int32_t[::1] codes = np.empty(self.windows(strings), np.int32)
        cdef Py_ssize_t i, k, code, filled = 0
        cdef const int32_t* symbols
        cdef uint64_t rolled
        for i in range(strings.count):
            symbols, rolled = strings.codes + strings.start[i], 0
            for k in range(strings.length[i]):
                check_signals(k)
                rolled = rolled * self.base + symbols[k]
                if k >= self.p:
                    rolled -= self.leaving * symbols[k - self.p]
                if k >= self.p - 1:
                    code = self.code_of(Substring(rolled, symbols + k + 1 - self.p), learn)
                    codes[filled] = code
                    filled += code >= 0
            starts[i + 1] = filled
        return Strings(codes.base[:filled], starts.base[:strings.count], np.diff(starts.base))


cdef class EqualCodes(Source):
    """Counts pairs of equal codes in short strings, through 16-bit tallies of a few columns."""

    cdef Strings x, y
    cdef Py_ssize_t n_codes

    def __init__(self, Strings x, Strings y, Py_ssize_t n_codes):
        if max(x.longest, y.longest) > LONGEST_TALLIED:
            raise TypeError("The strings are too long for 16-bit tallies.")
        self.x, self.y, self.n_codes = x, y, n_codes
        steps = x.mean_length / 16  # a vector register holds 16 tallies
        self.describe(x.count, y.count, 8, x is y, rates.TILE_PASS + steps * rates.LOOP_STEP)
        self.side = 384

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef uint16_t* tallies = <uint16_t*>scratch(worker, 2 * TALLY_WIDTH * self.n_codes)
        cdef Py_ssize_t first = 0, count, batch, i
        if tallies == NULL:
            return True
        self.clear(tallies, tile)
        while first < tile.cols:
            count = min(TALLY_WIDTH, tile.cols - first)
            batch = UINT16_MAX // self.tally(tallies, tile.col + first, count, 1)
            for i in range(first + count if self.is_diagonal(tile) else tile.rows):
                self.loops.sum_tallies(
                    self.x.codes + self.x.start[tile.row + i], self.x.length[tile.row + i], tallies,
                    batch, <double*>out + i * tile.cols + first, count)
            self.tally(tallies, tile.col + first, count, -1)
            first += count
        return False

    cdef void clear(self, uint16_t* tallies, Tile* tile) noexcept nogil:
        """One string against itself, as on a diagonal, touches few of the rows."""
        cdef const int32_t* codes = self.x.codes + self.x.start[tile.row]
        cdef Py_ssize_t k
        if tile.rows == 1 and self.is_diagonal(tile):
            for k in range(self.x.length[tile.row]):
                memset(tallies + codes[k] * TALLY_WIDTH, 0, 2 * TALLY_WIDTH)
        else:
            memset(tallies, 0, 2 * TALLY_WIDTH * self.n_codes)

    cdef Py_ssize_t tally(self, uint16_t* tallies, Py_ssize_t first, Py_ssize_t count,
                          int step) noexcept nogil:
        """Add `step` for each code of these columns. Returns the greatest tally, or 1."""
        cdef const int32_t* codes
        cdef uint16_t* cell
        cdef Py_ssize_t j, k, greatest = 1
        for j in range(count):
            codes = self.y.codes + self.y.start[first + j]
            for k in range(self.y.length[first + j]):
                cell = tallies + codes[k] * TALLY_WIDTH + j
                cell[0] += step
                greatest = max(greatest, cell[0])
        return greatest
