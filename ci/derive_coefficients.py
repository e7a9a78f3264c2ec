"""Print src/mercer/_engine/simd/coefficients.hpp: Chebyshev fits made in 60-digit arithmetic."""

import mpmath as mp

mp.mp.dps = 60
HALF = mp.mpf(1) / 2


def exp2_slope(f):
    return mp.log(2) if abs(f) < 1e-30 else mp.expm1(f * mp.log(2)) / f


def log_ratio(z):
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def sinpi_ratio(z):
    return mp.sinpi(mp.sqrt(z)) / mp.sqrt(z)


FITS = [
    ("double", "kExp2Double", "(2^f - 1) / f, |f| <= 1/2", exp2_slope, (-HALF, HALF), 11),
    ("float", "kExp2Float", "(2^f - 1) / f, |f| <= 1/2", exp2_slope, (-HALF, HALF), 6),
    ("double", "kLog", "2 atanh(s) / s in s^2, |s| <= 3 - sqrt(8)", log_ratio, (0, 0.02944), 8),
    ("double", "kSinPi", "sin(pi f) / f in f^2, |f| <= 1/2", sinpi_ratio, (0, 0.25), 9),
]

print("// Written by ci/derive_coefficients.py. Highest degree first.\n#pragma once\n\nnamespace {")
for ctype, name, meaning, function, interval, terms in FITS:
    coefficients, error = mp.chebyfit(function, interval, terms, error=True)
    print(f"\n// {meaning}. Error {float(error):.1e}.\nconstexpr {ctype} {name}[] = {{")
    for coefficient in coefficients:
        print(f"    {float(coefficient)!r}{'f' if ctype == 'float' else ''},")
    print("};")
print("\n}  // namespace")
