// The driver's team of threads, and the BLAS limits that each thread has for itself.
// It also builds without OpenMP. It has state, so only the driver may include it.
#pragma once
#include <algorithm>
#include <cstddef>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "thread_room.hpp"

namespace mercer {

#ifdef _OPENMP
constexpr bool has_openmp = true;
inline bool is_in_team() { return omp_in_parallel(); }
inline int runtime_limit() { return omp_get_max_threads(); }
inline int thread_number() { return omp_get_thread_num(); }
#else
constexpr bool has_openmp = false;
inline bool is_in_team() { return false; }
inline int runtime_limit() { return 1; }
inline int thread_number() { return 0; }
#endif

// A forked child would wait for ever on the parent's pool. GCC's runtime can dismiss the pool first.
// That call only puts LLVM's threads to sleep, but the child can ask that runtime whether it had any.
#ifdef MERCER_CAN_PAUSE
constexpr bool pool_outlives_fork = false;
inline void dismiss_threads() { omp_pause_resource_all(omp_pause_soft); }
#else
constexpr bool pool_outlives_fork = has_openmp;
inline void dismiss_threads() {}
#endif

inline bool pool_is_lost = false;

struct BlasLimit {
  int (*get)();
  int (*set)(int);
  bool set_returns_previous;  // MKL's does, and tells "follow the global limit" from a number
};

constexpr int MAX_BLAS_LIMITS = 8;
inline BlasLimit blas_limits[MAX_BLAS_LIMITS];
inline int n_blas_limits = 0;

struct Hold {
  int depth, n_limits;
  int runtime_limit;  // from before the hold, as the limit of OpenBLAS on OpenMP is the runtime's
  int counts[MAX_BLAS_LIMITS], previous[MAX_BLAS_LIMITS];
};
inline thread_local Hold hold;

inline void add_blas_limit(std::size_t getter, std::size_t setter, bool setter_returns_previous) {
  if (n_blas_limits == MAX_BLAS_LIMITS) return;
  blas_limits[n_blas_limits] = {reinterpret_cast<int (*)()>(getter), reinterpret_cast<int (*)(int)>(setter),
                                setter_returns_previous};
  __atomic_fetch_add(&n_blas_limits, 1, __ATOMIC_RELEASE);
}

inline bool holds_blas() { return hold.depth > 0; }

inline bool hold_blas() {
  if (hold.depth++) return false;
  hold.n_limits = __atomic_load_n(&n_blas_limits, __ATOMIC_ACQUIRE);
  hold.runtime_limit = hold.n_limits ? runtime_limit() : 0;
  // All are read before any is set, because two libraries may share a limit.
  for (int k = 0; k < hold.n_limits; ++k) hold.counts[k] = blas_limits[k].get();
  for (int k = 0; k < hold.n_limits; ++k) {
    int returned = blas_limits[k].set(1);
    hold.previous[k] = blas_limits[k].set_returns_previous ? returned : hold.counts[k];
  }
  return true;
}

inline bool release_blas() {
  if (--hold.depth) return false;
  if (!pool_is_lost)
    for (int k = hold.n_limits; k--;) blas_limits[k].set(hold.previous[k]);
  return true;
}

// Accelerate's count is 1 for one thread, and 0 for many.
inline void allow_blas(int threads) {
  for (int k = 0; k < hold.n_limits; ++k)
    blas_limits[k].set(threads == 1 || pool_is_lost ? 1 : std::min(threads, hold.counts[k]));
}

inline void abandon_threads() {
  pool_is_lost = true;
  for (int k = 0; k < n_blas_limits; ++k) blas_limits[k].set(1);
}

inline int openmp_limit() {
  if (pool_is_lost || is_in_team()) return 1;
  return holds_blas() && hold.n_limits ? hold.runtime_limit : runtime_limit();
}

inline void in_parallel(int threads, bool uses_blas, void (*work)(void*, int), void* state) {
  threads = pool_is_lost ? 1 : threads_that_fit(threads, uses_blas);
  auto take_part = [=](int thread) {
    // BLAS does not see that it is called from a team, unless it shares our runtime.
    if (uses_blas) hold_blas();
    work(state, thread);
    if (uses_blas) release_blas();
  };
  if (threads == 1) return take_part(0);
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
#endif
  take_part(thread_number());
}

}  // namespace mercer
