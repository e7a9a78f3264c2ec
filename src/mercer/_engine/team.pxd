cdef extern from "team.hpp" namespace "mercer" nogil:
    const bint has_openmp, pool_outlives_fork
    int openmp_limit()
    void in_parallel(int threads, bint uses_blas, void (*work)(void*, int) noexcept nogil,
                     void* state)
    void dismiss_threads()
    void abandon_threads()
    void add_blas_limit(size_t getter, size_t setter, bint setter_returns_previous)
    bint hold_blas()
    bint release_blas()
    bint holds_blas()
    void allow_blas(int threads)
