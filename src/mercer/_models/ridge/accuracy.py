"""The one test of a ridge fit: how far its predictions may be from the exact model's.

Each form of the equations says how far two things can move a prediction: what the solver has left
of the true residual, and the rounding that float64 leaves in any solution. Both are computed by
the arithmetic that `predict` uses, and count in units of the targets' spread.
"""

import functools
import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning

from mercer._types import Array

TOLERANCE = 1e-6  # the contract, for the worst prediction
WORST_OVER_TYPICAL = 10
TYPICAL_TOLERANCE = TOLERANCE / WORST_OVER_TYPICAL
NOTICEABLE = 1e-2  # an error that float64 forces on us is reported from here on
NOISE = 0.75  # a model that may typically be off by more is no answer


class InaccurateError(np.linalg.LinAlgError):
    """One way to the model has failed the test, and another may pass."""


class Verdict(NamedTuple):
    """Typical errors of a prediction in the worst target, as fractions of its spread."""

    residual: float
    rounding: float

    @property
    def error(self) -> float:
        return self.residual + self.rounding

    @property
    def is_exact(self) -> bool:
        return self.error <= TYPICAL_TOLERANCE

    @property
    def is_final(self) -> bool:
        """Whether a further correction is needless, or would be lost in the rounding."""
        return self.is_exact or self.residual <= self.rounding


def judge(residual: Array, rounding: Array, spread: Array) -> Verdict:
    """Each argument has a number for each target. NaN counts as infinitely wrong."""
    fractions = float((residual / spread).max()), float((rounding / spread).max())
    return Verdict(*[math.inf if math.isnan(share) else share for share in fractions])


def typical_sizes(errors: Array) -> Array:
    """Each column's root mean square, or more if single rows stand far out."""
    squares = errors * errors
    worst = squares.max(axis=0) / WORST_OVER_TYPICAL**2
    return np.asarray(np.sqrt(np.maximum(squares.sum(axis=0) / len(errors), worst)))


@functools.lru_cache(maxsize=1)
def normal_numbers(count: int) -> Array:
    """A column of random numbers to stand for rounding, the same in every fit."""
    return np.random.default_rng(0).standard_normal((count, 1))


def lost_in_rounding(alpha: float) -> ValueError:
    return ValueError(
        f"alpha={alpha:.3g} is lost in the rounding of the kernel's values, so that float64 "
        "cannot tell the fit from noise. Raise alpha, or standardise the features."
    )


def report_doubt(results: str) -> None:
    warnings.warn(
        f"Rounding may spoil the {results}, and more digits would take too much time or memory. "
        "Raise alpha, or standardise the features.",
        LinAlgWarning,
        stacklevel=2,
    )


def report_error(error: float, has_features: bool) -> None:
    """Features promise the tolerance, so with them any greater error is reported."""
    if error > (TOLERANCE if has_features else NOTICEABLE):
        warnings.warn(
            f"Rounding leaves the predictions uncertain by up to {error:.1g} of the targets' "
            "spread. Raise alpha, or standardise the features.",
            LinAlgWarning,
            stacklevel=2,
        )
