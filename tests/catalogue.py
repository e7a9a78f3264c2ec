"""Every vector kernel beside a naive form of its formula."""

import functools

import numpy as np
from oracles import dot, extended, mp, squared, summed

from mercer import kernels as k


def of_distance(function):
    return lambda X, Y: function(np.sqrt(squared(X, Y)))


def multiplied(term):
    return lambda X, Y: np.array([term(x, extended(Y)).prod(axis=1) for x in extended(X)])


def precisely(function):
    """A function of one mpmath number, on an array."""
    return np.vectorize(functools.cache(lambda value: function(mp.mpf(value))), [float])


def matern(nu):
    return precisely(lambda z: 2 * (z / 2) ** nu * mp.besselk(nu, z) / mp.gamma(nu) if z else 1)


def bessel(order):
    return precisely(
        lambda z: mp.gamma(order + 1) * (2 / z) ** order * mp.besselj(order, z) if z else 1
    )


def tanimoto(X, Y):
    total = summed(lambda x, y: x * x + y * y - x * y, X, Y)
    return dot(X, Y) / np.where(total > 0, total, 1)


def wrapped_difference(x, y, period):
    """The number x - y less the nearest whole periods, with a single rounding."""
    x, y = np.fmod(x, period), -np.fmod(y, period)
    rounded = x + y
    from_y = rounded - x
    lost = (x - (rounded - from_y)) + (y - from_y)  # Knuth's two-sum
    return (rounded - period * np.round(rounded / period)) + lost


def periodic(length_scale, period):
    def term(x, y):
        return np.sin(np.pi * wrapped_difference(x, y, period) / period) ** 2

    return lambda X, Y: np.exp(-2 * summed(term, X, Y) / length_scale / length_scale)


def circular(u):
    u = np.minimum(u, 1).astype(float)
    return 2 / np.pi * (np.arccos(u) - u * np.sqrt((1 - u) * (1 + u)))


def wave(u):
    return np.where(u > 0, np.sin(u), 1) / np.where(u > 0, u, 1)


def spline(x, y):
    m = np.minimum(x, y)
    return 1 + x * y + x * y * m - (x + y) * m**2 / 2 + m**3 / 3


def b_spline(degree, t):
    """The Cox-de Boor recurrence on whole knots."""
    t = t.clip(-degree, degree).astype(float)  # it is 0 from there on, and mpmath would be slow
    start = t[..., None] + (degree + 1) / 2 - np.arange(degree + 1)
    values = ((start >= 0) & (start < 1)).astype(float)
    for n in range(1, degree + 1):
        start = start[..., :-1]
        values = (start * values[..., :-1] + (n + 1 - start) * values[..., 1:]) / n
    return values[..., 0]


def mother(u):
    return np.cos(1.75 * u) * np.exp(-u * u / 2)


def rational_quadratic(length_scale, alpha):
    return of_distance(lambda r: np.exp(-alpha * np.log1p((r / length_scale) ** 2 / (2 * alpha))))


def intersection(power):
    return lambda X, Y: summed(lambda x, y: np.minimum(abs(x) ** power, abs(y) ** power), X, Y)


def with_width(w):
    """Kernels whose own scale is `w`, each with its oracle."""
    return [
        (k.Periodic(1.3, 2.7 * w), periodic(1.3, 2.7 * w)),
        (k.Periodic(0.02, 70 * w), periodic(0.02, 70 * w)),
        (k.Periodic(1e-5, 2e5 * w), periodic(1e-5, 2e5 * w)),
        *[
            (k.RationalQuadratic(w, a), rational_quadratic(w, a))
            for a in (1e-3, 0.5, 1, 3, 1.7, 1e6)
        ],
        (k.Cauchy(w * w), of_distance(lambda r: 1 / (1 + r * r / (w * w)))),
        (k.InverseMultiquadric(w), of_distance(lambda r: 1 / np.hypot(r, w))),
        (k.Multiquadric(w), of_distance(lambda r: np.hypot(r, w))),
        (k.Wave(w), of_distance(lambda r: wave(r / w))),
        (k.Circular(3 * w), of_distance(lambda r: circular(r / (3 * w)))),
        (
            k.Spherical(3 * w),
            of_distance(lambda r: np.where((u := r / (3 * w)) < 1, 1 - 1.5 * u + u**3 / 2, 0)),
        ),
        (
            k.Anova(0.7 / w**2, 3),
            lambda X, Y: summed(lambda x, y: np.exp(-0.7 * ((x - y) / w) ** 2), X, Y) ** 3,
        ),
        (k.Wavelet(2 * w), multiplied(lambda x, y: mother((x - y) / (2 * w)))),
    ]


WITHOUT_WIDTH = [
    (k.Tanimoto(), tanimoto),
    *[
        (k.StudentT(d), of_distance(lambda r, d=d: 1 / (1 + r**d)))
        for d in (0.01, 0.5, 1, 1.2, 2, 5)
    ],
    *[(k.Power(d), of_distance(lambda r, d=d: -(r**d))) for d in (0.01, 0.5, 1, 1.5, 2)],
    *[(k.Log(d), of_distance(lambda r, d=d: -np.log1p(r**d))) for d in (0.3, 1, 2, 2.5)],
    (k.Multiquadric(0), of_distance(lambda r: r)),
    *[
        (k.BSpline(p), multiplied(lambda x, y, p=p: b_spline(2 * p + 1, x - y)))
        for p in (0, 1, 2, 20)
    ],
    *[(k.HistogramIntersection(p), intersection(p)) for p in (1, 0.5, 2)],
    (k.Overlap(), lambda X, Y: summed(np.equal, X, Y) / X.shape[1]),
]
NEAR_THE_ORIGIN = [
    (k.Spline(), multiplied(spline)),
    (k.Wavelet(2, 0.5), multiplied(lambda x, y: mother((x - 0.5) / 2) * mother((y - 0.5) / 2))),
]
