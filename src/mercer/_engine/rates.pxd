# Seconds on one thread. `_runtime/rates.py` defines each of them, under the same name.
cdef struct Rates:
    double MULTIPLY, SPARSE_MULTIPLY, ARRAY_PASS, CALLBACK_ENTRY, THREAD_WAKE
    double READ, TILE_PASS, GATHER
    double VECTOR_ADD, ARITHMETIC, ELEMENTARY_FUNCTION, SPECIAL_FUNCTION, LOOP_STEP, COMPILED_CALL


cdef Rates rates


# A float32 counts as half a float64.
cdef inline double multiply_seconds(int itemsize, double multiplications) noexcept nogil:
    return multiplications * itemsize / 8 * rates.MULTIPLY


cdef inline double memory_seconds(double n_bytes) noexcept nogil:
    return n_bytes / 8 * rates.READ
