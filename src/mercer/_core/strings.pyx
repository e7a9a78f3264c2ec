"""Strings as arrays of codes, and the counts of their substrings."""

import numpy as np
from scipy.sparse import csr_array

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

cnp.import_array()

cdef uint64_t MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio


cdef class Strings:
    """String i is the ``lengths[i]`` codes of `symbols` from ``starts[i]`` on. None is negative."""

    def __init__(self, symbols, starts, lengths):
        self.symbols = np.require(symbols, np.int32, "CA")
        self.starts = np.require(starts, np.int64, "CA")
        self.lengths = np.require(lengths, np.int64, "CA")
        self.count = len(self.starts)
        self.codes = <int32_t*>cnp.PyArray_DATA(self.symbols)
        self.start = <int64_t*>cnp.PyArray_DATA(self.starts)
        self.length = <int64_t*>cnp.PyArray_DATA(self.lengths)

    def take(self, index):
        return Strings(self.symbols, self.starts[index], self.lengths[index])


cdef class Substrings:
    """Numbers the distinct substrings of length p in `known`, through a table of rolling hashes."""

    cdef Strings known
    cdef Py_ssize_t p, n_columns
    cdef int shift
    cdef uint64_t leaving  # the weight of a symbol that has just left the window
    cdef int64_t[::1] slots  # 1 + a column, or 0
    cdef int64_t[::1] places  # where in `known` each column's substring stands

    def __init__(self, Strings known, Py_ssize_t p):
        self.known, self.p = known, p
        alphabet = int(known.symbols.max(initial=0)) + 1
        most = max(1, min(self.windows(known), alphabet ** min(<object>p, 64)))
        bits = (2 * most).bit_length()
        self.slots, self.places = np.zeros(1 << bits, np.int64), np.empty(most, np.int64)
        self.shift, self.leaving = 64 - bits, pow(<object>MULTIPLIER, <object>p, 1 << 64)

    cdef windows(self, Strings strings):
        return int(np.maximum(strings.lengths - (self.p - 1), 0).sum())

    cdef inline Py_ssize_t column_of(self, const int32_t* window, uint64_t rolled,
                                     bint learn) noexcept:
        """-1 for a substring that is not known."""
        cdef Py_ssize_t slot = ((rolled ^ rolled >> 29) * MULTIPLIER) >> self.shift, column
        while self.slots[slot]:
            column = self.slots[slot] - 1
            if memcmp(window, self.known.codes + self.places[column], 4 * self.p) == 0:
                return column
            slot = (slot + 1) & (self.slots.shape[0] - 1)
        if not learn:
            return -1
        self.places[self.n_columns] = window - self.known.codes
        self.n_columns += 1
        self.slots[slot] = self.n_columns
        return self.n_columns - 1

    def count(self, Strings strings):
        """A sparse row of counts for each string. The known strings must be counted first."""
        cdef int64_t[::1] starts = np.zeros(strings.count + 1, np.int64)
        cdef int64_t[::1] columns = np.empty(self.windows(strings), np.int64)
        cdef Py_ssize_t i, k, column, filled = 0
        cdef const int32_t* codes
        cdef uint64_t rolled
        for i in range(strings.count):
            codes, rolled = strings.codes + strings.start[i], 0
            for k in range(strings.length[i]):
                if k % 4096 == 0:
                    PyErr_CheckSignals()
                rolled = rolled * MULTIPLIER + codes[k]
                if k >= self.p:
                    rolled -= self.leaving * codes[k - self.p]
                if k >= self.p - 1:
                    column = self.column_of(codes + k + 1 - self.p, rolled, strings is self.known)
                    columns[filled] = column
                    filled += column >= 0
            starts[i + 1] = filled
        # Transposing twice sorts the rows in linear time.
        counts = csr_array((np.ones(filled), columns.base[:filled], starts.base),
                           shape=(strings.count, max(self.n_columns, 1))).tocsc()
        counts.sum_duplicates()
        return counts.tocsr()
