"""Bessel-type functions of z >= 0 and one parameter, tabulated as polynomial pieces."""

import functools

import numpy as np

cimport cython
from libc.math cimport ceil, exp, expm1, isfinite, log, pow, sqrt, tgamma
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from scipy.special.cython_special cimport jv, kv

# Pieces shrink towards 0, where a function may be singular: 16 to each octave below 16.
# From there on they stay 1 wide, as the functions oscillate or decay on that scale.
cdef enum:
    OCTAVES = 24
    GRADED = 16 * OCTAVES
    END = 1024
    TERMS = 12
cdef double START = 16.0 / (1 << OCTAVES)
cdef double CANCELLING = 0.1
cdef double LOG_STEP = 0.2  # the rule then errs by about exp(-pi^2 / step)
cdef double NEGLIGIBLE = 1e-18


cdef double low_order_matern(double nu, double z) noexcept nogil:
    cdef double bessel = kv(nu, z)
    if not isfinite(bessel):
        return 1
    return 2 * pow(z / 2, nu) / tgamma(nu) * bessel if bessel > 0 else 0


cdef double matern(double nu, double z) noexcept nogil:
    """2 (z / 2)^nu K_nu(z) / Gamma(nu), by a recurrence in nu whose terms cannot overflow."""
    if z == 0 or z > 1e3:
        return z == 0
    if nu <= 12:
        return low_order_matern(nu, z)
    cdef double order = nu - ceil(nu) + 2
    cdef double lower = low_order_matern(order - 1, z), value = low_order_matern(order, z)
    while order < nu - 0.5:
        lower, value = value, value + z * z / (4 * order * (order - 1)) * lower
        order += 1
    return value


cdef double matern_complement(double nu, double z) noexcept nogil:
    """1 - matern(nu, z), which is the mean of 1 - exp(-z^2 / 4u) over u from Gamma(nu).

    Where the difference would cancel, the trapezoidal rule in log u sums positive terms.
    """
    cdef double plain = 1 - matern(nu, z), quarter = z * z / 4
    if plain > CANCELLING or quarter == 0:
        return plain
    cdef double step = LOG_STEP / sqrt(1 + nu / 8), mean = 0, total = 0, u, weight, term, at
    cdef double top = log(nu + 10 * sqrt(nu) + 45)
    cdef int k = 0
    while True:
        at = top - k * step
        u = exp(at)
        weight = exp(nu * (at - log(nu)) - (u - nu))
        term = -weight * expm1(-quarter / u)
        mean, total, k = mean + term, total + weight, k + 1
        if u <= NEGLIGIBLE * min(1, quarter):
            weight /= expm1(nu * step)  # the rest is a geometric series
            return (mean + weight) / (total + weight)
        if nu > 2 and term < NEGLIGIBLE * mean and weight < NEGLIGIBLE * total:
            return mean / total


cdef double bessel_complement(double order, double z) noexcept nogil:
    """1 - bessel(order, z)."""
    cdef double total = 0
    cdef int k
    if z * z > 4 * (order + 1):
        return 1 - bessel(order, z)
    for k in range(20 if z else 0, 0, -1):
        total = (1 - total) * z * z / (4 * k * (order + k))
    return total


cdef double bessel(double order, double z) noexcept nogil:
    """Gamma(order + 1) (2 / z)^order J_order(z)."""
    if z * z > 4 * (order + 1):
        return tgamma(order + 1) * pow(2 / z, order) * jv(order, z) if z < 1e150 else 0
    return 1 - bessel_complement(order, z)


@cython.final
cdef class Special:
    """Interpolates the function to rounding error, at a hundredth of the cost of calling it."""

    def __init__(self, str name, double parameter):
        if name == "matern":
            self.function = matern
        elif name == "1 - matern":
            self.function = matern_complement
        elif name == "bessel":
            self.function = bessel
        elif name == "1 - bessel":
            self.function = bessel_complement
        else:
            raise KeyError(name)
        self.parameter = parameter
        graded = np.outer(START * 2.0 ** np.arange(OCTAVES), 1 + np.arange(16) / 16.0)
        edges = np.append(graded, np.arange(16, END + 1))
        # Chebyshev nodes, cut short so that each z is exact.
        nodes = np.round(np.polynomial.chebyshev.chebpts1(TERMS) * 4096) / 8192
        z = edges[:END + GRADED - 16, None] + np.outer(np.diff(edges), nodes + 0.5)
        values = np.reshape([self.function(parameter, point) for point in z.flat], z.shape)
        powers = np.vander(nodes, increasing=True)
        self.pieces = np.ascontiguousarray(np.linalg.solve(powers, values.T).T)

    cdef double at(self, double z) noexcept nogil:
        cdef int64_t bits, piece
        cdef double t
        if 16 <= z < END:
            piece = <int64_t>z
            t, piece = z - piece - 0.5, piece + GRADED - 16
        elif START <= z < 16:
            # The exponent and four more bits name the piece. The other 48 are the place in it.
            memcpy(&bits, &z, 8)
            piece = (bits >> 48) - (16 * (1023 + 4) - GRADED)
            t = (bits & 0xffffffffffffLL) * (1.0 / 0x1000000000000LL) - 0.5
        else:
            return self.function(self.parameter, z)
        cdef const double* c = &self.pieces[piece, 0]
        cdef double t2 = t * t, t4 = t2 * t2
        return (c[0] + c[1] * t + t2 * (c[2] + c[3] * t)) + t4 * (
            (c[4] + c[5] * t + t2 * (c[6] + c[7] * t))
            + t4 * (c[8] + c[9] * t + t2 * (c[10] + c[11] * t)))

    cdef void apply(self, double a, double b, const double* x, double* out,
                    Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(n):
            out[k] = self.at(a * x[k] + b)


tabulated = functools.lru_cache(maxsize=32)(Special)
