from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector


cdef struct Slot:
    uint32_t hash
    int32_t size, code
    int64_t start


cpdef object as_label(object value)


cdef class Vocabulary:
    cdef Vocabulary known
    cdef readonly dict labels
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t n_sequences
    cdef vector[Slot] slots
    cdef vector[int32_t] keys

    cdef int32_t label(self, object label) except -1
    cdef int32_t sequence(self, const int32_t* key, Py_ssize_t size) except -1
    cdef int32_t new_code(self) except -1
    cdef Slot* find(self, const int32_t* key, Py_ssize_t size, uint32_t hash) noexcept
    cdef int grow(self) except -1


cdef object as_array(const void* data, Py_ssize_t size, object dtype)
