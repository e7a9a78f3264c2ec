// Elementary functions. tests/test_vector_math.py holds each bound on each instruction set.
#pragma once
#include "coefficients.hpp"
#include "vector.hpp"

namespace {

// Adding this rounds to a whole number, which then stands in the low bits.
template <class T> constexpr T kRounder = T(3ull << (Format<T>::mantissa - 1));
template <class T> constexpr T kInfinity = T(__builtin_inf());

template <class T, int N> INLINE Batch<T> horner(const Batch<T>& x, const T (&coefficients)[N]) {
  Batch<T> p;
  EACH(i) p.at[i] = splat(coefficients[0]);
  UNROLL for (int k = 1; k < N; ++k) EACH(i) p.at[i] = p.at[i] * x.at[i] + coefficients[k];
  return p;
}

INLINE Batch<float> exp2_slope(const Batch<float>& f) { return horner(f, kExp2Float); }
INLINE Batch<double> exp2_slope(const Batch<double>& f) { return horner(f, kExp2Double); }

// 2^t = power (1 + fraction slope), for t from -bias, where power is 0, to bias + 1, where it is inf.
template <class T> struct Exp2Parts {
  Batch<T> power, fraction, slope;
  INLINE explicit Exp2Parts(const Batch<T>& t) {
    constexpr T rounder = kRounder<T> + Format<T>::bias;
    EACH(i) {
      Vec<T> rounded = t.at[i] + rounder;
      fraction.at[i] = t.at[i] - (rounded - rounder);
      power.at[i] = (Vec<T>)((Bits<T>)rounded << Format<T>::mantissa);
    }
    slope = exp2_slope(fraction);
  }
  INLINE Vec<T> value(int i) const { return (fraction.at[i] * slope.at[i] + 1) * power.at[i]; }
};

// 2^t for t <= 0, within 2 ULP. It gives 0 below 2^(2 - bias), as subnormals are slow.
template <class T> INLINE Batch<T> decay2(Batch<T> t) {
  EACH(i) t.at[i] = t.at[i] < T(2 - Format<T>::bias) ? splat(T(-Format<T>::bias)) : t.at[i];
  Exp2Parts<T> parts(t);
  EACH(i) t.at[i] = parts.value(i);
  return t;
}

// 2^t for any t, within 2 ULP, with gradual underflow.
template <class T> INLINE Batch<T> exp2(Batch<T> t) {
  constexpr T limit = Format<T>::bias + 60;
  Batch<T> rest;
  EACH(i) {
    Vec<T> bounded = minimum(splat(limit), maximum(splat(-limit), t.at[i]));
    Vec<T> moved = bounded > 64 ? splat(T(64)) : bounded < -64 ? splat(T(-64)) : Vec<T>{};
    t.at[i] = bounded - moved;
    rest.at[i] = (Vec<T>)((Bits<T>)(moved + (kRounder<T> + Format<T>::bias)) << Format<T>::mantissa);
  }
  Exp2Parts<T> parts(t);
  EACH(i) t.at[i] = parts.value(i) * rest.at[i];
  return t;
}

// Within 5 ULP everywhere.
template <class T> INLINE Batch<T> tanh(Batch<T> x) {
  Batch<T> t;
  EACH(i) t.at[i] = maximum(splat(T(-100)), absolute<T>(x.at[i]) * T(-2.8853900817779268));
  Exp2Parts<T> parts(t);
  EACH(i) {
    Vec<T> power = parts.power.at[i];
    Vec<T> expm1 = power * (parts.fraction.at[i] * parts.slope.at[i]) + (power - 1);
    Bits<T> sign = (Bits<T>)x.at[i] & (Bits<T>)splat(T(-0.0));
    x.at[i] = (Vec<T>)((Bits<T>)absolute<T>(expm1 / (expm1 + 2)) | sign);
  }
  return x;
}

// Within 3 ULP. -inf at 0 and NaN below.
INLINE Batch<double> log(Batch<double> x) {
  using V = Vec<double>;
  using B = Bits<double>;
  constexpr uint64_t sqrt_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
  Batch<double> exponent, s, squared;
  EACH(i) {
    auto subnormal = x.at[i] < 0x1p-1022;
    B bits = (B)(subnormal ? x.at[i] * 0x1p54 : x.at[i]) + (one - sqrt_half);
    V bias = subnormal ? splat(0x1p52 + 1023 + 54) : splat(0x1p52 + 1023);
    exponent.at[i] = (V)((bits >> 52) | (B)splat(0x1p52)) - bias;
    V mantissa = (V)((bits & 0x000fffffffffffff) + sqrt_half);
    s.at[i] = (mantissa - 1) / (mantissa + 1);
    squared.at[i] = s.at[i] * s.at[i];
  }
  Batch<double> ratio = horner(squared, kLog);
  EACH(i) {
    V value = exponent.at[i] * 0.6931471805599453 + s.at[i] * ratio.at[i];
    value = x.at[i] < kInfinity<double> ? value : x.at[i];
    value = x.at[i] < 0 ? splat(__builtin_nan("")) : value;
    x.at[i] = x.at[i] == 0 ? splat(-kInfinity<double>) : value;
  }
  return x;
}

// log(1 + x) for x >= 0, within 4 ULP.
INLINE Batch<double> log1p(Batch<double> x) {
  Batch<double> sum;
  EACH(i) sum.at[i] = x.at[i] + 1;
  Batch<double> value = log(sum);
  EACH(i) {
    Vec<double> lost = (x.at[i] - (sum.at[i] - 1)) / sum.at[i];
    value.at[i] += x.at[i] < 0x1p53 ? lost : Vec<double>{};
  }
  return value;
}

// sin(pi x), within 3 ULP for |x| < 2^51, and 0 from there on.
INLINE Batch<double> sinpi(Batch<double> x) {
  using V = Vec<double>;
  Batch<double> fraction, squared;
  EACH(i) {
    V bounded = absolute<double>(x.at[i]) >= 0x1p51 ? V{} : x.at[i];
    V rounded = bounded + kRounder<double>;
    V f = bounded - (rounded - kRounder<double>);
    fraction.at[i] = (V)((Bits<double>)f ^ ((Bits<double>)rounded << 63));
    squared.at[i] = f * f;
  }
  Batch<double> ratio = horner(squared, kSinPi);
  EACH(i) x.at[i] = fraction.at[i] * ratio.at[i];
  return x;
}

}  // namespace
