// How many threads a limit on address space leaves room for. OpenMP ends the process when it
// cannot map a thread's stack, and OpenBLAS does when it cannot map a caller's buffer.
#pragma once
#include <cstddef>
#ifdef __linux__
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#endif

namespace mercer {

constexpr std::size_t BLAS_BUFFER_BYTES = 128 << 20;  // OpenBLAS's default on x86-64

#ifdef __linux__
constexpr std::size_t MALLOC_ARENA_BYTES = 64 << 20;  // glibc reserves one for each thread

inline std::size_t stack_bytes() {
  std::size_t bytes = 0;
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE", "KMP_STACKSIZE"}) {
    if (const char* setting = std::getenv(name)) {
      char* rest;
      std::size_t number = std::strtoull(setting, &rest, 10);
      while (*rest == ' ') ++rest;
      int unit = std::toupper(*rest);
      bytes = std::max(bytes, number << (unit == 'B' ? 0 : unit == 'M' ? 20 : unit == 'G' ? 30 : 10));
    }
  }
  return bytes;
}

inline bool is_limited(int resource) {
  rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

inline bool can_map(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

// The caller included. The runtime does not say which threads it has already, so all others count as new.
inline int threads_that_fit(int wanted, bool uses_blas) {
  if (wanted == 1 || !(is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))) return wanted;
  std::size_t buffer = uses_blas ? BLAS_BUFFER_BYTES : 0, each = stack_bytes() + MALLOC_ARENA_BYTES + buffer;
  while (wanted > 1 && !can_map(buffer + (wanted - 1) * each)) --wanted;
  return wanted;
}
#else
inline int threads_that_fit(int wanted, bool) { return wanted; }
#endif

}  // namespace mercer
