"""Picks the vector loops for this CPU, and shows arrays to them."""

import os

cimport numpy as cnp

cnp.import_array()

cdef extern from "loops.h":
    bint mercer_load_loops(const char* isa, Loops* float32, Loops* float64)

cdef Loops single_loops, double_loops


def use_isa(str name):
    """Switch instruction set. No other thread may be computing."""
    global isa
    if not mercer_load_loops(name.encode(), &single_loops, &double_loops):
        raise ValueError(f"MERCER_ISA is {name!r}, but this CPU runs only {available_isas}.")
    isa = name


available_isas = tuple([
    name for name in ("baseline", "avx2", "avx512")
    if mercer_load_loops(name.encode(), &single_loops, &double_loops)
])
isa = None
use_isa(os.environ.get("MERCER_ISA", "").lower() or max(available_isas, key=available_isas.index))


cdef Loops* loops_for(int itemsize) noexcept nogil:
    return &single_loops if itemsize == 4 else &double_loops


cpdef bint has_plain_rows(cnp.ndarray array):
    """Whether the engine can use this array where it lies."""
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array)
    return (
        array.ndim == 2
        and cnp.PyArray_TYPE(array) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
        and cnp.PyArray_ISBEHAVED_RO(array)
        and (
            cnp.PyArray_SIZE(array) == 0
            or (array.shape[1] == 1 or array.strides[1] == itemsize)
            and (array.shape[0] == 1 or array.strides[0] >= array.shape[1] * itemsize)
        )
    )


cdef Matrix as_matrix(cnp.ndarray array) except *:
    if not has_plain_rows(array):
        raise TypeError("The engine takes 2-D float32 or float64 arrays with contiguous rows.")
    cdef Py_ssize_t stride = array.strides[0] // cnp.PyArray_ITEMSIZE(array)
    return Matrix(
        cnp.PyArray_DATA(array), array.shape[0], array.shape[1],
        stride if array.shape[0] > 1 else array.shape[1],
    )


def extent(cnp.ndarray array):
    """The least and greatest of a contiguous array's values and 0. NaN if one is not finite."""
    cdef double least, greatest
    cdef Matrix flat = as_matrix(array.reshape(1, -1))
    cdef Loops* loops = loops_for(cnp.PyArray_ITEMSIZE(array))
    with nogil:
        loops.extent(flat.data, flat.cols, &least, &greatest)
    return least, greatest
