"""Eigenpairs of a symmetric tridiagonal matrix, by divide and conquer.

The matrix is two halves and a term of rank one. In the halves' eigenvectors that is
diag(poles) + rho z z', whose eigenvalues are the roots of a secular equation. The method is
from Cuppen (1981), "A divide and conquer method for the symmetric tridiagonal eigenproblem", and
its stable eigenvectors from Gu and Eisenstat (1995), "A divide-and-conquer algorithm for the
symmetric tridiagonal eigenproblem".

LAPACK's dstevd is the same method, and solves the leaves. On the whole matrix it would ignore
Ctrl-C for 1.5 to 2.7 s at 4,000 rows, and dstemr for 1.4 s.
"""

import math

import numpy as np
from scipy import linalg

from mercer._matrix.arrays import add_product
from mercer._matrix.eigen_steps import lapack_tridiagonal_eigenpairs, secular_roots
from mercer._types import EPSILON, Array, Indices

_LEAF_ROWS = 1500  # dstevd takes up to 0.2 s on these
_VECTORS_AT_ONCE = 384
_POLES_AT_ONCE = 32  # their gaps to all the roots stay in cache
_DEFLATION = 8 * EPSILON  # a share of the norm, as in LAPACK's dlaed2


def tridiagonal_eigenpairs(diagonal: Array, off_diagonal: Array, count: int) -> tuple[Array, Array]:
    """The `count` greatest, falling, with the vectors as rows.

    ``off_diagonal[i]`` joins i and i + 1, so its last entry is not used.
    """
    size, half = len(diagonal), len(diagonal) // 2
    if size <= _LEAF_ROWS:
        values, vectors = lapack_tridiagonal_eigenpairs(diagonal, off_diagonal)
        return values[::-1][:count], vectors[::-1][:count].copy()
    joint, diagonal = off_diagonal[half - 1], diagonal.copy()
    diagonal[half - 1 : half + 1] -= abs(joint)
    (upper_values, upper), (lower_values, lower) = (
        tridiagonal_eigenpairs(diagonal[part], off_diagonal[part], len(diagonal[part]))
        for part in (slice(half), slice(half, size))
    )
    z = np.concatenate([upper[:, -1], np.copysign(1, joint) * lower[:, 0]]) / math.sqrt(2)
    update = _RankOneUpdate(np.concatenate([upper_values, lower_values]), z, 2 * abs(joint))
    wanted = np.argsort(-update.values, kind="stable")[:count]
    vectors = np.empty((count, size))
    for start in range(0, count, _VECTORS_AT_ONCE):
        band = slice(start, start + _VECTORS_AT_ONCE)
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
        self._active = self._deflate(z, rho, _DEFLATION * scale)
        self._places = np.full(len(z), -1)
        self._places[self._active] = np.arange(len(self._active))
        self._poles, z, rho = poles[self._active] / scale, z[self._active], rho / scale
        if len(z) <= 2:  # LAPACK's root finder means something else for so few
            roots, self._few = np.linalg.eigh(np.diag(self._poles) + rho * np.outer(z, z))
        else:
            self._roots = secular_roots(self._poles, z / linalg.norm(z), rho * (z @ z))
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
        """|z| for which the computed roots are exact, so that the vectors are orthogonal."""
        squares = np.empty(len(self._poles))
        for start in range(0, len(squares), _POLES_AT_ONCE):
            band = slice(start, start + _POLES_AT_ONCE)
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
