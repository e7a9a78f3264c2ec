"""A sparse approximate inverse Cholesky factor (block Vecchia) of what a low-rank part leaves."""

import numpy as np
from scipy import sparse

from mercer._execution import for_each
from mercer._matrix import KernelMatrix
from mercer._types import Array, Indices
from mercer.solvers.cholesky import Factor
from mercer.solvers.dense import MULTIPLY_SECONDS

GROUP = 64
CONTEXT = 320
_WIDTH = GROUP + CONTEXT


def build_seconds(matrix: KernelMatrix, rank: int, itemsize: int) -> float:
    size = matrix.shape[0]
    multiplications = _WIDTH * rank * (_WIDTH / 2 / GROUP + 1.5) * itemsize / 8 + _WIDTH**3 / GROUP
    search = matrix.product_seconds / 4 + size * size / GROUP * 3e-8
    entries = size * _WIDTH**2 / GROUP / 2 * matrix.source.entry_seconds
    return size * multiplications * MULTIPLY_SECONDS + search + entries


def build_bytes(size: int, rank: int, itemsize: int) -> float:
    return size * (_WIDTH + rank) * itemsize + size * _WIDTH / GROUP * 100


class NeighbourWhitener:
    """G, with G (K - F F' + diag(shift)) G' near the identity. `whitened` is G F.

    Samples form groups of neighbours, and each group is conditioned on the most similar samples of
    the groups before it.
    """

    def __init__(self, matrix: KernelMatrix, shift: Array, factor: Array) -> None:
        size, rank = factor.shape
        groups = _find_groups(matrix)
        self._blocks = np.zeros((len(groups), GROUP, _WIDTH), factor.dtype)
        self._members = np.zeros((len(groups), _WIDTH), np.intp)
        self.whitened = np.zeros((len(groups) * GROUP, rank), factor.dtype)

        def whiten(g: int) -> None:
            members, count = groups[g]
            known = factor[members]
            block = matrix.block(members, members).toarray()
            block -= known @ known.T
            last = np.eye(len(members), count, count - len(members))
            rows = Factor(block, shift[members]).backward(last).T.astype(factor.dtype)
            self._blocks[g, :count, : len(members)] = rows
            self._members[g, : len(members)] = members
            self.whitened[g * GROUP : g * GROUP + count] = rows @ known

        seconds = 0 if matrix.source.serial else build_seconds(matrix, rank, factor.itemsize)
        for_each(whiten, len(groups), seconds)
        slots = self._members.size
        self._scatter = sparse.csr_array(
            (np.ones(slots, factor.dtype), (self._members.ravel(), np.arange(slots))), (size, slots)
        )

    def forward(self, columns: Array) -> Array:
        gathered = columns.astype(self._blocks.dtype).take(self._members, axis=0)
        result: Array = (self._blocks @ gathered).reshape(-1, columns.shape[1])
        return result

    def backward(self, columns: Array) -> Array:
        grouped = columns.reshape(-1, GROUP, columns.shape[1]).astype(self._blocks.dtype)
        spread = self._blocks.transpose(0, 2, 1) @ grouped
        result: Array = self._scatter @ spread.reshape(-1, columns.shape[1])
        return result


def _find_groups(matrix: KernelMatrix) -> list[tuple[Indices, int]]:
    """Each group's context followed by its own samples, and how many those are."""
    plain = matrix.uncentered()
    half_norms = plain.diagonal() / 2
    free = np.ones(len(half_norms), bool)

    def closeness(samples: Indices) -> Array:
        """Minus half the mean squared distance to those samples, up to a constant."""
        rows = plain.block(samples, None)
        return rows.transposed_product(np.full(len(samples), 1 / len(samples))) - half_norms

    def closest(scores: Array, among: Indices, count: int) -> Indices:
        if len(among) <= count:
            return among
        return among[np.argpartition(scores[among], -count)[-count:]]

    groups = []
    for seed in np.random.default_rng(0).permutation(len(free)):
        while free[seed]:
            group = closest(closeness(np.array([seed])), np.flatnonzero(free), GROUP)
            context = closest(closeness(group[:: GROUP // 16]), np.flatnonzero(~free), CONTEXT)
            free[group] = False
            groups.append((np.concatenate([context, group]), len(group)))
    return groups
