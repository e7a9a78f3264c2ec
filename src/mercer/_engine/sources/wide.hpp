// A non-negative number with the digits of a double and no practical bound on its exponent.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>

namespace mercer {

struct Wide {
  static constexpr int64_t kExponentOfZero = -(int64_t{1} << 60);
  double fraction;
  int64_t exponent;

  Wide(double value = 0, int64_t shift = 0) {
    int own;
    fraction = std::frexp(value, &own);
    exponent = value == 0 ? kExponentOfZero : own + shift;
  }

  // This number over 2^shift.
  double over(int64_t shift) const {
    return std::ldexp(fraction, int(std::clamp<int64_t>(exponent - shift, -4096, 4096)));
  }

  Wide operator*(Wide other) const { return {fraction * other.fraction, exponent + other.exponent}; }

  Wide operator+(Wide other) const {
    const int64_t shift = std::max(exponent, other.exponent);
    return {over(shift) + other.over(shift), shift};
  }
};

}  // namespace mercer
