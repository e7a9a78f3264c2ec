cdef extern from "team.hpp" namespace "mercer" nogil:
    const bint has_openmp, pool_outlives_fork
    const size_t BLAS_BUFFER_BYTES
    int openmp_limit()
    int threads_that_fit(int wanted, bint uses_blas)
    void in_parallel(int threads, bint uses_blas, void (*work)(void*, int) noexcept nogil,
                     void* state)
    void dismiss_threads()
    void abandon_threads()
    void add_blas_limit(size_t getter, size_t setter, bint setter_returns_previous)
    bint hold_blas()
    bint release_blas()
    bint holds_blas()
    void allow_blas(int threads)
