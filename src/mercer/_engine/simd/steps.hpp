// The steps that formulas are made of, each one loop over a strip.
#pragma once
#include "loops.h"
#include "math.hpp"

namespace {

template <class T, MercerOp Op> INLINE Batch<T> evaluate(Batch<T> x, const Batch<T>& y) {
  if constexpr (Op == OP_ADD) EACH(i) x.at[i] += y.at[i];
  if constexpr (Op == OP_MULTIPLY) EACH(i) x.at[i] *= y.at[i];
  if constexpr (Op == OP_DIVIDE) EACH(i) x.at[i] /= y.at[i];
  if constexpr (Op == OP_MINIMUM) EACH(i) x.at[i] = minimum(y.at[i], x.at[i]);
  if constexpr (Op == OP_MAXIMUM) EACH(i) x.at[i] = maximum(y.at[i], x.at[i]);
  if constexpr (Op == OP_ABS) EACH(i) x.at[i] = absolute<T>(x.at[i]);
  if constexpr (Op == OP_INVERSE) EACH(i) x.at[i] = 1 / x.at[i];
  if constexpr (Op == OP_SQRT) EACH(i) x.at[i] = square_root<T>(x.at[i]);
  if constexpr (Op == OP_DECAY2) return decay2(x);
  if constexpr (Op == OP_EXP2) return exp2(x);
  if constexpr (Op == OP_TANH) return tanh(x);
  if constexpr (Op == OP_LOG) return log(x);
  if constexpr (Op == OP_LOG1P) return log1p(x);
  if constexpr (Op == OP_SINPI) return sinpi(x);
  return x;
}

// A null y stands for the constant d.
template <class T, MercerOp Op>
void step(const MercerAffine* affine, const void* x_data, const void* y_data, void* out_data, Index n) {
  constexpr Index lanes = kLanes<T>, width = kBatch * lanes;
  const T a = affine->a, b = affine->b, c = affine->c, d = affine->d;
  const T *x = (const T*)x_data, *y = (const T*)y_data;
  T* out = (T*)out_data;
  Index k = 0;
  for (; k + width <= n; k += width) {
    Batch<T> u, v;
    EACH(i) u.at[i] = load(x + k + i * lanes) * a + b;
    EACH(i) v.at[i] = y ? load(y + k + i * lanes) * c + d : splat(d);
    u = evaluate<T, Op>(u, v);
    EACH(i) store(out + k + i * lanes, u.at[i]);
  }
  if (k == n) return;
  // The tail takes the same instructions, so that a value does not depend on where it stands.
  T x_tail[width] = {}, y_tail[width] = {};
  size_t bytes = (n - k) * sizeof(T);
  __builtin_memcpy(x_tail, x + k, bytes);
  if (y) __builtin_memcpy(y_tail, y + k, bytes);
  step<T, Op>(affine, x_tail, y ? y_tail : nullptr, x_tail, width);
  __builtin_memcpy(out + k, x_tail, bytes);
}

}  // namespace
