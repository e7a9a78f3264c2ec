"""The inverse of F F' + S, where S is the shift or also holds what F F' misses nearby."""

import numpy as np

from mercer._types import Array
from mercer.solvers.cholesky import Factor
from mercer.solvers.dense import gramian, matmul
from mercer.solvers.neighbours import NeighbourWhitener


class DiagonalWhitener:
    """G = diag(variances)^-1/2. It overwrites `factor` with G F."""

    def __init__(self, variances: Array, factor: Array) -> None:
        self._scales = (1 / np.sqrt(variances))[:, None]
        factor *= self._scales.astype(factor.dtype)
        self.whitened = factor

    def forward(self, columns: Array) -> Array:
        return columns * self._scales

    backward = forward


class LowRankInverse:
    """With S^-1 = G'G and H = G F, Woodbury's identity gives G' (I - H (I + H'H)^-1 H') G."""

    def __init__(self, whitener: DiagonalWhitener | NeighbourWhitener) -> None:
        self._whitener = whitener
        self._core = Factor(gramian(whitener.whitened), 1.0)

    def __call__(self, columns: Array) -> Array:
        h = self._whitener.whitened
        white = self._whitener.forward(columns)
        white -= matmul(h, self._core.solve(matmul(h.T, white)))
        return self._whitener.backward(white).astype(float, copy=False)
