"""Reads trees, as bracketed text or nested tuples, without recursion."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from mercer._engine.interning cimport Vocabulary, as_array
from mercer._engine.signals cimport check_signals

cdef Py_ssize_t MAX_NODES = 50_000_000


def read_trees(list trees, str name, Vocabulary vocabulary):
    """Every node's label and parent, parents first, and where each tree starts.

    A parent is a position within the tree, and -1 for the root.
    """
    cdef Reader reader = Reader(vocabulary)
    cdef int64_t[::1] starts = np.zeros(len(trees) + 1, np.int64)
    cdef Py_ssize_t i
    for i, tree in enumerate(trees):
        try:
            reader.read(tree)
        except TypeError as error:
            raise TypeError(f"{name}[{i}] is not a tree: {error}") from None
        except ValueError as error:
            raise ValueError(f"{name}[{i}] is not a valid tree: {error}") from None
        starts[i + 1] = reader.labels.size()
    return (
        as_array(reader.labels.data(), reader.labels.size(), np.int32),
        as_array(reader.parents.data(), reader.parents.size(), np.int32),
        starts.base,
    )


cdef inline bint is_space(Py_UCS4 letter) noexcept:
    return letter.isspace() or letter == 0xFEFF  # a file's byte order mark


cdef inline Py_ssize_t after_spaces(str text, Py_ssize_t at) except -1:
    while at < len(text) and is_space(text[at]):
        at += 1
    return at


cdef inline Py_ssize_t after_word(str text, Py_ssize_t at, bint escapes) except -1:
    while at < len(text) and text[at] not in "()" and not is_space(text[at]):
        at += 2 if escapes and text[at] == "\\" and text[at + 1:at + 2] in ("(", ")") else 1
    return at


cdef class Reader:
    cdef Vocabulary vocabulary
    cdef vector[int32_t] labels, parents
    cdef Py_ssize_t root

    def __init__(self, Vocabulary vocabulary):
        self.vocabulary = vocabulary

    cdef int read(self, tree) except -1:
        self.root = self.labels.size()
        if isinstance(tree, (bytes, bytearray)):
            return self.read_text(tree.decode())
        if isinstance(tree, str):
            return self.read_text(str(tree))
        if isinstance(tree, (tuple, list)):
            return self.read_nested(tree)
        raise TypeError(f"expected bracketed text or nested tuples, not {type(tree).__name__}.")

    cdef int32_t add(self, label, int32_t parent) except -1:
        cdef Py_ssize_t node = self.labels.size() - self.root
        if node == MAX_NODES:
            raise ValueError(f"it has more than {MAX_NODES:,} nodes.")
        check_signals(self.labels.size())
        self.labels.push_back(self.vocabulary.label(label))
        self.parents.push_back(parent)
        return node

    cdef int read_text(self, str text) except -1:
        """A backslash escapes a bracket, unless the tree is whole only if it does not."""
        if "\\" in text:
            try:
                return self.parse(text, True)
            except ValueError:
                self.labels.resize(self.root)
                self.parents.resize(self.root)
        return self.parse(text, False)

    cdef int parse(self, str text, bint escapes) except -1:
        cdef Py_ssize_t at = after_spaces(text, 0), start
        cdef vector[Py_ssize_t] openings
        cdef int32_t node = -1
        cdef bint wrapped = False
        if at == len(text) or text[at] != "(":
            raise ValueError(f"expected '(' at position {at}.")
        while True:
            if text[at] == ")":
                node = self.parents[self.root + node]
                openings.pop_back()
                at += 1
            elif text[at] == "(":
                openings.push_back(at)
                start = after_spaces(text, at + 1)
                at = after_word(text, start, escapes)
                if at == start and at < len(text):
                    if node >= 0 or text[at] == ")":
                        raise ValueError(f"expected a label at position {at}.")
                    wrapped = True
                node = self.add(text[start:at], node)
            else:
                start, at = at, after_word(text, at, escapes)
                self.add(text[start:at], node)
            at = after_spaces(text, at)
            if openings.empty():
                break
            if at == len(text):
                raise ValueError(f"the '(' at position {openings.back()} is never closed.")
        if at < len(text):
            raise ValueError(f"{text[at]!r} at position {at} comes after the tree's end.")
        if wrapped:
            self.unwrap()
        return 0

    cdef void unwrap(self) noexcept:
        """Drop the root if it has just one child."""
        cdef Py_ssize_t k, end = self.labels.size()
        for k in range(self.root + 2, end):
            if self.parents[k] == 0:
                return
        for k in range(self.root + 1, end):
            self.labels[k - 1], self.parents[k - 1] = self.labels[k], self.parents[k] - 1
        self.labels.pop_back()
        self.parents.pop_back()

    cdef int read_nested(self, tree) except -1:
        cdef list pending = [(tree, -1)]
        cdef set open_lists = set()
        cdef int32_t node
        cdef Py_ssize_t first, k
        while pending:
            item, parent = pending.pop()
            if parent is None:
                open_lists.remove(id(item))
                continue
            if not isinstance(item, (tuple, list)):
                self.add(item, parent)
                continue
            if isinstance(item, list):
                if id(item) in open_lists:
                    raise ValueError("a list contains itself.")
                open_lists.add(id(item))
                pending.append((item, None))
            # NLTK's trees are lists of their children alone.
            first = not (isinstance(item, list) and hasattr(item, "label"))
            if first and (not item or isinstance(item[0], (tuple, list))):
                place = self.labels.size() - self.root
                raise ValueError(f"node {place}, in reading order, does not start with a label.")
            node = self.add(item[0] if first else item.label(), parent)
            for k in range(len(item) - 1, first - 1, -1):
                check_signals(k)
                pending.append((item[k], node))
        label = tree.label() if isinstance(tree, list) and hasattr(tree, "label") else tree[0]
        if isinstance(label, str) and not label and self.labels.size() - self.root > 2:
            self.unwrap()
        return 0
