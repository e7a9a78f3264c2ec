"""From the caller's samples to lazy matrices, and from those to sums."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._data.samples import Samples, result_type
from mercer._engine.jobs.tally import Forms
from mercer._matrix.gram import KernelMatrix
from mercer._runtime import sweeps
from mercer._runtime.execution import run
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


def forms(matrix: KernelMatrix, left: Array, right: Array) -> Array:
    """The number u' K v for each column u of `left` and that column v of `right`."""
    if matrix.has_own_products or (matrix.symmetric and left is not right):
        result: Array = np.einsum("ic,ic->c", left, matrix @ right)
    else:
        result = run(Forms(matrix.source, left, right), "Kernel sums").result
    return sweeps.narrowed(result, np.float64)


def squared_norms(kernel: Kernel, terms: Sequence[Term], balanced: bool) -> Array:
    """For each column, |the sum of the terms|^2. `balanced` says that its coefficients sum to 0."""
    total = np.zeros(terms[0][1].shape[1])
    for (x, left), (y, right) in itertools.combinations_with_replacement(terms, 2):
        matrix = KernelMatrix(kernel, x, y, for_centering=balanced)
        total += (1 if x is y else 2) * forms(matrix, left, right)
    return total
