"""Bessel-type functions of z >= 0 and one parameter, tabulated as polynomial pieces."""

import functools

import numpy as np

cimport cython
from libc.math cimport ceil, isfinite, pow, tgamma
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


cdef double bessel(double order, double z) noexcept nogil:
    """Gamma(order + 1) (2 / z)^order J_order(z)."""
    cdef double total = 1
    cdef int k
    if z * z > 4 * (order + 1):
        return tgamma(order + 1) * pow(2 / z, order) * jv(order, z) if z < 1e150 else 0
    for k in range(20 if z else 0, 0, -1):
        total = 1 - total * z * z / (4 * k * (order + k))
    return total


@cython.final
cdef class Special:
    """Interpolates the function to rounding error, at a hundredth of the cost of calling it."""

    def __init__(self, str name, double parameter):
        if name not in ("matern", "bessel"):
            raise KeyError(name)
        self.function, self.parameter = matern if name == "matern" else bessel, parameter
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
