"""What every preconditioner can do, and the two simplest."""

import abc
from typing import ClassVar

import numpy as np

from mercer._matrix.cholesky import Factor
from mercer._matrix.operator import Operator
from mercer._types import Array


class Preconditioner(abc.ABC):
    """A positive definite P near K + diag(shift).

    It keeps `nbytes`, and reads `read_bytes` at each use.
    """

    nbytes: float = 0
    read_bytes: float = 0
    is_shiftable: ClassVar[bool] = False

    @abc.abstractmethod
    def solve(self, columns: Array) -> Array:
        """P^-1 columns."""

    @abc.abstractmethod
    def log_determinant(self) -> float: ...

    @abc.abstractmethod
    def sample(self, random: np.random.Generator, count: int) -> Array:
        """Columns from the normal distribution whose covariance is P."""

    def with_shift(self, shift: Array) -> "Preconditioner":
        """One for another shift. Unless this one `is_shiftable` it stays, and takes more steps."""
        return self


class Diagonal(Preconditioner):
    """Jacobi's."""

    is_shiftable = True

    def __init__(self, diagonal: Array, shift: Array) -> None:
        self._diagonal, self._variances = diagonal, (np.maximum(diagonal, 0) + shift)[:, None]

    def solve(self, columns: Array) -> Array:
        return np.asarray(columns / self._variances)

    def log_determinant(self) -> float:
        return float(np.log(self._variances).sum())

    def sample(self, random: np.random.Generator, count: int) -> Array:
        return np.asarray(
            np.sqrt(self._variances) * random.standard_normal((len(self._variances), count))
        )

    def with_shift(self, shift: Array) -> Preconditioner:
        return Diagonal(self._diagonal, shift)


class SingleCholesky(Preconditioner):
    """The Cholesky factor in float32."""

    def __init__(self, matrix: Operator, shift: Array) -> None:
        self._factor, self._size = Factor(matrix, shift, itemsize=4), len(shift)
        self.nbytes, self.read_bytes = self._factor.nbytes, 2 * self._factor.nbytes

    def solve(self, columns: Array) -> Array:
        return self._factor.solve(columns)

    def log_determinant(self) -> float:
        return self._factor.log_determinant

    def sample(self, random: np.random.Generator, count: int) -> Array:
        return self._factor.transposed_product(random.standard_normal((self._size, count)))
