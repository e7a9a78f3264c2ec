// Compiled once for each instruction set, with its own MERCER_BYTES and MERCER_LOADER.
#include "loops.h"

#include "metrics.hpp"
#include "products.hpp"
#include "steps.hpp"
#include "strings.hpp"

namespace {

template <class T, int Op = 0> void load_steps(MercerLoops* table) {
  if constexpr (Op < (sizeof(T) == 8 ? OP_COUNT : OP_LOG)) {
    table->step[Op] = step<T, MercerOp(Op)>;
    load_steps<T, Op + 1>(table);
  }
}

template <class T, int Term = 0> void load_metrics(MercerLoops* table) {
  if constexpr (Term < TERM_COUNT) {
    table->metric[Term] = metric<T, MercerTerm(Term)>;
    load_metrics<T, Term + 1>(table);
  }
}

template <class T> void load_table(MercerLoops* table) {
  table->itemsize = sizeof(T);
  table->lanes = kLanes<T>;
  load_steps<T>(table);
  load_metrics<T>(table);
  table->shift = shift<T>;
  table->expand = expand<T>;
  table->repair = repair<T>;
  table->matvec = matvec<T>;
  table->both_ways = both_ways<T>;
  table->matmul = matmul<T>;
  table->transpose = transpose<T>;
  table->stream = stream<T>;
  table->convert = convert<T>;
  table->fill = fill<T>;
  table->accumulate = accumulate<T>;
  table->margins = margins<T>;
  table->adjust = adjust<T>;
  table->all_finite = all_finite<T>;
  table->extent = extent<T>;
}

}  // namespace

void MERCER_LOADER(MercerLoops* float32, MercerLoops* float64) {
  load_table<float>(float32);
  load_table<double>(float64);
  float64->add_rows = add_rows;
  float64->gap_weighted = gap_weighted;
  float64->all_subsequences = all_subsequences;
  float64->sum_tallies = sum_tallies;
}
