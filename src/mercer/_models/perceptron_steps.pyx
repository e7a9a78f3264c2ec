"""The perceptron's sequential loop, over one block of samples."""

cimport numpy as cnp

cnp.import_array()


cdef double* doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    if array.dtype != "float64" or array.size != size or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError("The perceptron's arrays are contiguous float64, of matching sizes.")
    return <double*>cnp.PyArray_DATA(array)


def learn_block(cnp.ndarray gram, cnp.ndarray signs, cnp.ndarray scores, cnp.ndarray bias,
                cnp.ndarray steps, cnp.ndarray is_support, Py_ssize_t room):
    """Visit the samples in order, and return how many were visited.

    `scores` holds K a for each sample and class, and `bias` holds b: both follow the updates.
    Each mistake writes its sign to `steps`. The loop ends early, after the mistake that makes more
    than `room` new support vectors.
    """
    cdef Py_ssize_t n = signs.shape[0], classes = signs.shape[1], i = 0, j, c
    cdef double* k = doubles(gram, n * n)
    cdef double* y = doubles(signs, n * classes)
    cdef double* f = doubles(scores, n * classes)
    cdef double* b = doubles(bias, classes)
    cdef double* taken = doubles(steps, n * classes)
    cdef double* known = doubles(is_support, n)
    cdef double sign
    cdef bint erred
    with nogil:
        while i < n and room >= 0:
            erred = False
            for c in range(classes):
                sign = y[i * classes + c]
                if sign * (f[i * classes + c] + b[c]) <= 0:
                    erred = True
                    taken[i * classes + c] = sign
                    b[c] += sign
                    for j in range(i + 1, n):
                        f[j * classes + c] += sign * k[i * n + j]
            room -= erred and not known[i]
            i += 1
    return i
