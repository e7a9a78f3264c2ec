from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    # A look is cheap, and each step of a loop over a fresh table can fault in a huge page.
    STEPS_PER_LOOK = 64


cdef inline int check_signals(size_t step) except -1:
    """Lets Ctrl-C into a long loop that holds the GIL. `step` counts up from 0."""
    return PyErr_CheckSignals() if step % STEPS_PER_LOOK == 0 else 0
