// Compiled for the baseline, since it runs before anything is known of the CPU.
#include <string.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "loops.h"

using Loader = void(MercerLoops*, MercerLoops*);
Loader mercer_load_baseline, mercer_load_avx2, mercer_load_avx512;

#if defined(__x86_64__)
// Whether the CPU has FMA and these features of leaf 7, and the system saves these registers.
// __builtin_cpu_supports would need a runtime library that clang-cl does not link.
static bool supports(unsigned features, unsigned registers) {
  constexpr unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA;
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) return false;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || (b & features) != features) return false;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & registers) == registers;
}
#endif

static Loader* find_loader(const char* isa) {
#if defined(__x86_64__)
  constexpr unsigned ymm = 0x06, zmm = 0xe6;
  constexpr unsigned avx512 = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512VL;
  if (!strcmp(isa, "avx2") && supports(bit_AVX2, ymm)) return mercer_load_avx2;
  if (!strcmp(isa, "avx512") && supports(avx512, zmm)) return mercer_load_avx512;
#endif
  return strcmp(isa, "baseline") ? nullptr : mercer_load_baseline;
}

bool mercer_load_loops(const char* isa, MercerLoops* float32, MercerLoops* float64) {
  Loader* loader = find_loader(isa);
  if (loader) loader(float32, float64);
  return loader;
}
