// Vectors of MERCER_BYTES bytes. All is in an anonymous namespace, and no standard template is
// used, because the linker would keep one copy of it for all instruction sets.
#pragma once
#include <stddef.h>
#include <stdint.h>
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

namespace {

using Index = ptrdiff_t;

template <class T> struct Format;
template <> struct Format<float> {
  using Word = uint32_t;
  using Other = double;
  static constexpr int mantissa = 23, bias = 127;
};
template <> struct Format<double> {
  using Word = uint64_t;
  using Other = float;
  static constexpr int mantissa = 52, bias = 1023;
};

template <class T, int Bytes> struct VectorOf { typedef T type __attribute__((vector_size(Bytes))); };
template <class T> using Vec = typename VectorOf<T, MERCER_BYTES>::type;
template <class T> using Bits = Vec<typename Format<T>::Word>;
template <class T> constexpr int kLanes = MERCER_BYTES / sizeof(T);

INLINE Index smaller(Index a, Index b) { return a < b ? a : b; }

template <class T> INLINE Vec<T> splat(T x) { return x - Vec<T>{}; }

template <class T> INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class T> INLINE void store(T* to, Vec<T> v) { __builtin_memcpy(to, &v, sizeof v); }

// Lanes past the first n are zero.
template <class T> INLINE Vec<T> load_first(const T* from, Index n) {
  T lanes[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i) lanes[i] = i < n ? from[i] : 0;
  return load(lanes);
}

template <class T> INLINE T sum_lanes(Vec<T> v) {
  T lanes[kLanes<T>];
  store(lanes, v);
  UNROLL for (int half = kLanes<T> / 2; half; half /= 2)
    UNROLL for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  return lanes[0];
}

template <class T> INLINE Vec<T> absolute(Vec<T> v) {
  return (Vec<T>)((Bits<T>)v & ~(Bits<T>)splat(T(-0.0)));
}

// Both return b if either is NaN.
template <class V> INLINE V minimum(V a, V b) { return a < b ? a : b; }
template <class V> INLINE V maximum(V a, V b) { return a > b ? a : b; }

INLINE float root(float x) { return __builtin_sqrtf(x); }
INLINE double root(double x) { return __builtin_sqrt(x); }

template <class T> INLINE Vec<T> square_root(Vec<T> v) {
  T lanes[kLanes<T>];
  store(lanes, v);
  _Pragma("GCC unroll 1") for (int i = 0; i < kLanes<T>; ++i) lanes[i] = root(lanes[i]);
  return load(lanes);
}

// Several vectors that go through a function together, so that one's latency hides behind the rest.
constexpr int kBatch = 4;
template <class T> struct Batch { Vec<T> at[kBatch]; };
#define EACH(i) UNROLL for (int i = 0; i < kBatch; ++i)

}  // namespace
