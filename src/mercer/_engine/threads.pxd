cdef extern from "threads.hpp" namespace "mercer" nogil:
    double now()
    void back_off(long attempts)
    Py_ssize_t atomic_read "mercer::atomic_read<Py_ssize_t>"(Py_ssize_t* value)
    Py_ssize_t atomic_add "mercer::atomic_add<Py_ssize_t>"(Py_ssize_t* value, Py_ssize_t step)
    void atomic_write "mercer::atomic_write<Py_ssize_t>"(Py_ssize_t* value, Py_ssize_t next)
    bint compare_and_swap "mercer::compare_and_swap<Py_ssize_t>"(
        Py_ssize_t* value, Py_ssize_t expected, Py_ssize_t next)
