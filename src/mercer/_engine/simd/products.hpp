// A tile times a few columns. BLAS would spend longer packing the tile than multiplying it.
#pragma once
#include "arrays.hpp"
#include "terms.hpp"

namespace {

constexpr Index kWidestTile = 400;

template <class T, int Rows, bool Forward, bool Backward>
INLINE void matvec_rows(const T* k, Index stride, Index cols, const T* v, T* forward, const T* w, T* backward) {
  Vec<T> sums[Rows], weights[Rows];
  UNROLL for (int r = 0; r < Rows; ++r) sums[r] = Vec<T>{}, weights[r] = splat(Backward ? w[r] : 0);
  Index j = 0;
  for (; j + kLanes<T> <= cols; j += kLanes<T>) {
    Vec<T> right = Forward ? load(v + j) : Vec<T>{}, column = Backward ? load(backward + j) : Vec<T>{};
    UNROLL for (int r = 0; r < Rows; ++r) {
      Vec<T> entries = load(k + r * stride + j);
      // A stored matrix comes from memory, and short rows defeat the hardware's prefetcher.
      __builtin_prefetch(k + (r + 2 * Rows) * stride + j);
      sums[r] += entries * right;
      column += entries * weights[r];
    }
    if (Backward) store(backward + j, column);
  }
  UNROLL for (int r = 0; r < Rows; ++r) if (Forward) forward[r] = sum_lanes<T>(sums[r]);
  for (; j < cols; ++j)
    UNROLL for (int r = 0; r < Rows; ++r) {
      if (Forward) forward[r] += k[r * stride + j] * v[j];
      if (Backward) backward[j] += k[r * stride + j] * w[r];
    }
}

template <class T, bool Forward, bool Backward>
void directed_matvec(MercerMatrix k, const T* v, T* forward, const T* w, T* backward) {
  if (Backward) __builtin_memset(backward, 0, k.cols * sizeof(T));
  for (Index i = 0; i < k.rows;) {
    const T *rows = (const T*)k.data + i * k.stride, *weights = Backward ? w + i : nullptr;
    T* sums = Forward ? forward + i : nullptr;
    if (i + 6 <= k.rows) matvec_rows<T, 6, Forward, Backward>(rows, k.stride, k.cols, v, sums, weights, backward), i += 6;
    else matvec_rows<T, 1, Forward, Backward>(rows, k.stride, k.cols, v, sums, weights, backward), i += 1;
  }
}

template <class T> void matvec(MercerMatrix k, const void* v, void* forward, const void* w, void* backward) {
  auto loop = !backward ? directed_matvec<T, true, false>
              : forward ? directed_matvec<T, true, true> : directed_matvec<T, false, true>;
  loop(k, (const T*)v, (T*)forward, (const T*)w, (T*)backward);
}

// Rows of a tile times 4 columns, both ways. `v` and `backward` have those columns as their rows.
template <class T, int Rows>
INLINE void both_ways_rows(const T* k, Index stride, Index cols, const T (*v)[kWidestTile], T* forward, const T* w,
                           T (*backward)[kWidestTile]) {
  Vec<T> sums[Rows][4] = {};
  for (Index j = 0; j < cols; j += kLanes<T>) {
    Vec<T> entries[Rows];
    UNROLL for (int r = 0; r < Rows; ++r) {
      entries[r] = load(k + r * stride + j);
      __builtin_prefetch(k + (r + 2 * Rows) * stride + j);
    }
    UNROLL for (int c = 0; c < 4; ++c) {
      Vec<T> right = load(v[c] + j), column = load(backward[c] + j);
      UNROLL for (int r = 0; r < Rows; ++r) sums[r][c] += entries[r] * right, column += entries[r] * w[4 * r + c];
      store(backward[c] + j, column);
    }
  }
  UNROLL for (int r = 0; r < Rows; ++r) UNROLL for (int c = 0; c < 4; ++c) forward[4 * r + c] = sum_lanes<T>(sums[r][c]);
}

template <class T> bool both_ways(MercerMatrix k, const void* v, void* forward, const void* w, void* backward) {
  if (k.rows % 2 || k.cols % kLanes<T> || k.cols > kWidestTile) return false;
  alignas(64) T right[4][kWidestTile], totals[4][kWidestTile];
  transpose<T>({(void*)v, k.cols, 4, 4}, right, kWidestTile);
  for (int c = 0; c < 4; ++c) fill<T>(totals[c], 0, k.cols);
  for (Index i = 0; i < k.rows; i += 2)
    both_ways_rows<T, 2>((const T*)k.data + i * k.stride, k.stride, k.cols, right, (T*)forward + 4 * i,
                         (const T*)w + 4 * i, totals);
  transpose<T>({totals, 4, k.cols, kWidestTile}, backward, 4);
  return true;
}

template <int Vectors>
INLINE void add_rows_strip(const double* k, Index stride, const Index* rows, const double* weights, Index count, double* out) {
  constexpr int lanes = kLanes<double>;
  Vec<double> sums[Vectors] = {};
  // The sums come from memory, in more rows than the hardware's prefetcher follows.
  UNROLL for (int j = 0; j < Vectors * lanes; j += 8) __builtin_prefetch(out + 2 * Vectors * lanes + j, 1);
  for (Index p = 0; p < count; ++p)
    UNROLL for (int v = 0; v < Vectors; ++v) sums[v] += weights[p] * load(k + rows[p] * stride + v * lanes);
  UNROLL for (int v = 0; v < Vectors; ++v) store(out + v * lanes, load(out + v * lanes) + sums[v]);
}

void add_rows(MercerMatrix k, const Index* rows, const double* weights, Index count, double* out) {
  constexpr int lanes = kLanes<double>;
  const double* data = (const double*)k.data;
  Index j = 0;
  for (; j + 12 * lanes <= k.cols; j += 12 * lanes) add_rows_strip<12>(data + j, k.stride, rows, weights, count, out + j);
  for (; j + lanes <= k.cols; j += lanes) add_rows_strip<1>(data + j, k.stride, rows, weights, count, out + j);
  for (; j < k.cols; ++j)
    for (Index p = 0; p < count; ++p) out[j] += weights[p] * data[rows[p] * k.stride + j];
}

template <class T, int Rows, int Vectors>
void matmul_columns(Strided<T> k, Index rows, const T* v, Index v_stride, Index depth, T* out, Index stride) {
  for (Index i = 0; i < rows;) {
    Strided<T> left = {k.data + i * k.row_stride, k.row_stride, k.step};
    T* to = out + i * stride;
    if (i + Rows <= rows)
      register_block<T, TERM_DOT, false, Rows, Vectors, true>(left, v, v_stride, depth, nullptr, false, to, stride), i += Rows;
    else
      register_block<T, TERM_DOT, false, 1, Vectors>(left, v, v_stride, depth, nullptr, false, to, stride), i += 1;
  }
}

template <class T> void matmul(MercerMatrix k, bool transposed, MercerMatrix v, void* out) {
  Strided<T> left = {(const T*)k.data, transposed ? 1 : k.stride, transposed ? k.stride : 1};
  for (Index c = 0; c < v.cols;) {
    const Index remaining = (v.cols - c) / kLanes<T>, vectors = remaining == 4 ? 2 : smaller(remaining, 3);
    auto loop = vectors == 3 ? matmul_columns<T, 4, 3> : vectors == 2 ? matmul_columns<T, 6, 2> : matmul_columns<T, 8, 1>;
    loop(left, transposed ? k.cols : k.rows, (const T*)v.data + c, v.stride, v.rows, (T*)out + c, v.cols);
    c += vectors * kLanes<T>;
  }
}

}  // namespace
