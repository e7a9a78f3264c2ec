"""From the caller's samples to lazy matrices, and from those to sums."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._data.samples import Samples, result_type
from mercer._matrix.gram import Form, Gram
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels import Kernel

# Samples, and a row of coefficients for each. Every column stands for a vector in feature space.
Term = tuple[Samples, Array]


def checked_samples(kernel: Kernel, data: Any, name: str, at_least: int = 1) -> Samples:
    samples = kernel._samples(data, name)
    if len(samples) < at_least:
        raise ValueError(f"{name} has {len(samples)} sample(s), but needs at least {at_least}.")
    return samples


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
