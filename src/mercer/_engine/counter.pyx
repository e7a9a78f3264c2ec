"""Counts codes into the rows of a canonical CSR matrix, in linear time."""

import numpy as np

from libc.stdint cimport INT32_MAX

from mercer._engine.signals cimport check_signals


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)


cdef class CodeCounter:
    """Takes `total` codes below `n_codes`, in `n_rows` rows.

    A tree of 64-bit words marks the codes of the current row. Level 0 has a bit for each code, and
    each higher level a bit for each word below it. Walking the tree lists the codes in order.
    """

    def __init__(self, n_rows, n_codes, total):
        cdef Py_ssize_t level, offset = 0
        last_word = n_codes // 64
        widths = [last_word + 1]
        while last_word:
            last_word //= 64
            widths.append(last_word + 1)
        self.n_levels, self.words = len(widths), np.zeros(sum(widths), np.uint64)
        for level in range(self.n_levels):
            self.levels[level] = &self.words[offset]
            offset += widths[level]
        self.tallies, self.row_starts = np.zeros(n_codes, np.int64), np.zeros(n_rows + 1, np.int64)
        capacity = min(total, n_rows * n_codes)
        self.columns, self.counts = np.empty(capacity, np.int32), np.empty(capacity)

    cdef int add(self, const int32_t* codes, Py_ssize_t count) except -1:
        cdef Py_ssize_t k, level
        cdef size_t place
        for k in range(count):
            check_signals(k)
            place = codes[k]
            self.tallies[place] += 1
            for level in range(self.n_levels):
                self.levels[level][place // 64] |= <uint64_t>1 << place % 64
                place //= 64
        return 0

    cdef int end_row(self) except -1:
        check_signals(self.n_rows)
        self.drain(self.n_levels - 1, 0)
        self.n_rows += 1
        self.row_starts[self.n_rows] = self.size
        return 0

    cdef int drain(self, Py_ssize_t level, Py_ssize_t index) except -1:
        """Move the codes under one word to the result, and clear their marks and tallies."""
        cdef uint64_t word = self.levels[level][index]
        cdef Py_ssize_t child
        self.levels[level][index] = 0
        while word:
            child = 64 * index + lowest_bit(word)
            word &= word - 1
            if level:
                self.drain(level - 1, child)
            else:
                check_signals(self.size)
                self.columns[self.size], self.counts[self.size] = child, self.tallies[child]
                self.tallies[child] = 0
                self.size += 1
        return 0

    cdef tuple csr_arrays(self):
        """The data, indices and indptr. SciPy would widen the indices to match a wider indptr."""
        starts = self.row_starts.base.astype(np.int32 if self.size <= INT32_MAX else np.int64)
        return self.counts.base[:self.size], self.columns.base[:self.size], starts
