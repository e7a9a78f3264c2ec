"""Sums over the kernel values of several collections of samples."""

import itertools
from collections.abc import Sequence

import numpy as np

from mercer._data.samples import Samples, result_type
from mercer._matrix.gram import Form, Gram, spread_rows
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels import Kernel

# Samples, and a row of coefficients for each. Every column stands for a vector in feature space.
Term = tuple[Samples, Array]

_FEW_SAMPLES = 150  # their distances cost less than a look at whether they are needed
_CLOSE = 0.01  # the range of the kernel's values, over their size


def centering_form(kernel: Kernel, collections: Sequence[Samples]) -> Form:
    """The form for sums in which the origin drops out.

    Close samples have kernel values that differ only in their last digits, which distances keep.
    """
    if not kernel.is_stationary():
        return Form.FOR_CENTERING
    if len(largest := max(collections, key=len)) <= _FEW_SAMPLES:
        return Form.DISTANCES
    probe = Gram(kernel, largest.take(spread_rows(len(largest)))).tiles().toarray()
    is_close = np.ptp(probe) <= _CLOSE * np.abs(probe).max()
    return Form.DISTANCES if is_close else Form.FOR_CENTERING


def in_precision_of(values: Array, *samples: Samples) -> Array:
    return sweeps.narrowed(values, result_type(*samples))


def between(kernel: Kernel, x: Samples, y: Samples) -> Gram:
    """For two collections that outlive the matrix, which alone keeps what depends on both."""
    return Gram(kernel, x if x is y else x.renewed(), y)


def squared_norms(kernel: Kernel, terms: Sequence[Term], form: Form) -> Array:
    """For each column, |the sum of the terms|^2."""
    total = np.zeros(terms[0][1].shape[1])
    for (x, left), (y, right) in itertools.combinations_with_replacement(terms, 2):
        total += (1 if x is y else 2) * between(kernel, x, y).formula_operator(form).forms(
            left, right
        )
    return total
