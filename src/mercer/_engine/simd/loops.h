// The vector layer's whole interface: one table of loops for each instruction set and precision.
// Arrays are of the table's float type, row-major, with strides counted in elements.
#pragma once
#include <stddef.h>
#include <stdint.h>

// One step of a formula computes op(a x + b, c y + d) over a strip.
enum MercerOp {
  OP_COPY, OP_ADD, OP_MULTIPLY, OP_DIVIDE, OP_MINIMUM, OP_MAXIMUM, OP_ABS, OP_INVERSE, OP_SQRT,
  OP_DECAY2, OP_EXP2, OP_TANH,
  OP_LOG, OP_LOG1P, OP_SINPI,  // float64 tables only
  OP_COUNT
};

// A metric is the sum of one of these terms over the features.
enum MercerTerm { TERM_DOT, TERM_SQUARED, TERM_L1, TERM_CHI2, TERM_MIN, TERM_EQUAL, TERM_COUNT };

enum {
  TALLY_WIDTH = 64,
  TERMS_PER_SUM = 1024  // a longer sum of like terms is split, as its roundings would pile up
};

struct MercerAffine { double a, b, c, d; };

struct MercerMatrix {
  void* data;
  ptrdiff_t rows, cols, stride;
};

// Strings side by side, one in each lane and padded with -1, and their aligned table of results.
struct MercerPanel {
  double *symbols, *table;
  ptrdiff_t length;
};

using StepLoop = void (*)(const MercerAffine*, const void* x, const void* y, void* out, ptrdiff_t n);
using MetricLoop = void (*)(MercerMatrix x, MercerMatrix y, const void* scales, bool upper, void* out);

struct MercerLoops {
  int itemsize, lanes;
  StepLoop step[OP_COUNT];

  // out[i, j] = sum_k term(x[i, k], y[j, k]). `scales`, if not null, multiplies each difference.
  // With `upper`, entries below the diagonal may be left unwritten.
  MetricLoop metric[TERM_COUNT];

  // The distance expansion: out = (x - centre) scales, and norms += its squared rows.
  void (*shift)(MercerMatrix x, const void* centre, const void* scales, void* out, double* norms);
  // Turns a row of -2 x.y into squared distances, and each one that is at most
  // `ratio` (|x|^2 + |y|^2) into -1. Returns how many those are.
  ptrdiff_t (*expand)(void* row, ptrdiff_t n, double x_norm, const void* y_norms, double ratio);
  // Replaces each -1 in the row by the squared distance from x to that row of y.
  void (*repair)(void* row, const void* x, MercerMatrix y, const void* scales);

  // forward = k v and backward = k' w in one pass. Either output may be null.
  void (*matvec)(MercerMatrix k, const void* v, void* forward, const void* w, void* backward);
  // The same for 4 columns. False, with nothing done, if the tile's shape does not suit it.
  bool (*both_ways)(MercerMatrix k, const void* v, void* forward, const void* w, void* backward);
  // out += sum_p weights[p] k[rows[p], :]. Float64 tables only.
  void (*add_rows)(MercerMatrix k, const ptrdiff_t* rows, const double* weights, ptrdiff_t count, double* out);
  // out = k v, or k' v. The columns of v and out are a multiple of `lanes`.
  void (*matmul)(MercerMatrix k, bool transposed, MercerMatrix v, void* out);

  void (*transpose)(MercerMatrix from, void* to, ptrdiff_t to_stride);
  // Copies around the cache, for results far larger than it.
  void (*stream)(MercerMatrix from, void* to, ptrdiff_t to_stride);
  // Converts n values of the other precision to this one.
  void (*convert)(const void* from, void* to, ptrdiff_t n);
  void (*fill)(void* to, double value, ptrdiff_t n);
  // total += x, in float64.
  void (*accumulate)(const void* x, double* total, ptrdiff_t n);
  // The same, and returns the sum of x.
  double (*margins)(const void* x, double* total, ptrdiff_t n);
  // out = x - (row + columns), or x (row columns), rounded once.
  void (*adjust)(const void* x, double row, const double* columns, bool scale, void* out, ptrdiff_t n);
  bool (*all_finite)(const void* x, ptrdiff_t n);
  // The least and the greatest value, 0 included. NaN if one is not finite.
  void (*extent)(const void* x, ptrdiff_t n, double* least, double* greatest);

  // Float64 tables only. Each advances the panel's table by n more symbols of another string.
  // Adds to `totals` the matches of length levels + 1, weighted decay^gaps. The table starts as
  // length x levels vectors of 0, and has room for 2 x levels more.
  void (*gap_weighted)(const int32_t* symbols, ptrdiff_t n, MercerPanel, ptrdiff_t levels,
                       double decay, double* totals);
  // The table starts as length x 2 vectors of 1. The count is its last but one times 2^exponents.
  void (*all_subsequences)(const int32_t* symbols, ptrdiff_t n, MercerPanel, double* exponents);
  // out[j] = sum_k tallies[codes[k], j] for j < count. The rows are aligned and TALLY_WIDTH wide.
  // Any `batch` of them must sum within 16 bits, and all n within 31.
  void (*sum_tallies)(const int32_t* codes, ptrdiff_t n, const uint16_t* tallies, ptrdiff_t batch,
                      double* out, ptrdiff_t count);
};

// Fills the two tables. False if the build or the CPU lacks that instruction set.
bool mercer_load_loops(const char* isa, MercerLoops* float32, MercerLoops* float64);
