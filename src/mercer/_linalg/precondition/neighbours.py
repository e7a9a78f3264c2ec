"""A sparse approximate inverse Cholesky factor (block Vecchia) of what a low-rank part leaves."""

import dataclasses

import numpy as np
from scipy import sparse

from mercer._matrix.arrays import MULTIPLY_SECONDS
from mercer._matrix.cholesky import Factor
from mercer._matrix.gram import KernelMatrix
from mercer._runtime.execution import for_each
from mercer._types import Array, Indices

GROUP = 64
CONTEXT = 448
_WIDTH = GROUP + CONTEXT


def build_seconds(matrix: KernelMatrix, rank: int, itemsize: int) -> float:
    size = matrix.shape[0]
    multiplications = (
        _WIDTH * rank * (_WIDTH / 2 / GROUP + 1.5) * itemsize / 8 + _WIDTH**3 / GROUP / 2
    )
    search = matrix.product_seconds + size * size * 1.2e-9
    entries = size * _WIDTH**2 / GROUP / 2 * matrix.source.entry_seconds
    return size * multiplications * MULTIPLY_SECONDS + search + entries


def build_bytes(size: int, rank: int, itemsize: int) -> float:
    return size * (_WIDTH + rank) * itemsize + size * (_WIDTH / GROUP * 100 + 16 * GROUP)


class NeighbourWhitener:
    """G, with G (K - F F' + diag(shift)) G' near the identity. `whitened` is G F.

    Samples form groups of neighbours, and each group is conditioned on the most similar samples of
    the groups before it.
    """

    def __init__(self, matrix: KernelMatrix, shift: Array, factor: Array) -> None:
        size, rank = factor.shape
        plain = matrix.uncentered()
        half_norms = plain.diagonal() / 2
        # Minus half the squared distance in feature space.
        closeness = dataclasses.replace(plain, offsets=(half_norms, half_norms))
        shuffled = np.random.default_rng(0).permutation(size)
        groups, group_of = _find_groups(closeness, shuffled)
        self._blocks = np.zeros((len(groups), GROUP, _WIDTH), factor.dtype)
        self._members = np.zeros((len(groups), _WIDTH), np.intp)
        self.whitened = np.zeros((len(groups) * GROUP, rank), factor.dtype)

        def whiten(g: int) -> None:
            context = _find_context(closeness, groups[g], shuffled[group_of[shuffled] < g])
            members, count = np.concatenate([context, groups[g]]), len(groups[g])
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


def _find_groups(closeness: KernelMatrix, seeds: Indices) -> tuple[list[Indices], Indices]:
    """Each seed that is still free takes the free samples nearest to it."""
    groups: list[Indices] = []
    group_of = np.full(len(seeds), -1)
    for seed in seeds:
        while group_of[seed] < 0:
            free = np.flatnonzero(group_of < 0)
            scores = closeness.block(np.array([seed]), None).toarray()[0]
            groups.append(_best(free, scores[free], GROUP))
            group_of[groups[-1]] = len(groups) - 1
    return groups, group_of


def _find_context(closeness: KernelMatrix, group: Indices, earlier: Indices) -> Indices:
    """The earlier samples nearest to any member, by that member's own standard of near."""
    if len(earlier) <= CONTEXT:
        return earlier
    scores = closeness.block(group, earlier).toarray()
    # The median of 16 random parts' nearest is about the eleventh nearest, without a sort.
    parts = scores[:, : len(earlier) // 16 * 16].reshape(len(group), 16, -1)
    standards = -np.median(parts.max(axis=2), axis=1)
    scores /= np.maximum(standards, 1e-6 * standards.max() + 1e-150)[:, None]
    return _best(earlier, scores.max(axis=0), CONTEXT)


def _best(samples: Indices, scores: Array, count: int) -> Indices:
    return samples if len(samples) <= count else samples[np.argpartition(scores, -count)[-count:]]
