"""The one tile loop. Threads, symmetry, scratch memory, progress and Ctrl-C live here."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memset

from mercer._engine cimport team
from mercer._engine.rates cimport rates
from mercer._engine.threads cimport atomic_add, atomic_read, back_off, now

from mercer._engine import blas

cdef double POLL_SECONDS = 0.1  # between two looks at Ctrl-C and the progress bar
cdef Py_ssize_t CLEARED_AT_ONCE = 1 << 24  # bytes

has_openmp = team.has_openmp
pool_outlives_fork = team.pool_outlives_fork
BLAS_BUFFER_BYTES = team.BLAS_BUFFER_BYTES


def openmp_limit():
    """The threads that OMP_NUM_THREADS, threadpoolctl or an enclosing region leave us."""
    return team.openmp_limit()


def blas_threads_that_fit(int wanted):
    """Fewer than `wanted`, if a limit on address space leaves no room for them."""
    return team.threads_that_fit(wanted, True)


def dismiss_threads():
    """End the calling thread's pool, where the runtime can. The next job starts another."""
    team.dismiss_threads()


def abandon_threads():
    """Run on one thread from now on, and make this thread's BLAS do so."""
    team.abandon_threads()


def add_blas_limit(size_t getter, size_t setter, bint setter_returns_previous):
    """Give the addresses of a BLAS's functions for the calling thread's limit."""
    team.add_blas_limit(getter, setter, setter_returns_previous)


def hold_blas():
    """Set this thread's limits to one. Holds nest, and the outermost returns True."""
    return team.hold_blas()


def release_blas():
    """Undo one hold. True if it was the outermost."""
    return team.release_blas()


def holds_blas():
    return team.holds_blas()


def allow_blas(int n_threads):
    """Change this thread's limits during a hold, to no more than they were before it."""
    team.allow_blas(n_threads)


cdef class Run:
    cdef Job job
    cdef object progress, error
    cdef Py_ssize_t next_task, busy, stopped
    cdef double next_poll


cdef class Job:
    """Something to do for each tile of a matrix. Subclasses call `lay_out` and define `visit`."""

    cdef void lay_out(self, Py_ssize_t n_rows, Py_ssize_t n_cols, Py_ssize_t tile_rows,
                      Py_ssize_t tile_cols, Order order, bint upper) noexcept:
        self.n_rows, self.n_cols = n_rows, n_cols
        self.tile_rows, self.tile_cols = max(tile_rows, 1), max(tile_cols, 1)
        self.grid_rows = ceil_div(n_rows, self.tile_rows)
        self.grid_cols = ceil_div(n_cols, self.tile_cols)
        self.order, self.upper = order, upper

    cdef Py_ssize_t n_tasks(self) noexcept nogil:
        return self.grid_rows * (1 if self.order == DIAGONAL else self.grid_cols)

    cdef bint locate(self, Py_ssize_t task, Tile* tile) noexcept nogil:
        """Find the task's tile, and say whether it needs a visit."""
        if self.order == DIAGONAL:
            tile.i = tile.j = task
        elif self.order == BY_ROWS:
            tile.i = tile.turn = task // self.grid_cols
            tile.j = task % self.grid_cols
        else:
            tile.i = task % self.grid_rows
            tile.j = tile.turn = task // self.grid_rows
            if self.upper:
                # Round r pairs the blocks with i + j = r, so each block occurs in it once.
                tile.j = (tile.turn - tile.i + self.grid_rows) % self.grid_rows
        tile.row, tile.col = tile.i * self.tile_rows, tile.j * self.tile_cols
        tile.rows = min(self.tile_rows, self.n_rows - tile.row)
        tile.cols = min(self.tile_cols, self.n_cols - tile.col)
        return not self.upper or tile.i <= tile.j

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        return False

    def run(self, Py_ssize_t n_threads=1, progress=None):
        """Visit every tile. `progress` is called now and then with the share that is done."""
        cdef Run run = Run.__new__(Run)
        run.job, run.progress, run.next_poll = self, progress, now() + POLL_SECONDS
        n_threads = min(n_threads, self.n_tasks())
        if self.seconds < n_threads * rates.THREAD_WAKE:  # each thread must repay its waking
            n_threads = <Py_ssize_t>(self.seconds / rates.THREAD_WAKE)
        self.turns = <Py_ssize_t*>calloc(
            max(self.grid_rows, self.grid_cols) + 1, sizeof(Py_ssize_t))
        if self.turns == NULL:
            raise MemoryError()
        with nogil:
            team.in_parallel(1 if self.serial else max(n_threads, 1), self.uses_blas, work,
                             <void*>run)
        free(self.turns)
        if run.error is not None:
            try:
                raise run.error
            finally:
                run.error = None


cdef void work(void* run, int thread) noexcept nogil:
    cdef Worker worker = Worker(run, thread == 0, 0, 0, NULL)
    cdef Tile tile
    cdef Py_ssize_t task, k
    cdef long attempts = 0
    atomic_add(&(<Run>run).busy, 1)
    while not cancelled(&worker):
        task = atomic_add(&(<Run>run).next_task, 1)
        if task >= (<Run>run).job.n_tasks():
            break
        worker.depth = 0
        if (<Run>run).job.locate(task, &tile):
            (<Run>run).job.visit(&tile, &worker)
    atomic_add(&(<Run>run).busy, -1)
    for k in range(worker.n_buffers):
        free(worker.buffers[k].memory)
    free(worker.buffers)
    # Only the calling thread sees Ctrl-C, so it keeps watch until the others are done.
    while worker.leads and atomic_read(&(<Run>run).busy) and not cancelled(&worker):
        attempts += 1
        back_off(attempts)


cdef bint cancelled(Worker* worker) noexcept nogil:
    """Whether to give up. A tile that can take long asks this every few milliseconds."""
    if worker.leads and now() > (<Run>worker.run).next_poll:
        with gil:
            poll(worker)
    return atomic_read(&(<Run>worker.run).stopped) != 0


cdef void poll(Worker* worker) noexcept:
    cdef Run run = <Run>worker.run
    try:
        PyErr_CheckSignals()
        if run.progress is not None:
            run.progress(min(1.0, <double>atomic_read(&run.next_task) / max(run.job.n_tasks(), 1)))
    except BaseException as error:
        fail(worker, error)
    run.next_poll = now() + POLL_SECONDS


cdef bint fail(Worker* worker, object error) noexcept:
    """Stop the run, which then raises its first error."""
    cdef Run run = <Run>worker.run
    if run.error is None:
        run.error = error
    atomic_add(&run.stopped, 1)
    return True


cdef bint overflowed(Worker* worker) noexcept nogil:
    with gil:
        return fail(worker, ValueError("An entry of the result overflows its precision."))


cdef char* scratch(Worker* worker, Py_ssize_t size) noexcept nogil:
    """Aligned memory that lasts for this tile. NULL means that the run has failed."""
    cdef Buffer* buffer
    if worker.depth == worker.n_buffers:
        buffer = <Buffer*>realloc(worker.buffers, (worker.n_buffers + 1) * sizeof(Buffer))
        if buffer == NULL:
            return out_of_memory(worker, size)
        buffer[worker.n_buffers] = Buffer(NULL, -1)
        worker.buffers = buffer
        worker.n_buffers += 1
    buffer = &worker.buffers[worker.depth]
    if buffer.size < size:
        free(buffer.memory)
        buffer.memory = <char*>malloc(size + 64)
        buffer.size = size if buffer.memory else -1
        if buffer.memory == NULL:
            return out_of_memory(worker, size)
    worker.depth += 1
    return buffer.memory + (64 - <size_t>buffer.memory % 64)


cdef char* out_of_memory(Worker* worker, Py_ssize_t size) noexcept with gil:
    fail(worker, MemoryError(f"Cannot allocate {size:,} bytes of working memory for a tile."))
    return NULL


cdef bint clear(Worker* worker, void* memory, Py_ssize_t size) noexcept nogil:
    """Zero memory whose size grows with the samples, and so may take long."""
    while size > CLEARED_AT_ONCE:
        size -= CLEARED_AT_ONCE
        memset(<char*>memory + size, 0, CLEARED_AT_ONCE)
        if cancelled(worker):
            return True
    memset(memory, 0, size)
    return False


cdef bint await_turn(Worker* worker, Py_ssize_t* counter, Py_ssize_t turn) noexcept nogil:
    """Tiles add to a block of the result in a fixed order, so sums do not depend on threads."""
    cdef long attempts = 0
    while atomic_read(counter) < turn:
        if cancelled(worker):
            return True
        attempts += 1
        back_off(attempts)
    return False


cdef void end_turn(Py_ssize_t* counter) noexcept nogil:
    atomic_add(counter, 1)


cdef class Each(Job):
    """Calls ``function(i)`` for each i below `count`. It gains if the function drops the GIL."""

    cdef object function

    def __init__(self, function, Py_ssize_t count, double seconds):
        self.function, self.seconds, self.uses_blas = function, seconds, True
        self.lay_out(count, 1, 1, 1, BY_ROWS, False)

    def run(self, Py_ssize_t n_threads=1, progress=None):
        # NumPy's calls of BLAS do not wait at the engine's gate.
        Job.run(self, min(n_threads, blas.max_callers()), progress)

    cdef bint visit(self, Tile* tile, Worker* worker) noexcept nogil:
        with gil:
            try:
                self.function(tile.i)
            except BaseException as error:
                return fail(worker, error)
        return False
