// Moving, converting and scanning arrays.
#pragma once
#include "loops.h"
#include "vector.hpp"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(a < b){__VA_ARGS__})
#endif

namespace {

template <class T> INLINE void transpose_4x4(const T* from, Index from_stride, T* to, Index to_stride) {
  using Quad = typename VectorOf<T, 4 * sizeof(T)>::type;
  Quad in[4], out[4];
  UNROLL for (int i = 0; i < 4; ++i) __builtin_memcpy(&in[i], from + i * from_stride, sizeof(Quad));
  // Each precision pairs the lanes that its first shuffle can reach in one instruction.
  constexpr int p = sizeof(T) == 8 ? 2 : 1, q = 3 - p;
  Quad a = SHUFFLE(in[0], in[1], 0, 4, p, p + 4), b = SHUFFLE(in[0], in[1], q, q + 4, 3, 7);
  Quad c = SHUFFLE(in[2], in[3], 0, 4, p, p + 4), d = SHUFFLE(in[2], in[3], q, q + 4, 3, 7);
  out[0] = SHUFFLE(a, c, 0, 1, 4, 5), out[p] = SHUFFLE(a, c, 2, 3, 6, 7);
  out[q] = SHUFFLE(b, d, 0, 1, 4, 5), out[3] = SHUFFLE(b, d, 2, 3, 6, 7);
  UNROLL for (int i = 0; i < 4; ++i) __builtin_memcpy(to + i * to_stride, &out[i], sizeof(Quad));
}

template <class T> void transpose(MercerMatrix matrix, void* to_data, Index to_stride) {
  const T* from = (const T*)matrix.data;
  T* to = (T*)to_data;
  const Index rows = matrix.rows, cols = matrix.cols, stride = matrix.stride;
  Index i = 0;
  for (; i + 4 <= rows; i += 4) {
    Index j = 0;
    for (; j + 4 <= cols; j += 4)
      transpose_4x4(from + i * stride + j, stride, to + j * to_stride + i, to_stride);
    for (; j < cols; ++j)
      UNROLL for (int k = 0; k < 4; ++k) to[j * to_stride + i + k] = from[(i + k) * stride + j];
  }
  for (; i < rows; ++i)
    for (Index j = 0; j < cols; ++j) to[j * to_stride + i] = from[i * stride + j];
}

template <class T> void stream(MercerMatrix matrix, void* to_data, Index to_stride) {
  const Index bytes = matrix.cols * sizeof(T);
  for (Index i = 0; i < matrix.rows; ++i) {
    const char* from = (const char*)((const T*)matrix.data + i * matrix.stride);
    char* to = (char*)((T*)to_data + i * to_stride);
    Index k = 0;
#if defined(__SSE2__)
    // Only whole cache lines can bypass the cache. The two at the ends must be read first.
    const char* later = to + 8 * to_stride * sizeof(T);
    if ((uintptr_t)later % 64) __builtin_prefetch(later, 1);
    if ((uintptr_t)(later + bytes) % 64) __builtin_prefetch(later + bytes, 1);
    k = smaller(bytes, -(uintptr_t)to % 64);
    if (k) __builtin_memcpy(to, from, k);
    for (; k + 64 <= bytes; k += 64)
      UNROLL for (int part = 0; part < 64; part += 16)
        _mm_stream_si128((__m128i*)(to + k + part), _mm_loadu_si128((const __m128i*)(from + k + part)));
#endif
    if (k < bytes) __builtin_memcpy(to + k, from + k, bytes - k);
  }
}

template <class T> void convert(const void* from, void* to, Index n) {
  for (Index k = 0; k < n; ++k) ((T*)to)[k] = T(((const typename Format<T>::Other*)from)[k]);
}

template <class T> void fill(void* to, double value, Index n) {
  for (Index k = 0; k < n; ++k) ((T*)to)[k] = T(value);
}

template <class T> void accumulate(const void* x, double* total, Index n) {
  for (Index k = 0; k < n; ++k) total[k] += ((const T*)x)[k];
}

template <class T> double margins(const void* data, double* __restrict total, Index n) {
  constexpr Index width = kBatch * kLanes<double>;
  const T* x = (const T*)data;
  double sums[width] = {}, sum = 0;
  Index k = 0;
  for (; k + width <= n; k += width)
    for (Index i = 0; i < width; ++i) sums[i] += x[k + i], total[k + i] += x[k + i];
  for (; k < n; ++k) sum += x[k], total[k] += x[k];
  for (Index i = 0; i < width; ++i) sum += sums[i];
  return sum;
}

template <class T>
void adjust(const void* data, double row, const double* columns, bool scale, void* out, Index n) {
  const T* x = (const T*)data;
  if (scale) for (Index k = 0; k < n; ++k) ((T*)out)[k] = T(x[k] * (row * columns[k]));
  else for (Index k = 0; k < n; ++k) ((T*)out)[k] = T(x[k] - (row + columns[k]));
}

template <class T> bool all_finite(const void* data, Index n) {
  constexpr Index lanes = kLanes<T>;
  const T* x = (const T*)data;
  Bits<T> found = {};
  Index k = 0;
  for (; k + kBatch * lanes <= n; k += kBatch * lanes) {
    Batch<T> zero_or_nan;
    EACH(i) zero_or_nan.at[i] = load(x + k + i * lanes) * 0;
    found |= (Bits<T>)((zero_or_nan.at[0] + zero_or_nan.at[1]) + (zero_or_nan.at[2] + zero_or_nan.at[3]));
  }
  T total = sum_lanes<T>((Vec<T>)found);
  for (; k < n; ++k) total += x[k] * 0;
  return total == 0;
}

template <class T> void extent(const void* data, Index n, double* least, double* greatest) {
  constexpr Index lanes = kLanes<T>;
  const T* x = (const T*)data;
  Vec<T> low = {}, high = {}, zero_or_nan = {};
  for (Index k = 0; k < n; k += lanes) {
    Vec<T> v = k + lanes <= n ? load(x + k) : load_first(x + k, n - k);
    low = minimum(low, v), high = maximum(high, v), zero_or_nan += v - v;
  }
  *least = *greatest = sum_lanes<T>(zero_or_nan);
  for (int i = 0; i < lanes; ++i) {
    *least = minimum<double>(low[i], *least);
    *greatest = maximum<double>(high[i], *greatest);
  }
}

}  // namespace
