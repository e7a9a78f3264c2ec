"""Householder reductions A = Q B Q' of a symmetric array, of which they read the upper triangle.

Each leaves Q in the array, as the product of the reflections I - u u'. The u of row i stands in
that row, from the last column of the band on.
"""

import numpy as np
from scipy.linalg import lapack

from mercer._matrix.arrays import add_product, gramian, matmul
from mercer._matrix.eigen_steps import reduce_rows, symmetric_product
from mercer._runtime import rates
from mercer._runtime.execution import Report
from mercer._types import Array

BAND = 48  # wide enough for fast products, and narrow enough for a cheap banded factor
_REFLECTIONS_AT_ONCE = 144
_PANEL_ROWS = 32  # as in LAPACK's dsytrd
_PANEL_SECONDS = 0.4  # the longest that a panel keeps Ctrl-C waiting, at the speed of memory


def to_tridiagonal(array: Array, report: Report) -> tuple[Array, Array]:
    """B's diagonal, and the entry to the right of each.

    It goes by the panels of Dongarra, Sorensen and Hammarling (1989), "Block reduction of matrices
    to condensed forms for eigenvalue computations". Half the work is bound by memory.
    """
    size, start = len(array), 0
    off_diagonal = np.zeros(size)
    while start < size:
        rest = array[start:, start:]
        row_seconds = rest.size / 2 * rates.READ  # each row reads the triangle that is left
        count = min(max(int(_PANEL_SECONDS / row_seconds), 1), _PANEL_ROWS, len(rest))
        off_diagonal[start : start + count] = reduce_rows(rest, count)
        start += count
        report(1 - (1 - start / size) ** 3)
    return array.diagonal().copy(), off_diagonal


def to_band(array: Array, report: Report) -> tuple[list[Array], list[Array]]:
    """B's diagonal blocks of `BAND` rows, and the block to the left of each.

    This is the first stage of Bischof, Lang and Sun (2000), "A framework for symmetric band
    reduction". It is all products.
    """
    size = len(array)
    diagonal_blocks, lower_blocks = [], [np.empty((min(BAND, size), 0))]
    for start in range(0, size, BAND):
        stop = start + BAND
        upper = np.triu(array[start:stop, start:stop])
        diagonal_blocks.append(upper + np.triu(upper, 1).T)
        if stop >= size:
            break
        # The reflector I - V T V' turns the panel under the block into a triangle.
        rank = min(BAND, size - stop)
        panel, t, _ = lapack.dgeqrt(rank, array[start:stop, stop:].T)
        lower_blocks.append(np.triu(panel[:rank]))
        v = np.ascontiguousarray(np.tril(panel[:, :rank], -1))
        np.fill_diagonal(v, 1)
        rest, vt = array[stop:, stop:], v @ np.triu(t)
        w = symmetric_product(rest, vt)
        w -= v @ (vt.T @ w / 2)
        add_product(rest, -1, np.hstack([v, w]), np.hstack([w, v]).T, upper=True)
        array[start : start + rank, stop:] = (v * np.sqrt(t.diagonal())).T
        report(1 - (1 - stop / size) ** 3)
    return diagonal_blocks, lower_blocks


def rotated(reduced: Array, band: int, rows: Array | None, report: Report) -> Array:
    """``rows @ Q.T``, in place. None is the identity, whose zeros save a third of the work.

    Reflections are joined as in Joffrain et al. (2006), "Accumulating Householder transformations,
    revisited". LAPACK's dormqr, in pieces as short, is slower: 3.8 s against 3.4 s for 4,000 rows
    on one thread.
    """
    size = len(reduced)
    result = np.eye(size) if rows is None else rows
    for start in reversed(range(0, size - band, _REFLECTIONS_AT_ONCE)):
        first = start + band
        u = np.triu(reduced[start : min(start + _REFLECTIONS_AT_ONCE, size - band), first:])
        # Their product is I - U T U', where T^-1 is I + the upper part of U'U.
        t = lapack.dtrtri(np.triu(gramian(u.T), 1) + np.eye(len(u)))[0]
        rest = result[first if rows is None else 0 :, first:]
        add_product(rest, -1, matmul(matmul(rest, u.T), t.T), u)
        report((1 - start / size) ** 2)
    return result
