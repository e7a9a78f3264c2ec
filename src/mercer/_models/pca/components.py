"""Eigenpairs of a centred kernel matrix, and which of them are wanted."""

import dataclasses

import numpy as np

from mercer._linalg.iterative.lanczos import basis_size
from mercer._matrix.arrays import gramian
from mercer._matrix.cholesky import Factor
from mercer._types import Array

NEGLIGIBLE_SHARE = 1e-12  # of the greatest eigenvalue
ROUNDING_MARGIN = 16  # an eigenvalue must exceed its rounding by this factor
_FIRST_GUESS = 16  # components, when a share of the variance is wanted


@dataclasses.dataclass(frozen=True)
class Wanted:
    """A `count` of components, or a `share` of the trace, or with neither, all that are not 0."""

    count: int | None
    share: float | None

    @property
    def is_all(self) -> bool:
        return self.count is None and self.share is None

    def first_count(self, size: int) -> int:
        return min(size, _FIRST_GUESS if self.share else self.count or size)

    def enough(self, values: Array, trace: float, rounding: float) -> int | None:
        """How many of these falling eigenvalues make up the share. None if all are too few."""
        reached = np.cumsum(values) >= (self.share or 0) * trace - rounding
        return int(reached.argmax()) + 1 if reached.any() else None


@dataclasses.dataclass
class Components:
    """Falling eigenvalues, which are 0 where they are negative or no larger than rounding.

    `trace` is the centred matrix's. The projections come from the centering `offsets`, or from
    unit `axes` in the space of explicit features.
    """

    values: Array
    vectors: Array
    trace: float
    offsets: Array | None = None
    axes: Array | None = None

    def take(self, chosen: Array | slice) -> "Components":
        axes = None if self.axes is None else self.axes[:, chosen]
        vectors = np.ascontiguousarray(self.vectors[:, chosen])
        return Components(self.values[chosen], vectors, self.trace, self.offsets, axes)


def is_mostly_wanted(count: int, size: int) -> bool:
    """Whether a dense decomposition is quicker than iteration."""
    return size < 1.5 * basis_size(count) + 100


def reorthogonalized(vectors: Array) -> Array:
    """Vectors that come from a squared matrix have lost some of their orthogonality."""
    return Factor(gramian(vectors), 0.0).forward(vectors.T).T
