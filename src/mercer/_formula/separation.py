"""Distances in feature space, by rules in which nothing cancels when two samples are close."""

from typing import NamedTuple

from mercer._formula.expression import Expression, constant, exp, maximum, minimum, rise
from mercer._types import EPSILON

ROUNDING = 16 * EPSILON


class Separation(NamedTuple):
    """For a = k(x, x) and b = k(y, y): `squared` is a + b - 2 k(x, y), and `gap` is a - b."""

    squared: Expression
    gap: Expression
    mean: Expression  # (a + b) / 2

    @classmethod
    def at_level(cls, squared: Expression, level: float = 1) -> "Separation":
        """That of a kernel whose k(x, x) is always the same."""
        return cls(squared, constant(0), constant(level))

    def times(self, other: "Separation") -> "Separation":
        """That of the product of the two kernels."""
        gaps, summands = self.gap * other.gap, self.mean * other.squared + self.squared * other.mean
        squared = gaps / 2 + summands - self.squared * other.squared / 2
        return Separation(
            without_noise(squared, ROUNDING * abs(summands)),
            self.mean * other.gap + self.gap * other.mean,
            self.mean * other.mean + gaps / 4,
        )

    def power(self, exponent: int) -> "Separation":
        if exponent <= 1:
            return self if exponent else Separation.at_level(constant(0))
        half = self.power(exponent // 2)
        return half.times(half).times(self) if exponent % 2 else half.times(half)

    def squared_of_exp(self) -> Expression:
        """The squared distance under exp(k), if that under k is not negative."""
        half_gap = abs(self.gap) / 2
        along = exp(self.mean + half_gap) * rise(half_gap) ** 2
        return along + 2 * exp(self.mean) * rise(self.squared / 2)


def without_noise(squares: Expression, noise: Expression | float) -> Expression:
    """0 where they are positive by rounding alone."""
    return minimum(squares, 2 * maximum(squares - noise, 0))
