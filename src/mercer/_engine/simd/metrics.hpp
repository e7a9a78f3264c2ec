// Metrics of all pairs of two blocks of rows: directly, and the loops around the BLAS expansion.
#pragma once
#include "arrays.hpp"
#include "terms.hpp"

namespace {

// Sums restart after this many features, which bounds float32 rounding and keeps panels in L1.
constexpr Index kDepth = 128;
constexpr Index kPackedBytes = 16384;

template <class T, MercerTerm Term, bool Scaled, int Rows>
INLINE void sweep_panels(Strided<T> x, const T* packed, Index cols, Index depth, const T* scales,
                         bool add, T* out, Index stride) {
  constexpr Index width = 2 * kLanes<T>;
  Index j = 0;
  for (; j + width <= cols; j += width)
    register_block<T, Term, Scaled, Rows, 2>(x, packed + j * depth, width, depth, scales, add, out + j, stride);
  if (j == cols) return;
  T edge[Rows][width];
  register_block<T, Term, Scaled, Rows, 2>(x, packed + j * depth, width, depth, scales, false, edge[0], width);
  for (int r = 0; r < Rows; ++r)
    for (Index c = j; c < cols; ++c) out[r * stride + c] = edge[r][c - j] + (add ? out[r * stride + c] : 0);
}

template <class T, MercerTerm Term, bool Scaled>
void packed_metric(MercerMatrix x, MercerMatrix y, const T* scales, bool upper, T* out) {
  constexpr Index width = 2 * kLanes<T>;
  // Terms that need a constant or a second temporary leave fewer registers for sums.
  constexpr int rows = !Scaled && (Term == TERM_DOT || Term == TERM_SQUARED || Term == TERM_MIN) ? 6 : 4;
  alignas(64) T packed[kPackedBytes / sizeof(T)];
  const Index chunks = (x.cols + kDepth - 1) / kDepth, chunk = (x.cols + chunks - 1) / chunks;
  const Index group = kPackedBytes / sizeof(T) / (chunk * width) * width;
  for (Index k = 0; k < x.cols; k += chunk) {
    const Index depth = smaller(chunk, x.cols - k);
    const T* chunk_scales = Scaled ? scales + k : nullptr;
    for (Index j = 0; j < y.rows; j += group) {
      const Index cols = smaller(group, y.rows - j);
      for (Index p = 0; p < cols; p += width) {
        if (cols - p < width) __builtin_memset(packed + p * depth, 0, depth * width * sizeof(T));
        T* from = (T*)y.data + (j + p) * y.stride + k;
        transpose<T>({from, smaller(width, cols - p), depth, y.stride}, packed + p * depth, width);
      }
      const Index end = upper ? j + cols : x.rows;
      for (Index i = 0; i < end;) {
        const Index skip = upper && i > j ? (i - j) / width * width : 0;
        Strided<T> left = {(const T*)x.data + i * x.stride + k, x.stride, 1};
        const T* panels = packed + skip * depth;
        T* to = out + i * y.rows + j + skip;
        if (i + rows <= end) {
          sweep_panels<T, Term, Scaled, rows>(left, panels, cols - skip, depth, chunk_scales, k, to, y.rows);
          i += rows;
        } else {
          sweep_panels<T, Term, Scaled, 1>(left, panels, cols - skip, depth, chunk_scales, k, to, y.rows);
          i += 1;
        }
      }
    }
  }
}

template <class T, MercerTerm Term, bool Scaled>
void scaled_metric(MercerMatrix x, MercerMatrix y, const T* scales, bool upper, T* out) {
  // Packing cannot pay for itself against one or two long rows, or for one pair.
  if (smaller(x.rows, y.rows) > 2 || (x.cols < 4 * kLanes<T> && x.rows * y.rows > 1))
    return packed_metric<T, Term, Scaled>(x, y, scales, upper, out);
  for (Index j = 0; j < y.rows; ++j)
    for (Index i = 0; i < x.rows; ++i)
      out[i * y.rows + j] =
          pair_sum<T, Term, Scaled>((const T*)x.data + i * x.stride, (const T*)y.data + j * y.stride, scales, x.cols);
}

template <class T, MercerTerm Term>
void metric(MercerMatrix x, MercerMatrix y, const void* scales, bool upper, void* out) {
  if constexpr (Term == TERM_SQUARED || Term == TERM_L1)
    if (scales) return scaled_metric<T, Term, true>(x, y, (const T*)scales, upper, (T*)out);
  scaled_metric<T, Term, false>(x, y, nullptr, upper, (T*)out);
}

template <class T>
void shift(MercerMatrix x, const void* centre_data, const void* scales_data, void* out, double* norms) {
  const T *centre = (const T*)centre_data, *scales = (const T*)scales_data;
  for (Index i = 0; i < x.rows; ++i) {
    const T* from = (const T*)x.data + i * x.stride;
    T* to = (T*)out + i * x.cols;
    Batch<T> squares = {};
    Index k = 0;
    while (k + kBatch * kLanes<T> <= x.cols) EACH(b) {
      // The rows come from memory, in pieces too short for the hardware to prefetch.
      __builtin_prefetch(from + 2 * x.stride + k);
      Vec<T> value = load(from + k) - load(centre + k);
      if (scales) value *= load(scales + k);
      store(to + k, value);
      squares.at[b] += value * value;
      k += kLanes<T>;
    }
    double norm = sum_lanes<T>((squares.at[0] + squares.at[1]) + (squares.at[2] + squares.at[3]));
    for (; k < x.cols; ++k) {
      to[k] = (from[k] - centre[k]) * (scales ? scales[k] : 1);
      norm += double(to[k]) * to[k];
    }
    norms[i] += norm;
  }
}

template <class T> Index expand(void* row_data, Index n, double x_norm, const void* y_norms, double ratio) {
  T* __restrict row = (T*)row_data;
  const T own = x_norm, share = ratio;
  typename Format<T>::Word cancelled = 0;
  for (Index j = 0; j < n; ++j) {
    T norms = own + ((const T*)y_norms)[j], distance = norms + row[j];
    bool trusted = distance > share * norms;  // false too where a norm overflowed
    row[j] = trusted ? distance : T(-1);
    cancelled += !trusted;
  }
  return cancelled;
}

template <class T> void repair(void* row_data, const void* x, MercerMatrix y, const void* scales) {
  T* row = (T*)row_data;
  for (Index j = 0; j < y.rows; ++j) {
    if (row[j] >= 0) continue;
    const T* other = (const T*)y.data + j * y.stride;
    row[j] = scales ? pair_sum<T, TERM_SQUARED, true>((const T*)x, other, (const T*)scales, y.cols)
                    : pair_sum<T, TERM_SQUARED, false>((const T*)x, other, nullptr, y.cols);
  }
}

}  // namespace
