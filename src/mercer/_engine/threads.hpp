// What threads need to share work: a clock, a way to wait, and atomic operations.
#pragma once
#include <chrono>
#include <thread>

namespace mercer {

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
