"""Preconditioners F F' + S, where S is diagonal or also holds what F F' misses nearby.

With S^-1 = G'G and H = G F, Woodbury's identity gives the inverse G' (I - H (I + H'H)^-1 H') G.
"""

import numpy as np

from mercer._linalg.precondition.base import Diagonal, Preconditioner
from mercer._linalg.precondition.neighbours import NeighbourWhitener, build_bytes
from mercer._matrix.arrays import add_product, gramian, matmul, mirrored
from mercer._matrix.cholesky import Factor
from mercer._matrix.operator import Operator
from mercer._types import Array

_BANDS = 16  # in which the factor is scaled, so that no second copy of it is held
_LEAST_BAND_ROWS = 256


class LowRankAndDiagonal(Preconditioner):
    """S is the shift plus `remainder`, the diagonal that F F' misses."""

    is_shiftable = True

    def __init__(self, factor: Array, remainder: Array, shift: Array) -> None:
        self._factor, self._remainder = factor, remainder
        self._diagonal = Diagonal(remainder, shift)
        (size, rank), scales = factor.shape, (1 / np.sqrt(remainder + shift)).astype(factor.dtype)
        core, step = np.zeros((rank, rank), factor.dtype), max(size // _BANDS, _LEAST_BAND_ROWS)
        for first in range(0, size, step):
            band = factor[first : first + step] * scales[first : first + step, None]
            add_product(core, 1, band.T, band, upper=True)
        self._core = Factor(mirrored(core), 1.0)
        held = factor if factor.base is None else factor.base
        self.nbytes, self.read_bytes = held.nbytes + 8 * rank**2, 2 * factor.nbytes

    def solve(self, columns: Array) -> Array:
        scaled = self._diagonal.solve(columns)
        explained = matmul(self._factor, self._core.solve(matmul(self._factor.T, scaled)))
        scaled -= self._diagonal.solve(explained)
        return scaled

    def log_determinant(self) -> float:
        return self._diagonal.log_determinant() + self._core.log_determinant

    def sample(self, random: np.random.Generator, count: int) -> Array:
        low_rank = matmul(self._factor, random.standard_normal((self._factor.shape[1], count)))
        return np.asarray(self._diagonal.sample(random, count) + low_rank)

    def with_shift(self, shift: Array) -> Preconditioner:
        return LowRankAndDiagonal(self._factor, self._remainder, shift)


class LowRankAndNeighbours(Preconditioner):
    """G is a sparse inverse factor of all that F F' leaves."""

    def __init__(self, matrix: Operator, factor: Array, shift: Array) -> None:
        self._whitener = NeighbourWhitener(matrix, shift, factor)
        self._core = Factor(gramian(self._whitener.whitened), 1.0)
        held = build_bytes(len(factor), factor.shape[1], factor.itemsize)
        self.nbytes, self.read_bytes = held + 8 * factor.shape[1] ** 2, 2 * held

    def solve(self, columns: Array) -> Array:
        whitened = self._whitener.whitened
        white = self._whitener.forward(columns)
        white -= matmul(whitened, self._core.solve(matmul(whitened.T, white)))
        return self._whitener.backward(white).astype(float, copy=False)

    def log_determinant(self) -> float:
        return self._core.log_determinant - 2 * self._whitener.log_determinant()

    def sample(self, random: np.random.Generator, count: int) -> Array:
        whitened = self._whitener.whitened
        white = random.standard_normal((len(whitened), count))
        white += matmul(whitened, random.standard_normal((whitened.shape[1], count)))
        return self._whitener.solve(white)
