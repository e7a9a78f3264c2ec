"""The values that kernel parameters may take."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np


class Domain(NamedTuple):
    description: str
    contains: Callable[[Any], bool]

    def __or__(self, other: "Domain") -> "Domain":
        return Domain(
            f"{self.description}, or {other.description}",
            lambda value: self.contains(value) or other.contains(value),
        )


def number(description: str, test: Callable[[Any], bool]) -> Domain:
    def contains(value: Any) -> bool:
        is_number = isinstance(value, float | int | Real) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and test(value)

    return Domain(description, contains)


def each(domain: Domain) -> Domain:
    def contains(value: Any) -> bool:
        if np.ndim(value) != 1 or not len(value):
            return False
        # The domain's limits would overflow in float32.
        return all(map(domain.contains, value.tolist() if isinstance(value, np.ndarray) else value))

    return domain | Domain("one for each feature", contains)


def whole(least: int, most: int) -> Domain:
    return number(
        f"a whole number from {least} to {most}", lambda v: v == int(v) and least <= v <= most
    )


def _are_bounds(value: Any) -> bool:
    if isinstance(value, str):
        return value == "fixed"
    rows = value if np.ndim(value) == 2 else [value]
    return all(np.shape(row) == (2,) and 0 < row[0] <= row[1] for row in rows)


DEFAULT_BOUNDS = (1e-5, 1e5)
GAMMA_BOUNDS = (1e-10, 1e10)
BOUNDS = Domain(
    '"fixed" or (low, high) with 0 < low <= high',
    lambda value: value is DEFAULT_BOUNDS or value is GAMMA_BOUNDS or _are_bounds(value),
)
NONE = Domain("None", lambda value: value is None)
CALLABLE = Domain("a callable", callable)
REAL = number("a finite number", lambda _: True)
POSITIVE = number("a finite number > 0", lambda value: value > 0)
NON_NEGATIVE = number("a finite number >= 0", lambda value: value >= 0)
# Its square and the square's inverse must be ordinary floats.
LENGTH = number("a number from 1e-150 to 1e150", lambda value: 1e-150 <= value <= 1e150)
