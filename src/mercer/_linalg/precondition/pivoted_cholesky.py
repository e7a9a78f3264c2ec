"""Accelerated randomly pivoted Cholesky (Epperly, Tropp and Webber, 2024): K is about F F'."""

from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from mercer._matrix.arrays import add_product
from mercer._matrix.operator import Operator
from mercer._types import Array, Indices


class PivotedCholesky:
    """Grows F by blocks of pivots, each drawn in proportion to `importance` times what F F' lacks.

    `mean_eigenvalue` estimates tr(R^2) / tr(R) for the remainder R, scaled by the importances.
    A row whose remainder is below `floor` is never a pivot.
    """

    def __init__(
        self,
        matrix: Operator,
        max_rank: int,
        random: Any,
        importance: Array | float = 1.0,
        dtype: Any = np.float64,
        floor: Array | float = 0,
    ) -> None:
        self._matrix, self._random = matrix, random
        size = matrix.shape[0]
        self.max_rank = min(max_rank, size)
        self._importance = np.broadcast_to(importance, size)
        self.remainder = np.maximum(matrix.diagonal(), 0)
        self._noise = np.maximum(50 * np.finfo(dtype).eps * self.remainder, floor)
        self._columns = np.empty((size, min(self.max_rank, 512)), dtype)
        self.pivots: Indices = np.empty(0, np.intp)
        self.mean_eigenvalue = float(self.remainder @ self._importance)

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Array:
        return self._columns[:, : self.rank]

    @property
    def nbytes(self) -> int:
        return self._columns.nbytes

    def grow(self, proposals: int) -> bool:
        """Add up to that many columns. False once nothing is left to add."""
        weights = np.where(self.remainder > self._noise, self.remainder * self._importance, 0)
        if not weights.any():
            self.mean_eigenvalue = 0
        if self.rank == self.max_rank or not weights.any():
            return False
        drawn = self._random.choice(len(weights), proposals, p=weights / weights.sum())
        known = self.factor[drawn].astype(float)
        block = add_product(self._matrix.block(drawn, drawn).toarray(), -1, known, known.T)
        self.remainder[drawn] = np.maximum(block.diagonal(), 0)
        kept, lower = self._thin(block, self._noise[drawn])
        if len(kept):
            self._append(drawn[kept], known[kept], lower)
        return True

    def complete(self) -> Self:
        while self.grow(min(256, 32 + self.rank)):
            pass
        return self

    def _thin(self, block: Array, noise: Array) -> tuple[list[int], Array]:
        """Accept each proposal with the share of it that the earlier ones leave unexplained."""
        left = block.diagonal().copy()
        # The floor keeps the block's own factor well conditioned.
        bars = np.maximum(left * self._random.uniform(0.01, 1, len(block)), noise)
        rows = np.zeros_like(block)
        kept: list[int] = []
        for i in range(len(block)):
            if left[i] > bars[i] and self.rank + len(kept) < self.max_rank:
                earlier = rows[: len(kept), i:]
                row = (block[i, i:] - earlier[:, 0] @ earlier) / np.sqrt(left[i])
                rows[len(kept), i:] = row
                left[i:] -= row * row
                kept.append(i)
        return kept, rows[: len(kept), kept].T

    def _append(self, pivots: Indices, known: Array, lower: Array) -> None:
        start, stop = self.rank, self.rank + len(pivots)
        if stop > self._columns.shape[1]:
            capacity = self.max_rank if 4 * stop > self.max_rank else 2 * stop
            columns = np.empty((len(self._columns), capacity), self._columns.dtype)
            columns[:, :start] = self.factor
            self._columns = columns
        fresh = np.empty((len(self._columns), len(pivots)), self._columns.dtype)
        self._matrix.block(None, pivots).store(fresh)
        add_product(fresh, -1, self.factor, known.T)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        new = add_product(self._columns[:, start:stop], 1, fresh, inverse.T, beta=0)
        explained = np.einsum("ij,ij->i", new, new)
        self.remainder = np.maximum(self.remainder - explained, 0)
        self.remainder[pivots] = 0
        self.pivots = np.concatenate([self.pivots, pivots])
        last = new[:, -16:]
        self.mean_eigenvalue = float(np.median(self._importance @ (last * last)))
