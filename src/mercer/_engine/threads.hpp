// What the driver needs of OpenMP, in a form that also builds without it.
#pragma once
#include <chrono>
#include <thread>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef _WIN32
#include <unistd.h>
#endif

namespace mercer {

// A forked child would wait for ever on the parent's pool. GCC's runtime can dismiss the pool first.
// LLVM's cannot do so safely, and scikit-learn turns off its fork handlers, so the child goes without.
#if defined(_OPENMP) && defined(MERCER_CAN_PAUSE) && !defined(KMP_VERSION_MAJOR)
inline void dismiss_threads() { omp_pause_resource_all(omp_pause_soft); }
inline bool pool_is_lost() { return false; }
#elif defined(_WIN32)
inline void dismiss_threads() {}
inline bool pool_is_lost() { return false; }
#else
inline const pid_t first_process = getpid();
inline void dismiss_threads() {}
inline bool pool_is_lost() { return getpid() != first_process; }
#endif

#ifdef _OPENMP
constexpr bool has_openmp = true;
inline int openmp_limit() { return omp_in_parallel() || pool_is_lost() ? 1 : omp_get_max_threads(); }
inline int thread_number() { return omp_get_thread_num(); }
#else
constexpr bool has_openmp = false;
inline int openmp_limit() { return 1; }
inline int thread_number() { return 0; }
#endif

inline void in_parallel([[maybe_unused]] int threads, void (*work)(void*, int), void* state) {
  if (threads == 1 || pool_is_lost()) return work(state, 0);
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
#endif
  work(state, thread_number());
}

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void back_off(long attempts) {
  if (attempts < 2000) std::this_thread::yield();
  else std::this_thread::sleep_for(std::chrono::microseconds(100));
}

template <class T> T atomic_read(T* value) { return __atomic_load_n(value, __ATOMIC_ACQUIRE); }
template <class T> T atomic_add(T* value, T step) { return __atomic_fetch_add(value, step, __ATOMIC_SEQ_CST); }
template <class T> void atomic_write(T* value, T next) { __atomic_store_n(value, next, __ATOMIC_RELEASE); }
template <class T> bool compare_and_swap(T* value, T expected, T next) {
  return __atomic_compare_exchange_n(value, &expected, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

}  // namespace mercer
