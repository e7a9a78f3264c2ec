// The terms that metrics sum, and the register block that sums them.
#pragma once
#include "loops.h"
#include "vector.hpp"

namespace {

// Every term but TERM_EQUAL is 0 at (0, 0).
template <class T, MercerTerm Term, bool Scaled>
INLINE Vec<T> add_term(Vec<T> sum, Vec<T> x, Vec<T> y, Vec<T> scale) {
  Vec<T> difference = Scaled ? (x - y) * scale : x - y;
  if constexpr (Term == TERM_DOT) return sum + x * y;
  if constexpr (Term == TERM_SQUARED) return sum + difference * difference;
  if constexpr (Term == TERM_L1) return sum + absolute<T>(difference);
  if constexpr (Term == TERM_MIN) return sum + minimum(x, y);
  if constexpr (Term == TERM_EQUAL) return sum + (x == y ? splat(T(1)) : Vec<T>{});
  if constexpr (Term == TERM_CHI2) {
    constexpr T least_normal = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
    return sum + difference * (difference / (x + y + least_normal));
  }
}

template <class T> struct Strided {
  const T* data;
  Index row_stride, step;
};

// out[r, :] (+)= sum_k term(x[r, k], panel[k, :]) for Rows rows and Vectors vectors of columns.
// With `Cold`, x comes from memory, and the block of rows after this one is fetched meanwhile.
template <class T, MercerTerm Term, bool Scaled, int Rows, int Vectors, bool Cold = false>
INLINE void register_block(Strided<T> x, const T* panel, Index panel_stride, Index depth,
                           const T* scales, bool add, T* out, Index out_stride) {
  Vec<T> sums[Rows][Vectors];
  UNROLL for (int r = 0; r < Rows; ++r) UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<T>{};
  const Index ahead = x.step == 1 ? Rows * x.row_stride : 128 / sizeof(T);
  Index k = 0;
  do {
    if (Cold) __builtin_prefetch(x.data + ahead + (k & 7) * x.row_stride + k * x.step);
    Vec<T> y[Vectors], scale = Scaled ? splat(scales[k]) : Vec<T>{};
    UNROLL for (int v = 0; v < Vectors; ++v) y[v] = load(panel + k * panel_stride + v * kLanes<T>);
    UNROLL for (int r = 0; r < Rows; ++r) {
      Vec<T> value = splat(x.data[r * x.row_stride + k * x.step]);
      UNROLL for (int v = 0; v < Vectors; ++v)
        sums[r][v] = add_term<T, Term, Scaled>(sums[r][v], value, y[v], scale);
    }
  } while (++k < depth);
  UNROLL for (int r = 0; r < Rows; ++r) UNROLL for (int v = 0; v < Vectors; ++v) {
    T* to = out + r * out_stride + v * kLanes<T>;
    store(to, add ? sums[r][v] + load(to) : sums[r][v]);
  }
}

// With the lanes along the features.
template <class T, MercerTerm Term, bool Scaled>
INLINE T partial_pair_sum(const T* x, const T* y, const T* scales, Index n) {
  constexpr Index lanes = kLanes<T>;
  Batch<T> sums = {};
  Index k = 0;
  auto add = [&](Vec<T> sum, Index at) {
    return add_term<T, Term, Scaled>(sum, load(x + at), load(y + at), Scaled ? load(scales + at) : sum);
  };
  for (; k + kBatch * lanes <= n; k += kBatch * lanes) EACH(i) sums.at[i] = add(sums.at[i], k + i * lanes);
  for (; k + lanes <= n; k += lanes) sums.at[0] = add(sums.at[0], k);
  T total = sum_lanes<T>((sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]));
  for (; k < n; ++k)
    total += add_term<T, Term, Scaled>(Vec<T>{}, splat(x[k]), splat(y[k]), splat(Scaled ? scales[k] : 0))[0];
  return total;
}

template <class T> constexpr Index kPairPart = TERMS_PER_SUM * kBatch * kLanes<T>;

template <class T, MercerTerm Term, bool Scaled>
__attribute__((noinline)) T long_pair_sum(const T* x, const T* y, const T* scales, Index n) {
  T total = 0;
  for (Index k = 0; k < n; k += kPairPart<T>)
    total += partial_pair_sum<T, Term, Scaled>(x + k, y + k, Scaled ? scales + k : scales, smaller(kPairPart<T>, n - k));
  return total;
}

// The metric of one pair of rows.
template <class T, MercerTerm Term, bool Scaled>
INLINE T pair_sum(const T* x, const T* y, const T* scales, Index n) {
  if (__builtin_expect(n > kPairPart<T>, 0)) return long_pair_sum<T, Term, Scaled>(x, y, scales, n);
  return partial_pair_sum<T, Term, Scaled>(x, y, scales, n);
}

}  // namespace
