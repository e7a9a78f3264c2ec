// Compiled for the baseline, since it runs before anything is known of the CPU.
#include <string.h>

#include "loops.h"

using Loader = void(MercerLoops*, MercerLoops*);
Loader mercer_load_baseline, mercer_load_avx2, mercer_load_avx512;

static Loader* find_loader(const char* isa) {
#if defined(__x86_64__)
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl");
  if (avx2 && !strcmp(isa, "avx2")) return mercer_load_avx2;
  if (avx512 && !strcmp(isa, "avx512")) return mercer_load_avx512;
#endif
  return strcmp(isa, "baseline") ? nullptr : mercer_load_baseline;
}

bool mercer_load_loops(const char* isa, MercerLoops* float32, MercerLoops* float64) {
  Loader* loader = find_loader(isa);
  if (loader) loader(float32, float64);
  return loader;
}
