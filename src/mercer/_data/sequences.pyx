"""Reads text, bytes and sequences of tokens into one array of codes."""

from collections.abc import Collection, Mapping, Set

import numpy as np

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from mercer._engine.interning cimport as_label
from mercer._engine.signals cimport check_signals

from mercer._data.containers import as_array, is_array_like

cdef Py_ssize_t TOKENS_AT_ONCE = 65536  # of an array, that are turned into Python objects


def read_sequences(list items, str name, dict codes, bint learn):
    """The code of each symbol of each item, the items' lengths, and which of str and bytes occur.

    With `learn`, new symbols are added to `codes`. Without, they all get the code after its last.
    """
    cdef int64_t[::1] lengths = np.empty(len(items), np.int64)
    cdef Py_ssize_t i = 0
    cdef Reader reader
    items = list(items)
    try:
        for i in range(lengths.shape[0]):
            check_signals(i)
            items[i] = as_sequence(items[i])
            lengths[i] = length_of(items[i])
        reader = Reader(name, codes, learn, lengths.base.sum())
        for i in range(lengths.shape[0]):
            check_signals(i)
            reader.read(items[i], lengths[i])
    except TypeError as error:
        raise TypeError(
            f"{name}[{i}] must be a str, bytes or a sequence of hashable tokens: {error}."
        ) from None
    return reader.symbols.base, lengths.base, frozenset(reader.kinds)


cdef object as_sequence(item):
    if isinstance(item, (str, bytes, list, tuple)):
        return item
    if isinstance(item, bytearray) or (isinstance(item, memoryview) and item.itemsize == 1):
        return bytes(item)
    if hasattr(item, "to_pylist") or hasattr(item, "as_py"):  # Arrow
        return item.as_py() if hasattr(item, "as_py") else item.to_pylist()
    return as_array(item) if is_array_like(item) and not isinstance(item, np.generic) else item


cdef Py_ssize_t length_of(item) except -1:
    if not isinstance(item, (str, bytes, list, tuple)) and (
            isinstance(item, (Mapping, Set)) or not isinstance(item, Collection)):
        raise TypeError(f"it is of type {type(item).__name__}")
    return len(item)


cdef class Reader:
    cdef str name
    cdef dict codes
    cdef bint learn
    cdef set kinds
    cdef int32_t[::1] symbols
    cdef Py_ssize_t size, end  # of what has been read, and of the current item
    cdef vector[int32_t] characters, octets  # the code of each value seen so far, or -1

    def __init__(self, str name, dict codes, bint learn, Py_ssize_t total):
        self.name, self.codes, self.learn, self.kinds = name, codes, learn, set()
        self.symbols = np.empty(total, np.int32)
        self.octets.assign(256, -1)

    cdef int read(self, item, Py_ssize_t length) except -1:
        cdef Py_ssize_t start
        self.end += length
        if isinstance(item, str):
            self.read_text(item)
        elif isinstance(item, bytes):
            self.read_bytes(item)
        elif isinstance(item, np.ndarray):
            for start in range(0, length, TOKENS_AT_ONCE):
                self.read_tokens(item[start:start + TOKENS_AT_ONCE].tolist())
        else:
            self.read_tokens(item)
        if self.size != self.end:
            raise TypeError("it has fewer tokens than its len()")
        return 0

    cdef int read_text(self, text) except -1:
        cdef Py_ssize_t k, length = len(<str>text)
        cdef int kind = PyUnicode_KIND(text)
        cdef void* data = PyUnicode_DATA(text)
        cdef size_t point
        self.kinds.add(str)
        for k in range(length):
            point = PyUnicode_READ(kind, data, k)
            if point >= self.characters.size():
                self.characters.resize(point + 1, -1)
            if self.characters[point] < 0:
                self.characters[point] = self.code_of(chr(point))
            self.append(self.characters[point])
        return 0

    cdef int read_bytes(self, data) except -1:
        cdef const uint8_t* values = <bytes>data
        cdef Py_ssize_t k
        self.kinds.add(bytes)
        for k in range(len(<bytes>data)):
            if self.octets[values[k]] < 0:
                self.octets[values[k]] = self.code_of(values[k])
            self.append(self.octets[values[k]])
        return 0

    cdef int read_tokens(self, tokens) except -1:
        for token in tokens:
            self.append(self.code_of(token if type(token) in (str, int) else as_label(token)))
        return 0

    cdef int32_t code_of(self, symbol) except -1:
        code = self.codes.get(symbol)
        if code is None:
            if isinstance(symbol, (float, np.floating)) and symbol != symbol:
                raise ValueError(f"Input {self.name} contains NaN as a token.")
            code = len(self.codes)
            if self.learn:
                self.codes[symbol] = code
        return code

    cdef inline int append(self, int32_t code) except -1:
        if self.size == self.end:
            raise TypeError("it has more tokens than its len()")
        check_signals(self.size)
        self.symbols[self.size] = code
        self.size += 1
        return 0
