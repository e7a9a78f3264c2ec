"""Another library's extension, which calls mercer from threads that Python does not know."""

from mercer cimport cython_api as api

cdef extern from * nogil:
    """
    #include <thread>
    #include <vector>
    static void on_threads(int count, void (*work)(void*, int), void* state) {
      std::vector<std::thread> threads;
      for (int i = 0; i < count; ++i) threads.emplace_back(work, state, i);
      for (auto& thread : threads) thread.join();
    }
    """
    void on_threads(int count, void (*work)(void*, int) noexcept nogil, void* state)

cdef enum Call:
    FILL, FILL_FLOAT, MULTIPLY, CENTER

cdef struct Task:
    Call call
    void* matrix
    void* out
    double* v
    Py_ssize_t row, rows, col, cols, stride
    int status

cdef Task[16] tasks

CALLS = {"fill": FILL, "fill_float": FILL_FLOAT, "multiply": MULTIPLY, "center": CENTER}
STATUSES = {api.OK: "ok", api.BAD_ARGUMENT: "bad argument", api.BAD_VALUE: "bad value",
            api.NO_MEMORY: "no memory", api.INTERRUPTED: "interrupted", api.FAILED: "failed"}


cdef void perform(void* state, int thread) noexcept nogil:
    cdef Task* t = <Task*>state + thread
    if t.call == FILL:
        t.status = api.fill(
            <object>t.matrix, t.row, t.rows, t.col, t.cols, <double*>t.out, t.stride)
    elif t.call == FILL_FLOAT:
        t.status = api.fill_float(
            <object>t.matrix, t.row, t.rows, t.col, t.cols, <float*>t.out, t.stride)
    elif t.call == MULTIPLY:
        t.status = api.multiply(<object>t.matrix, t.row, t.v, t.cols, <double*>t.out)
    else:
        t.status = api.center(<double*>t.out, t.rows, t.stride)


def prepare(kernel, X, Y=None, centered=False, n_threads=1):
    return api.prepare(kernel, X, Y, centered, n_threads)


def check(status, matrix=None):
    api.check(status, matrix)


def run_together(call, matrix, jobs):
    """Give each job a thread, and return the statuses. Jobs are dicts of the fields of a Task."""
    cdef int count = len(jobs)
    for i, job in enumerate(jobs):
        tasks[i] = Task(
            CALLS[call], <void*>matrix, <void*><size_t>job["out"], <double*><size_t>job["v"],
            job["row"], job["rows"], job["col"], job["cols"], job["stride"], -1)
    with nogil:
        on_threads(count, perform, &tasks[0])
    return [tasks[i].status for i in range(count)]
