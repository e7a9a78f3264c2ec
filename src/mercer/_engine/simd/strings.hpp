// One string against a panel of others, one in each lane. The dynamic programmes advance several
// rows of their table in each sweep, which hides the latency of the running sums.
#pragma once
#include "vector.hpp"

namespace {

using Doubles = Vec<double>;
constexpr int kStrings = kLanes<double>;

// Rows past the end of the string match nothing, not even the panel's padding.
INLINE Doubles symbol_at(const int32_t* symbols, Index i, Index n) {
  return splat(i < n ? double(symbols[i]) : -2.0);
}

// Weights that fade across a long gap would become subnormal, which is very slow on some CPUs.
struct FlushSubnormals {
#if defined(__SSE2__)
  const unsigned before = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(before | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(before); }
#endif
};

// Column j holds, for each length below p, the faded weight of the matches above and left of it.
// `Levels` is p - 1, or 0 for any number: the running sums then follow the table in memory.
template <int Levels, int Rows>
void gap_weighted_rows(const int32_t* symbols, Index n, MercerPanel panel, Index any_levels,
                       double decay, double* totals) {
  const Index levels = Levels ? Levels : any_levels;
  Doubles in_registers[Rows * (Levels ? Levels : 1)];
  Doubles* running = Levels ? in_registers : (Doubles*)panel.table + panel.length * levels;
  for (Index i = 0; i < n; i += Rows) {
    Doubles own[Rows], part = {}, total = {};
    UNROLL for (int r = 0; r < Rows; ++r) own[r] = symbol_at(symbols, i + r, n);
    UNROLL for (Index k = 0; k < Rows * levels; ++k) running[k] = Doubles{};
    Doubles* column = (Doubles*)panel.table;
    for (Index j = 0; j < panel.length; ++j, column += levels) {
      const Doubles other = load(panel.symbols + j * kStrings);
      Bits<double> equal[Rows];
      Doubles shorter[Rows];
      UNROLL for (int r = 0; r < Rows; ++r) {
        equal[r] = (Bits<double>)(other == own[r]);
        shorter[r] = splat(1.0);
      }
      _Pragma("GCC unroll 8") for (Index level = 0; level < levels; ++level) {
        Doubles weight = column[level];
        UNROLL for (int r = 0; r < Rows; ++r) {
          Doubles& sum = running[level * Rows + r];
          const Doubles extended = (Doubles)(equal[r] & (Bits<double>)shorter[r]);
          shorter[r] = weight;
          weight = decay * weight + sum;
          sum = decay * sum + extended;
        }
        column[level] = weight;
      }
      Doubles complete = (Doubles)(equal[0] & (Bits<double>)shorter[0]);
      UNROLL for (int r = 1; r < Rows; ++r) complete += (Doubles)(equal[r] & (Bits<double>)shorter[r]);
      part += complete;
      if (__builtin_expect(j % TERMS_PER_SUM == TERMS_PER_SUM - 1, 0)) total += part, part = Doubles{};
    }
    store(totals, load(totals) + (total + part));
  }
}

void gap_weighted(const int32_t* symbols, Index n, MercerPanel panel, Index levels, double decay,
                  double* totals) {
  constexpr decltype(&gap_weighted) unrolled[] = {
      gap_weighted_rows<0, 2>, gap_weighted_rows<1, 4>, gap_weighted_rows<2, 3>,
      gap_weighted_rows<3, 2>, gap_weighted_rows<4, 2>, gap_weighted_rows<5, 1>,
      gap_weighted_rows<6, 1>, gap_weighted_rows<7, 1>};
  [[maybe_unused]] FlushSubnormals flush;
  unrolled[levels < 8 ? levels : 0](symbols, n, panel, levels, decay, totals);
}

// One row of counts can span more than float64 does, so each column has its own power of two as a
// unit. It holds a count, and the ratio of the last column's unit to its own.
struct ScaledCount { Doubles count, ratio; };

// Brings each count back to [1, 2). `exponents` follows the unit of the last column.
INLINE void rescale(ScaledCount* columns, Index length, double* exponents) {
  const Bits<double> one = (Bits<double>)splat(1.0), field = (Bits<double>)splat(__builtin_inf());
  Bits<double> power = one;
  for (Index j = 0; j < length; ++j) {
    const Doubles ratio = columns[j].ratio * (Doubles)power;
    power = (Bits<double>)columns[j].count & field;
    const Doubles inverse = (Doubles)(one + one - power);
    columns[j] = {columns[j].count * inverse, ratio * inverse};
  }
  for (int lane = 0; lane < kStrings; ++lane)
    exponents[lane] += (power[lane] - one[lane]) >> Format<double>::mantissa;
}

void all_subsequences(const int32_t* symbols, Index n, MercerPanel panel, double* exponents) {
  // A row multiplies a count by at most 1 + length, so 32 rows are safe below 2^31 columns.
  constexpr int rows = 4, rows_per_scale = 32;
  ScaledCount* columns = (ScaledCount*)panel.table;
  [[maybe_unused]] FlushSubnormals flush;
  for (Index i = 0; i < n; i += rows) {
    Doubles own[rows], running[rows] = {}, diagonal[rows];
    UNROLL for (int r = 0; r < rows; ++r) {
      own[r] = symbol_at(symbols, i + r, n);
      diagonal[r] = splat(1.0);
    }
    for (Index j = 0; j < panel.length; ++j) {
      const Doubles other = load(panel.symbols + j * kStrings);
      Doubles count = columns[j].count;
      UNROLL for (int r = 0; r < rows; ++r) {
        running[r] += (Doubles)((Bits<double>)(other == own[r]) & (Bits<double>)diagonal[r]);
        running[r] *= columns[j].ratio;
        diagonal[r] = count;
        count += running[r];
      }
      columns[j].count = count;
    }
    if ((i + rows) % rows_per_scale == 0 || i + rows >= n) rescale(columns, panel.length, exponents);
  }
}

void sum_tallies(const int32_t* codes, Index n, const uint16_t* tallies, Index batch, double* out,
                 Index count) {
  // AVX-512 adds 16-bit lanes only with an extension that we do not ask for.
  constexpr int bytes = MERCER_BYTES < 32 ? MERCER_BYTES : 32, vectors = 2 * TALLY_WIDTH / bytes;
  using Shorts = VectorOf<uint16_t, bytes>::type;
  int32_t totals[TALLY_WIDTH] = {};
  for (Index first = 0; first < n; first += batch) {
    Shorts sums[vectors] = {};
    for (Index k = first; k < smaller(first + batch, n); ++k)
      UNROLL for (int v = 0; v < vectors; ++v) sums[v] += ((const Shorts*)tallies)[Index(codes[k]) * vectors + v];
    uint16_t lanes[TALLY_WIDTH];
    UNROLL for (int v = 0; v < vectors; ++v) {
      const Shorts sum = sums[v];
      __builtin_memcpy(lanes + v * bytes / 2, &sum, bytes);
    }
    for (int j = 0; j < TALLY_WIDTH; ++j) totals[j] += lanes[j];
  }
  for (Index j = 0; j < count; ++j) out[j] = totals[j];
}

}  // namespace
