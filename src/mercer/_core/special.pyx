"""Rare functions of one variable and one parameter, which have no vector loop."""

from libc.math cimport ceil, isfinite, pow, tgamma
from scipy.special.cython_special cimport hyp0f1, kv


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
    return hyp0f1(order + 1, -z * z / 4) if z < 1e150 else 0


cdef Special find_special(str name) except NULL:
    if name == "matern":
        return matern
    if name == "bessel":
        return bessel
    raise KeyError(name)
