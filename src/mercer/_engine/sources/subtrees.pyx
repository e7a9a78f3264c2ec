"""Counts the fragments that two trees share, visiting only nodes with equal productions.

C(u, v), the weight of the fragments that start at u and v, is decay times the product of
1 + C over their children. Each node u of one tree holds a row of C against all its matches in a
group of other trees, and multiplies that into its parent's row as soon as it is complete.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libcpp.vector cimport vector

from mercer._engine.sources.counting cimport Counting, Wide
from mercer._engine.driver cimport Tile, Worker, cancelled, cancelled_at, clear, scratch
from mercer._engine.interning cimport Vocabulary
from mercer._engine.rates cimport rates
from mercer._engine.signals cimport check_signals

from mercer._engine.copying import copied

ctypedef fused number:
    double
    Wide

cdef enum:
    GROUP_NODES = 32768  # keeps a group's index in L2
    LONE_NODES = 512  # a larger tree is a group of its own, whose sums are then pairwise
    POLL_MATCHES = 200_000


# A node that has children. A tree lists them children first, and the largest child before its
# siblings, so that only O(log n) rows are ever unfinished.
cdef struct Node:
    int32_t production
    int32_t context  # its production, its parent's, and which child it is; -1 for the root
    int32_t parent
    uint8_t row  # which of the unfinished rows is its own
    uint8_t is_lowest, is_first_child


def index_productions(const int32_t[::1] labels, const int32_t[::1] parents,
                      const int64_t[::1] starts, Vocabulary vocabulary, bint co_rooted):
    """The `Node`s of trees from `read_trees`, as bytes, and each tree's first and last.

    If `co_rooted`, productions are equal only where the whole paths from the root are.
    """
    cdef Indexer indexer = Indexer(vocabulary, co_rooted)
    cdef Py_ssize_t i, count = 0
    cdef uint8_t[::1] nodes = np.empty((labels.shape[0] + 1) * sizeof(Node), np.uint8)
    cdef int64_t[:, ::1] spans = np.empty((starts.shape[0] - 1, 2), np.int64)
    for i in range(spans.shape[0]):
        indexer.spell(&labels[starts[i]], &parents[starts[i]], starts[i + 1] - starts[i])
        indexer.write(&parents[starts[i]], <Node*>&nodes[0] + count)
        spans[i, 0] = count
        count += indexer.drafts[0].size
        spans[i, 1] = count
    return copied(nodes.base[:(count + 1) * sizeof(Node)], np.uint8), spans.base


cdef struct Draft:
    int32_t n_children, rank  # rank: which child it is
    int32_t size  # the nodes with children from here down
    int32_t largest_child, spelling, place, next_place


cdef class Indexer:
    cdef Vocabulary vocabulary
    cdef bint co_rooted
    cdef vector[Draft] drafts
    cdef vector[int32_t] spellings  # each node's label, followed by its children's

    def __init__(self, Vocabulary vocabulary, bint co_rooted):
        self.vocabulary, self.co_rooted = vocabulary, co_rooted

    cdef int spell(self, const int32_t* labels, const int32_t* parents, Py_ssize_t n) except -1:
        self.drafts.clear()
        self.drafts.reserve(n)
        self.spellings.reserve(2 * n)
        cdef Draft* drafts = self.drafts.data()
        cdef Draft* parent
        cdef Py_ssize_t k, length = 0
        for k in range(n):
            check_signals(k)
            self.drafts.push_back(Draft(0, 0, 0, 0, 0, 0, 0))
            if k:
                drafts[parents[k]].n_children += 1
                drafts[k].rank = drafts[parents[k]].n_children
        for k in range(n):
            check_signals(k)
            self.spellings.resize(length + 1 + drafts[k].n_children)
            drafts[k].spelling, drafts[k].size = length, drafts[k].n_children > 0
            self.spellings[length] = labels[k]
            length += 1 + drafts[k].n_children
        for k in range(n - 1, 0, -1):
            check_signals(k)
            parent = &drafts[parents[k]]
            self.spellings[parent.spelling + drafts[k].rank] = labels[k]
            parent.size += drafts[k].size
            if not parent.largest_child or drafts[k].size > drafts[parent.largest_child].size:
                parent.largest_child = k
        return 0

    cdef int write(self, const int32_t* parents, Node* nodes) except -1:
        cdef Draft* own
        cdef Draft* parent
        cdef Node node
        cdef int32_t[4] key
        cdef Py_ssize_t k, begin = 0
        for k in range(<Py_ssize_t>self.drafts.size()):
            check_signals(k)
            own = &self.drafts[k]
            if not own.size:
                continue
            node = Node(self.vocabulary.sequence(&self.spellings[own.spelling], 1 + own.n_children),
                        -1, -1, 0, own.size == 1, False)
            if k:
                parent = &self.drafts[parents[k]]
                node.parent, node.is_first_child = parent.place, parent.largest_child == k
                # Negative numbers keep these keys apart from the spellings.
                key = [node.production, nodes[parent.place].production, -own.rank, -1]
                node.context = self.vocabulary.sequence(key, 3)
                if self.co_rooted:
                    node.production = self.vocabulary.sequence(key, 4)
                if node.is_first_child:
                    begin, node.row = parent.place + 1 - parent.size, nodes[parent.place].row ^ 1
                else:
                    begin, node.row = parent.next_place, nodes[parent.place].row + 2
                    parent.next_place += own.size
            own.place = begin + own.size - 1
            own.next_place = begin + self.drafts[own.largest_child].size
            nodes[own.place] = node
        return 0


cdef struct Range:
    int32_t code, start, size


# A production's matches say which tree they are in. A context's say where they and their parents
# stand in the rows of their productions.
cdef struct Match:
    int32_t place, parent_place


cdef struct Group:
    Py_ssize_t n_trees, longest
    int shift
    Range* ranges
    Match* matches


cdef inline Range* find(Group* group, int32_t code) noexcept nogil:
    cdef uint32_t place = (<uint32_t>code * 2654435761U) >> group.shift
    while group.ranges[place].size and group.ranges[place].code != code:
        place = (place + 1) & (0xFFFFFFFFU >> group.shift)
    return &group.ranges[place]


cdef inline int32_t enter(Group* group, int32_t code) noexcept nogil:
    cdef Range* found = find(group, code)
    found.code = code
    found.size += 1
    return found.size - 1


cdef number pairwise_sum(number* terms, Py_ssize_t n) noexcept nogil:
    cdef number a, b, c, d
    cdef Py_ssize_t k
    if n > 512:
        return pairwise_sum(terms, n // 2) + pairwise_sum(terms + n // 2, n - n // 2)
    a = b = c = d = 0.0
    for k in range(0, n - 3, 4):
        a, b, c, d = a + terms[k], b + terms[k + 1], c + terms[k + 2], d + terms[k + 3]
    for k in range(n - n % 4, n):
        a = a + terms[k]
    return a + b + (c + d)


cdef inline void set_all(number* values, Py_ssize_t n, double value) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        values[k] = value


cdef class Subtrees(Counting):
    """`x` and `y` are (nodes, spans) from `index_productions`, in one vocabulary."""

    cdef const uint8_t[::1] x_nodes, y_nodes
    cdef const int64_t[:, ::1] x_spans, y_spans
    cdef double decay
    cdef bint co_rooted

    def __init__(self, x, y, double decay, bint co_rooted):
        self.x_nodes, self.x_spans = x
        self.y_nodes, self.y_spans = y
        self.decay, self.co_rooted = decay, co_rooted
        left, right = (np.diff(spans).sum() / max(len(spans), 1) for _, spans in (x, y))
        # A group shares the look-up of each node. About one pair of nodes in 64 is a match.
        lookups = 1 + (left + right) / 20 + (0 if co_rooted else left * right / 64)
        self.describe(self.x_spans.shape[0], self.y_spans.shape[0], 8, x is y,
                      lookups * rates.GATHER)
        self.side = 384

    cdef inline Py_ssize_t y_size(self, Py_ssize_t j) noexcept nogil:
        return self.y_spans[j, 1] - self.y_spans[j, 0]

    cdef bint fill(self, Tile* tile, char* out, Worker* worker) noexcept nogil:
        cdef Py_ssize_t col = tile.col, end = tile.col + tile.cols, depth = worker.depth
        cdef Py_ssize_t stop, size, i
        cdef Group group
        while col < end:
            stop, size = col + 1, self.y_size(col)
            if size <= LONE_NODES:
                while stop < end and size < GROUP_NODES and self.y_size(stop) <= LONE_NODES:
                    size += self.y_size(stop)
                    stop += 1
            worker.depth = depth
            if self.index(col, stop, size, &group, worker):
                return True
            for i in range(stop - tile.row if self.is_diagonal(tile) else tile.rows):
                if self.fill_row(tile.row + i, col, &group,
                                 <double*>out + i * tile.cols + col - tile.col, worker):
                    return True
            col = stop
        return False

    cdef bint index(self, Py_ssize_t col, Py_ssize_t stop, Py_ssize_t size, Group* group,
                    Worker* worker) noexcept nogil:
        """List the `size` nodes of these trees by production and by context."""
        cdef Py_ssize_t n_ranges = 2, j, k, total = 0
        cdef const Node* nodes
        group.n_trees, group.longest, group.shift = stop - col, 0, 31
        while n_ranges < 3 * size:
            n_ranges, group.shift = 2 * n_ranges, group.shift - 1
        group.ranges = <Range*>scratch(worker, n_ranges * sizeof(Range))
        group.matches = <Match*>scratch(worker, 2 * size * sizeof(Match))
        cdef int32_t* all_places = <int32_t*>scratch(worker, 2 * size * sizeof(int32_t))
        cdef int32_t* places = all_places
        if group.ranges == NULL or group.matches == NULL or places == NULL:
            return True
        if clear(worker, group.ranges, n_ranges * sizeof(Range)):
            return True
        for j in range(col, stop):
            nodes = <const Node*>&self.y_nodes[0] + self.y_spans[j, 0]
            for k in range(self.y_size(j)):
                if cancelled_at(worker, k):
                    return True
                places[2 * k] = enter(group, nodes[k].production)
                places[2 * k + 1] = enter(group, nodes[k].context)
            places += 2 * self.y_size(j)
        for k in range(n_ranges):
            group.ranges[k].start = total
            total += group.ranges[k].size
            group.longest = max(group.longest, group.ranges[k].size)
        places = all_places
        for j in range(col, stop):
            nodes = <const Node*>&self.y_nodes[0] + self.y_spans[j, 0]
            for k in range(self.y_size(j)):
                if cancelled_at(worker, k):
                    return True
                group.matches[find(group, nodes[k].production).start + places[2 * k]].place = (
                    j - col)
                if nodes[k].parent >= 0:
                    group.matches[find(group, nodes[k].context).start + places[2 * k + 1]] = Match(
                        places[2 * k], places[2 * nodes[k].parent])
            places += 2 * self.y_size(j)
        return False

    cdef bint fill_row(self, Py_ssize_t row, Py_ssize_t col, Group* group, double* out,
                       Worker* worker) noexcept nogil:
        cdef Py_ssize_t j, depth = worker.depth
        cdef bint overflows = False
        cdef Wide* wide
        if cancelled(worker) or count_fragments(self, row, group, out, worker):
            return True
        for j in range(group.n_trees):
            overflows |= out[j] == INFINITY
        if overflows:
            worker.depth = depth
            wide = <Wide*>scratch(worker, group.n_trees * sizeof(Wide))
            if wide == NULL or count_fragments(self, row, group, wide, worker):
                return True
            for j in range(group.n_trees):
                out[j] = self.report(wide[j], row, col + j)
        elif self.is_shifted or self.gives_exponents:
            for j in range(group.n_trees):
                out[j] = self.report(Wide(out[j]), row, col + j)
        worker.depth = depth
        return False


cdef bint count_fragments(Subtrees self, Py_ssize_t tree, Group* group, number* totals,
                          Worker* worker) noexcept nogil:
    """One tree of x against each tree of the group."""
    cdef const Node* nodes = <const Node*>&self.x_nodes[0] + self.x_spans[tree, 0]
    cdef Py_ssize_t n = self.x_spans[tree, 1] - self.x_spans[tree, 0]
    cdef Py_ssize_t k, m, n_rows = 2, work = 0, longest = group.longest
    # Short partial sums keep rounding from growing with the size of the trees.
    cdef Py_ssize_t period_mask = 255 if group.n_trees == 1 else 31
    for k in range(n):
        n_rows = max(n_rows, nodes[k].row + 1)
    cdef number* sums = <number*>scratch(
        worker, (group.n_trees + n_rows * longest) * sizeof(number))
    if sums == NULL:
        return True
    cdef number* rows = sums + group.n_trees
    cdef number* own
    cdef number* above
    cdef number one
    cdef Range found
    cdef Match* matches
    one = 1.0
    set_all(totals, group.n_trees, 0)
    set_all(sums, group.n_trees, 0)
    for k in range(n):
        own, found = rows + nodes[k].row * longest, find(group, nodes[k].production)[0]
        matches, work = group.matches + found.start, work + found.size + 1
        if nodes[k].is_lowest:
            set_all(own, found.size, self.decay)
        if k == n - 1 or not self.co_rooted:
            if group.n_trees == 1:
                sums[0] = sums[0] + pairwise_sum(own, found.size)
            else:
                for m in range(found.size):
                    sums[matches[m].place] = sums[matches[m].place] + own[m]
            if k & period_mask == period_mask or k == n - 1:
                for m in range(group.n_trees):
                    totals[m] = totals[m] + sums[m]
                set_all(sums, group.n_trees, 0)
        if k == n - 1:
            break
        above = rows + nodes[nodes[k].parent].row * longest
        if nodes[k].is_first_child:
            set_all(above, find(group, nodes[nodes[k].parent].production).size, self.decay)
        found = find(group, nodes[k].context)[0]
        matches = group.matches + found.start
        for m in range(found.size):
            above[matches[m].parent_place] = (
                above[matches[m].parent_place] * (one + own[matches[m].place]))
        if work > POLL_MATCHES:
            work = 0
            if cancelled(worker):
                return True
    return False
