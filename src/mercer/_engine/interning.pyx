"""Small integer codes for labels, and for sequences of such codes."""

import copy

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, uint64_t

from mercer._engine.signals cimport check_signals

from mercer._engine.copying import copied

cnp.import_array()

cdef size_t SLOTS_AT_ONCE = 1 << 18  # cleared between two looks at Ctrl-C


cpdef object as_label(object value):
    """The value in a form that hashes by its content, which a tensor does not."""
    if value is None or isinstance(value, (str, int, float, bytes, np.generic)):
        return value
    if hasattr(value, "as_py"):  # Arrow
        value = value.as_py()
    elif hasattr(value, "tolist") and not isinstance(value, memoryview):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return tuple([as_label(part) for part in value])
    return bytes(value) if isinstance(value, (bytearray, memoryview)) else value


cdef class Vocabulary:
    """Equal things get equal codes. It extends the `known` vocabulary without changing that."""

    def __init__(self, Vocabulary known=None):
        self.known, self.labels = known, {}
        self.size = 0 if known is None else known.size
        self.slots.assign(64, Slot(0, 0, -1, 0))

    cdef int32_t label(self, object label) except -1:
        if type(label) is not str and type(label) is not int:
            label = as_label(label)
        code = self.labels.get(label)
        if code is None:
            if type(label) not in (str, int, object) and copy.deepcopy(label) != label:
                # A fitted model holds copies, which no query would ever match.
                raise ValueError(f"the label {label!r} does not equal a copy of itself.")
            if self.known is not None:
                code = self.known.labels.get(label)
            self.labels[label] = code = self.new_code() if code is None else code
        return code

    cdef int32_t sequence(self, const int32_t* key, Py_ssize_t size) except -1:
        cdef uint64_t mixed = size
        cdef Py_ssize_t k
        cdef Slot* slot
        for k in range(size):
            mixed = ((mixed ^ mixed >> 29) + <uint32_t>key[k]) * 0x9E3779B97F4A7C15ULL
        if self.known is not None:
            slot = self.known.find(key, size, mixed >> 32)
            if slot.code >= 0:
                return slot.code
        if 2 * self.n_sequences >= <Py_ssize_t>self.slots.size():
            self.grow()
        slot = self.find(key, size, mixed >> 32)
        if slot.code < 0:
            slot[0] = Slot(mixed >> 32, size, self.new_code(), self.keys.size())
            for k in range(size):
                self.keys.push_back(key[k])
            self.n_sequences += 1
        return slot.code

    cdef int32_t new_code(self) except -1:
        if self.size == INT32_MAX:
            raise ValueError(f"The samples have more than {INT32_MAX:,} distinct parts.")
        check_signals(self.size)
        self.size += 1
        return self.size - 1

    cdef Slot* find(self, const int32_t* key, Py_ssize_t size, uint32_t hash) noexcept:
        """The key's slot, or the empty one where it belongs."""
        cdef size_t place = hash
        cdef Py_ssize_t k
        cdef Slot* slot
        while True:
            slot = &self.slots[place & (self.slots.size() - 1)]
            if slot.code < 0:
                return slot
            if slot.hash == hash and slot.size == size:
                k = 0
                while k < size and self.keys[slot.start + k] == key[k]:
                    k += 1
                if k == size:
                    return slot
            place += 1

    cdef int grow(self) except -1:
        """Double the table. If Ctrl-C comes first, the old one stays whole."""
        cdef vector[Slot] larger
        cdef size_t k, size = 2 * self.slots.size()
        larger.reserve(size)
        while larger.size() < size:
            PyErr_CheckSignals()
            larger.resize(min(size, larger.size() + SLOTS_AT_ONCE), Slot(0, 0, -1, 0))
        for k in range(self.slots.size()):
            check_signals(k)
            if self.slots[k].code >= 0:
                empty_slot(larger, self.slots[k].hash)[0] = self.slots[k]
        self.slots.swap(larger)
        return 0


cdef inline Slot* empty_slot(vector[Slot]& slots, size_t place) noexcept:
    while slots[place & (slots.size() - 1)].code >= 0:
        place += 1
    return &slots[place & (slots.size() - 1)]


cdef object as_array(const void* data, Py_ssize_t size, object dtype):
    """A copy of a C++ vector's contents."""
    cdef cnp.npy_intp length = size
    view = cnp.PyArray_SimpleNewFromData(1, &length, np.dtype(dtype).num, <void*>data)
    return copied(view, dtype)
