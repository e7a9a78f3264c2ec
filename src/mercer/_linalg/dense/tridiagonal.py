"""Eigenpairs of a symmetric tridiagonal matrix, by Cuppen's divide and conquer.

The matrix is two halves and a term of rank one. In the halves' eigenvectors that is
diag(poles) + rho z z', whose eigenvalues are the roots of a secular equation.
"""

import math

import numpy as np
from scipy import linalg

from mercer._engine.jobs.tridiagonal import Secular
from mercer._matrix.arrays import add_product
from mercer._runtime.execution import run
from mercer._types import Array, Indices

_LEAF_ROWS = 200
_BAND = 384  # eigenvectors built at a time


def tridiagonal_eigenpairs(diagonal: Array, beside: Array, count: int) -> tuple[Array, Array]:
    """The `count` greatest, falling, with the vectors as rows. ``beside[i]`` joins i and i + 1."""
    size, half = len(diagonal), len(diagonal) // 2
    if size <= _LEAF_ROWS:
        values, vectors = linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1), driver="evd")
        return values[::-1][:count], vectors.T[::-1][:count].copy()
    joint, diagonal = beside[half - 1], diagonal.copy()
    diagonal[half - 1 : half + 1] -= abs(joint)
    (upper_values, upper), (lower_values, lower) = (
        tridiagonal_eigenpairs(diagonal[part], beside[part], len(diagonal[part]))
        for part in (slice(half), slice(half, size))
    )
    z = np.concatenate([upper[:, -1], np.copysign(1, joint) * lower[:, 0]]) / math.sqrt(2)
    update = _RankOneUpdate(np.concatenate([upper_values, lower_values]), z, 2 * abs(joint))
    wanted = np.argsort(-update.values, kind="stable")[:count]
    vectors = np.empty((count, size))
    for start in range(0, count, _BAND):
        band = slice(start, start + _BAND)
        mixing = update.vectors(wanted[band])
        add_product(vectors[band, :half], 1, mixing[:half].T, upper, beta=0)
        add_product(vectors[band, half:], 1, mixing[half:].T, lower, beta=0)
    return update.values[wanted], vectors


class _RankOneUpdate:
    """The eigenpairs of diag(poles) + rho z z', for a unit z. It overwrites both arrays."""

    def __init__(self, poles: Array, z: Array, rho: float) -> None:
        self.values = poles
        self._rotations: list[tuple[int, int, Array]] = []
        scale = max(np.abs(poles).max(), rho) or 1
        self._active = self._deflate(z, rho, 8 * float(np.finfo(float).eps) * scale)
        self._places = np.full(len(z), -1)
        self._places[self._active] = np.arange(len(self._active))
        self._poles, z, rho = poles[self._active] / scale, z[self._active], rho / scale
        if len(z) <= 2:  # LAPACK's root finder means something else for so few
            roots, self._few = np.linalg.eigh(np.diag(self._poles) + rho * np.outer(z, z))
        else:
            self._roots = run(Secular(self._poles, z / linalg.norm(z), rho * (z @ z)))
            roots = self._roots.nearest + self._roots.offsets
            self._z = np.copysign(self._matching_weights(), z)
        self.values[self._active] = roots * scale

    def _deflate(self, z: Array, rho: float, noise: float) -> Indices:
        """The places that z moves, by rising pole. Of two close poles, a rotation frees one."""
        poles, order = self.values, np.argsort(self.values)
        active: list[int] = []
        for j in order[rho * np.abs(z[order]) > noise].tolist():
            if active:
                i = active[-1]
                length = math.hypot(z[i], z[j])
                cos, sin, gap = z[j] / length, z[i] / length, poles[j] - poles[i]
                if abs(gap * cos * sin) <= noise:
                    poles[i], poles[j] = poles[i] + gap * sin**2, poles[j] - gap * sin**2
                    z[j] = length
                    self._rotations.append((active.pop(), j, np.array([[cos, sin], [-sin, cos]])))
            active.append(j)
        return np.array(active, np.intp)

    def _gaps(self, poles: slice, roots: slice | Indices) -> Array:
        gaps: Array = self._poles[poles, None] - self._roots.nearest[roots]
        gaps -= self._roots.offsets[roots]
        return gaps

    def _matching_weights(self) -> Array:
        """|z| for which the computed roots are exact. That makes the eigenvectors orthogonal."""
        squares = np.empty(len(self._poles))
        for start in range(0, len(squares), 32):
            band = slice(start, start + 32)
            apart = self._poles[band, None] - self._poles
            np.fill_diagonal(apart[:, band], -1)
            squares[band] = (self._gaps(band, slice(None)) / apart).prod(axis=1)
        return np.sqrt(squares)

    def vectors(self, chosen: Indices) -> Array:
        """The eigenvectors of these `values`, as columns."""
        roots = self._places[chosen]
        (unmoved,) = (roots < 0).nonzero()
        columns = np.zeros((len(self.values), len(chosen)))
        if len(unmoved) < len(chosen):
            if len(self._active) <= 2:
                block = self._few[:, roots]
            else:
                block = self._gaps(slice(None), roots)
                np.divide(self._z[:, None], block, out=block)
                block *= np.einsum("ij,ij->j", block, block) ** -0.5
            block[:, unmoved] = 0
            columns[self._active] = block
        columns[chosen[unmoved], unmoved] = 1
        for i, j, rotation in reversed(self._rotations):
            columns[i], columns[j] = rotation @ columns[[i, j]]
        return columns
