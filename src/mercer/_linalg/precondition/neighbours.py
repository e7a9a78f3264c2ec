"""A sparse approximate inverse Cholesky factor of what a low-rank part leaves.

It is Vecchia's approximation (1988), with groups of samples in place of single ones.
"""

import numpy as np
from scipy import linalg, sparse

from mercer._matrix.cholesky import Factor
from mercer._matrix.offset import Offset
from mercer._matrix.operator import Operator
from mercer._runtime import rates
from mercer._runtime.execution import for_each
from mercer._types import Array, Indices

GROUP = 64
CONTEXT = 448
_WIDTH = GROUP + CONTEXT


def build_seconds(matrix: Operator, rank: int, itemsize: int) -> float:
    size = matrix.shape[0]
    multiplications = (
        _WIDTH * rank * (_WIDTH / 2 / GROUP + 1.5) * itemsize / 8 + _WIDTH**3 / GROUP / 2
    )
    search = matrix.entries_seconds + size * size * 1.5 * rates.READ
    entries = size * _WIDTH**2 / GROUP / 2 * matrix.cost.entry
    return size * multiplications * rates.MULTIPLY + search + entries


def build_bytes(size: int, rank: int, itemsize: int) -> float:
    return size * (_WIDTH + rank) * itemsize + size * (_WIDTH / GROUP * 100 + 16 * GROUP)


class NeighbourWhitener:
    """G, with G (K - F F' + diag(shift)) G' near the identity. `whitened` is G F.

    Samples form groups of neighbours, and each group is conditioned on the most similar samples of
    the groups before it.
    """

    def __init__(self, matrix: Operator, shift: Array, factor: Array) -> None:
        size, rank = factor.shape
        # Minus half the squared distance in feature space.
        closeness = Offset(matrix, matrix.diagonal() / 2)
        shuffled = np.random.default_rng(0).permutation(size)
        groups, group_of = _find_groups(closeness, shuffled)
        self._groups, self._size = groups, size
        self._blocks = np.zeros((len(groups), GROUP, _WIDTH), factor.dtype)
        self._members = np.zeros((len(groups), _WIDTH), np.intp)
        self._starts = np.zeros(len(groups), np.intp)  # of each group's own columns in its block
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
            self._members[g, : len(members)], self._starts[g] = members, len(context)
            self.whitened[g * GROUP : g * GROUP + count] = rows @ known

        seconds = 0 if matrix.is_serial else build_seconds(matrix, rank, factor.itemsize)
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

    def solve(self, white: Array) -> Array:
        """G^-1 white. Each group depends only on earlier ones."""
        columns = np.zeros((self._size, white.shape[1]))
        for g, group in enumerate(self._groups):
            known = self._blocks[g, : len(group)] @ columns[self._members[g]]
            own = white[g * GROUP : g * GROUP + len(group)] - known
            columns[group] = linalg.solve_triangular(self._own_triangle(g), own, lower=True)
        return columns

    def log_determinant(self) -> float:
        """That of G."""
        diagonals = [self._own_triangle(g).diagonal() for g in range(len(self._groups))]
        return float(np.log(np.concatenate(diagonals), dtype=float).sum())

    def _own_triangle(self, g: int) -> Array:
        start, count = self._starts[g], len(self._groups[g])
        return self._blocks[g, :count, start : start + count]


def _find_groups(closeness: Operator, seeds: Indices) -> tuple[list[Indices], Indices]:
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


def _find_context(closeness: Operator, group: Indices, earlier: Indices) -> Indices:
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
