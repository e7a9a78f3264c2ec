from mercer._engine.signals cimport STEPS_PER_LOOK


cdef struct Tile:
    Py_ssize_t row, rows, col, cols
    Py_ssize_t i, j  # its place in the grid of tiles
    Py_ssize_t turn  # how many earlier tiles write to the same block of the result


cdef enum Order:
    BY_ROWS  # turns count along a column of tiles
    BY_ROUNDS  # turns count along a row, and no two tiles of a round share a block
    DIAGONAL


cdef struct Buffer:
    char* memory
    Py_ssize_t size


cdef struct Worker:
    void* run
    bint leads
    # Scratch is a stack. Whoever takes from it in a loop restores `depth` on each round.
    Py_ssize_t depth, n_buffers
    Buffer* buffers


# Whatever takes a Worker and returns a bint returns True to mean "stop": the run has failed.
cdef char* scratch(Worker* worker, Py_ssize_t size) noexcept nogil
cdef bint fail(Worker* worker, object error) noexcept
cdef bint overflowed(Worker* worker) noexcept nogil
cdef bint cancelled(Worker* worker) noexcept nogil
cdef bint clear(Worker* worker, void* memory, Py_ssize_t size) noexcept nogil
cdef bint await_turn(Worker* worker, Py_ssize_t* counter, Py_ssize_t turn) noexcept nogil
cdef void end_turn(Py_ssize_t* counter) noexcept nogil


cdef class Job:
    cdef readonly Py_ssize_t n_rows, n_cols, tile_rows, tile_cols
    cdef readonly double seconds
    cdef readonly bint uses_blas, serial
    cdef Order order
    cdef bint upper
    cdef Py_ssize_t grid_rows, grid_cols
    cdef Py_ssize_t* turns

    cdef void lay_out(self, Py_ssize_t n_rows, Py_ssize_t n_cols, Py_ssize_t tile_rows,
                      Py_ssize_t tile_cols, Order order, bint upper) noexcept
    cdef Py_ssize_t n_tasks(self) noexcept nogil
    cdef bint locate(self, Py_ssize_t task, Tile* tile) noexcept nogil
    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil


cdef inline bint cancelled_at(Worker* worker, size_t step) noexcept nogil:
    """`cancelled`, for a loop whose steps are too short to ask on each."""
    return (step + 1) % STEPS_PER_LOOK == 0 and cancelled(worker)


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b
