"""Metrics between the rows of two sparse matrices."""

import numpy as np
from scipy.sparse import csr_array

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from mercer._engine.driver cimport Tile, Worker, cancelled, clear, scratch
from mercer._engine.rates cimport rates
from mercer._engine.signals cimport check_signals
from mercer._engine.simd.loops cimport CHI2, DOT, L1, MIN, SQUARED, Term
from mercer._engine.source cimport Source

from mercer._engine.copying import contiguous

cnp.import_array()

cdef Py_ssize_t LONG_ROW = 4096
cdef double GUARD_RATIO = 1.0 / 64
cdef double TYPICAL_OVERLAP = 0.05  # the share of a row's columns that another row has too

cdef enum:
    JOINED_PER_POLL = 2048  # entries
    MERGED_PER_POLL = 1 << 20
    TERMS_PER_PART = 512  # the roundings of a longer sum of like terms would pile up


cdef struct LongSum:
    double earlier, part
    Py_ssize_t count


cdef inline void add_term(LongSum* total, double term) noexcept nogil:
    total.part += term
    total.count += 1
    if total.count % TERMS_PER_PART == 0:
        total.earlier += total.part
        total.part = 0


cdef class Csr:
    """A canonical CSR matrix, with 64-bit indices and values."""

    def __init__(self, starts, columns, values, Py_ssize_t n_cols):
        self.arrays = starts, columns, values = (
            contiguous(starts, np.int64),
            contiguous(columns, np.int64),
            contiguous(values, np.float64),
        )
        self.n_rows, self.n_cols = len(starts) - 1, n_cols
        self.starts = <int64_t*>cnp.PyArray_DATA(starts)
        self.columns = <int64_t*>cnp.PyArray_DATA(columns)
        self.values = <double*>cnp.PyArray_DATA(values)

    def split(self, chosen):
        """The `chosen` columns, which are sorted, as an array, and the others as a CSR array."""
        cdef cnp.ndarray wanted = np.require(chosen, np.int64, ["C", "A"])
        cdef int64_t* first = <int64_t*>cnp.PyArray_DATA(wanted)
        cdef Py_ssize_t width = wanted.size, i, p, slot, kept = 0
        head = np.zeros((self.n_rows, width))
        cdef Csr tail = Csr(*[np.empty_like(array) for array in self.arrays], self.n_cols)
        cdef double* dense = <double*>cnp.PyArray_DATA(head)
        for i in range(self.n_rows):
            (<int64_t*>tail.starts)[i] = kept
            slot = 0
            for p in range(self.starts[i], self.starts[i + 1]):
                check_signals(p)
                while slot < width and first[slot] < self.columns[p]:
                    slot += 1
                if slot < width and first[slot] == self.columns[p]:
                    dense[i * width + slot] = self.values[p]
                else:
                    (<int64_t*>tail.columns)[kept] = self.columns[p]
                    (<double*>tail.values)[kept] = self.values[p]
                    kept += 1
        (<int64_t*>tail.starts)[self.n_rows] = kept
        starts, columns, values = tail.arrays
        shape = self.n_rows, self.n_cols
        return head, csr_array((values[:kept], columns[:kept], starts), shape=shape)

    def own_sums(self, Term term, const double[::1] scales):
        """The metric of each row against zero. `scales` may be None."""
        cdef double[::1] sums = np.zeros(self.n_rows)
        cdef LongSum total
        cdef Py_ssize_t i, p
        for i in range(self.n_rows):
            # Before every long row, and else now and then: a look inside the sum would slow it.
            check_signals(0 if self.starts[i + 1] - self.starts[i] > LONG_ROW else i)
            total = LongSum(0, 0, 0)
            for p in range(self.starts[i], self.starts[i + 1]):
                add_term(&total, term_of(
                    term, self.values[p], 0, 1 if scales is None else scales[self.columns[p]]))
            sums[i] = total.earlier + total.part
        return np.asarray(sums)

    @property
    def nnz(self):
        return self.starts[self.n_rows]


cdef inline double term_of(Term term, double x, double y, double scale) noexcept nogil:
    cdef double difference = (x - y) * scale
    if term == DOT:
        return x * y
    if term == SQUARED:
        return difference * difference
    if term == L1:
        return fabs(difference)
    if term == MIN:
        return min(x, y)
    return difference * (difference / (x + y)) if x + y > 0 else 0


cdef inline double overlap_of(Term term, double x, double y, double scale) noexcept nogil:
    """What a shared column adds to the terms that each row has against zero."""
    if term == DOT:
        return x * y
    if term == SQUARED:
        return -2 * (x * scale) * (y * scale)
    return (
        term_of(term, x, y, scale) - term_of(term, x, 0, scale) - term_of(term, 0, y, scale)
    )


cdef struct Posting:
    int64_t column
    Py_ssize_t row
    double value


cdef class SparseMetric(Source):
    """Visits only the columns that two rows share, through a hashed index of the tile's rows.

    Distances add each row's own sum, and pairs that then cancel are merged term by term.
    """

    cdef Csr x, y
    cdef Term term
    cdef object scale_array
    cdef const double* scales
    cdef const double[::1] x_sums, y_sums

    def __init__(self, Term term, Csr x, Csr y, int itemsize, scales=None, own_sums=None):
        self.term, self.x, self.y = term, x, y
        if scales is not None:
            self.scale_array = np.require(scales, np.float64, ["C", "A"])
            self.scales = <double*>cnp.PyArray_DATA(self.scale_array)
        cdef double per_row = <double>(x.nnz + y.nnz) / max(x.n_rows + y.n_rows, 1)
        self.describe(x.n_rows, y.n_rows, itemsize, x is y,
                      (1 + TYPICAL_OVERLAP * per_row) * rates.SPARSE_MULTIPLY)
        self.side = 768
        if term in (SQUARED, L1, CHI2):
            self.x_sums, self.y_sums = own_sums
            if len(self.x_sums) != x.n_rows or len(self.y_sums) != y.n_rows:
                raise TypeError("A distance needs each row's sum against zero.")

    cdef inline double scale(self, int64_t column) noexcept nogil:
        return self.scales[column] if self.scales else 1

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t size = tile.rows * tile.cols
        cdef double* sums = <double*>(out if self.itemsize == 8 else scratch(worker, 8 * size))
        if sums == NULL:
            return True
        memset(sums, 0, 8 * size)
        if 8 * tile.rows < tile.cols:
            if self.join(self.y, tile.col, tile.cols, 1, self.x, tile.row, tile.rows, tile.cols,
                         sums, worker):
                return True
        elif self.join(self.x, tile.row, tile.rows, tile.cols, self.y, tile.col, tile.cols, 1,
                       sums, worker):
            return True
        if self.term in (SQUARED, L1, CHI2) and self.add_own_sums(tile, sums, worker):
            return True
        if self.itemsize == 4:
            self.loops.convert(sums, out, size)
        return False

    cdef bint join(self, Csr a, Py_ssize_t a_first, Py_ssize_t a_rows, Py_ssize_t a_step,
                   Csr b, Py_ssize_t b_first, Py_ssize_t b_rows, Py_ssize_t b_step,
                   double* sums, Worker* worker) noexcept nogil:
        """Index the rows of b by column, then look up each entry of a."""
        cdef Py_ssize_t begin = b.starts[b_first], end = b.starts[b_first + b_rows]
        cdef Py_ssize_t buckets = 64, i, p, q, bucket, stop
        # Many lookups in a small index repay buckets that are nearly all empty.
        cdef Py_ssize_t lookups = a.starts[a_first + a_rows] - a.starts[a_first]
        while buckets < min(max(2 * (end - begin), min(lookups // 8, 2048)), b.n_cols):
            buckets *= 2
        cdef Py_ssize_t* bounds = <Py_ssize_t*>scratch(worker, (buckets + 2) * sizeof(Py_ssize_t))
        cdef Posting* postings = <Posting*>scratch(worker, (end - begin) * sizeof(Posting))
        cdef double* parts = <double*>scratch(worker, b_rows * sizeof(double))
        if bounds == NULL or postings == NULL or parts == NULL:
            return True
        if clear(worker, bounds, (buckets + 2) * sizeof(Py_ssize_t)):
            return True
        stop = begin
        while stop < end:
            if next_piece(&begin, &stop, end, worker):
                return True
            for p in range(begin, stop):
                bounds[bucket_of(b.columns[p], buckets) + 2] += 1
        for bucket in range(buckets):
            bounds[bucket + 2] += bounds[bucket + 1]
        for i in range(b_rows):
            stop, end = b.starts[b_first + i], b.starts[b_first + i + 1]
            while stop < end:
                if next_piece(&begin, &stop, end, worker):
                    return True
                for p in range(begin, stop):
                    bucket = bucket_of(b.columns[p], buckets) + 1
                    postings[bounds[bucket]] = Posting(b.columns[p], i, b.values[p])
                    bounds[bucket] += 1

        cdef Term term = self.term
        cdef int64_t column
        cdef double value, scale
        cdef double* row
        cdef double* target
        cdef Py_ssize_t j, unpolled = 0
        memset(parts, 0, b_rows * sizeof(double))
        for i in range(a_rows):
            row = sums + i * a_step
            stop, end = a.starts[a_first + i], a.starts[a_first + i + 1]
            target = row if b_step == 1 and end - stop <= TERMS_PER_PART else parts
            while stop < end:
                begin, stop = stop, min(end, stop + TERMS_PER_PART)
                for p in range(begin, stop):
                    column, value = a.columns[p], a.values[p]
                    bucket, scale = bucket_of(column, buckets), self.scale(column)
                    for q in range(bounds[bucket], bounds[bucket + 1]):
                        if postings[q].column == column:
                            target[postings[q].row] += overlap_of(
                                term, value, postings[q].value, scale)
                for j in range(b_rows if target == parts else 0):
                    row[j * b_step] += parts[j]
                    parts[j] = 0
                unpolled += stop - begin
                if unpolled >= JOINED_PER_POLL:
                    unpolled = 0
                    if cancelled(worker):
                        return True
        return False

    cdef bint add_own_sums(self, Tile* tile, double* sums, Worker* worker) noexcept nogil:
        cdef const double* y_sums = &self.y_sums[tile.col]
        cdef double x_sum, own, total
        cdef Py_ssize_t i, j, merged = 0
        for i in range(tile.rows):
            x_sum = self.x_sums[tile.row + i]
            for j in range(tile.cols):
                own = x_sum + y_sums[j]
                total = own + sums[i * tile.cols + j]
                if not GUARD_RATIO * own <= total < INFINITY:
                    total = self.merge(tile.row + i, tile.col + j)
                    merged += length(self.x, tile.row + i) + length(self.y, tile.col + j)
                    if merged > MERGED_PER_POLL:
                        merged = 0
                        if cancelled(worker):
                            return True
                sums[i * tile.cols + j] = total
        return False

    cdef double merge(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t p = self.x.starts[i], p_end = self.x.starts[i + 1]
        cdef Py_ssize_t q = self.y.starts[j], q_end = self.y.starts[j + 1]
        cdef int64_t in_x, in_y
        cdef LongSum total = LongSum(0, 0, 0)
        while p < p_end or q < q_end:
            in_x = self.x.columns[p] if p < p_end else self.x.n_cols
            in_y = self.y.columns[q] if q < q_end else self.x.n_cols
            add_term(&total, term_of(self.term, self.x.values[p] if in_x <= in_y else 0,
                                     self.y.values[q] if in_y <= in_x else 0,
                                     self.scale(min(in_x, in_y))))
            p += in_x <= in_y
            q += in_y <= in_x
        return total.earlier + total.part


cdef inline bint next_piece(Py_ssize_t* begin, Py_ssize_t* stop, Py_ssize_t end,
                            Worker* worker) noexcept nogil:
    """Move on to the entries from `stop` to the next poll, or to `end`. A row may be very long."""
    begin[0] = stop[0]
    stop[0] = min(end, (begin[0] // JOINED_PER_POLL + 1) * JOINED_PER_POLL)
    return begin[0] % JOINED_PER_POLL == 0 and cancelled(worker)


cdef inline Py_ssize_t length(Csr matrix, Py_ssize_t row) noexcept nogil:
    return matrix.starts[row + 1] - matrix.starts[row]


cdef inline Py_ssize_t bucket_of(int64_t column, Py_ssize_t buckets) noexcept nogil:
    return (column + (column >> 16) * 40503) & (buckets - 1)
