"""The dual perceptron on a lazy matrix, in O(n) memory for each class.

Every sample's score is kept up to date, so a kernel row is computed for each mistake and not for
each visit. Mistakes wait in a list until there are enough for an efficient product.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from mercer._matrix.operator import Operator
from mercer._models.perceptron_steps import learn_block
from mercer._runtime.execution import progress, serial_blas
from mercer._types import Array, Indices

_BLOCK = 128
_MAX_PENDING = 384


@dataclasses.dataclass
class State:
    """The model in units of one step. Its average over all visits is ``value - lag / visits``."""

    coef: Array
    coef_lag: Array
    bias: Array
    bias_lag: Array
    visits: int = 0

    @property
    def is_support(self) -> Array:
        return np.asarray(self.coef.any(axis=1))


def train(
    matrix: Operator,
    state: State,
    signs: Array,
    next_order: Callable[[], Indices],
    max_passes: int,
    budget: int | None,
) -> int:
    """Update `state` in place, and return the number of passes. A clean pass is the last."""
    seconds = matrix.entries_seconds
    with serial_blas, progress("Perceptron", seconds) as report:
        trainer = _Trainer(matrix, state, signs, budget)
        for done in range(max_passes):
            order, position = next_order(), 0
            trainer.is_clean = True
            while position < len(order):
                position += trainer.learn(order[position : position + trainer.block_size])
                if trainer.n_pending >= _MAX_PENDING:
                    trainer.flush(order[position:] if done == max_passes - 1 else None)
                report((done + position / len(order)) / max_passes)
            if trainer.is_clean:
                break
    return done + 1


class _Trainer:
    def __init__(self, matrix: Operator, state: State, signs: Array, budget: int | None) -> None:
        self._matrix, self._state, self._signs, self._budget = matrix, state, signs, budget
        self._scores = np.zeros_like(signs)
        self._is_support = state.is_support
        self._pending = np.flatnonzero(self._is_support)
        self._pending_steps = state.coef[self._pending]
        self._diagonal = matrix.diagonal() if budget else None
        self.block_size, self.is_clean = _BLOCK, True

    @property
    def n_pending(self) -> int:
        return len(self._pending)

    def learn(self, block: Indices) -> int:
        """Visit a leading part of the block, and return its length."""
        state, signs = self._state, self._signs[block]
        scores = self._scores[block] + self._pending_scores(block)
        wrong = np.flatnonzero((signs * (scores + state.bias) <= 0).any(axis=1))
        if not len(wrong):
            state.visits += len(block)
            return len(block)
        self.is_clean = False
        first = wrong[0]
        rest, steps = block[first:], np.zeros_like(signs[first:])
        room = self._budget - np.count_nonzero(self._is_support) if self._budget else len(rest)
        visited = first + learn_block(
            self._matrix.block(rest, rest).toarray(),
            signs[first:],
            scores[first:],
            state.bias,
            steps,
            self._is_support[rest].astype(float),
            max(int(room), 0),
        )
        erred = np.flatnonzero(steps.any(axis=1))
        changed, steps = rest[erred], steps[erred]
        lags = steps * (state.visits + first + erred)[:, None]
        state.coef[changed] += steps
        state.coef_lag[changed] += lags
        state.bias_lag += lags.sum(axis=0)
        state.visits += int(visited)
        self._is_support[changed] = True
        self._postpone(changed, steps)
        if self._budget:
            self._enforce_budget(self._budget, changed[-1])
            self.block_size = min(_BLOCK, 2 * int(visited) + 14)
        return int(visited)

    def flush(self, rows: Indices | None) -> None:
        """Bring the scores of these rows, or of all, up to date."""
        self._scores[slice(None) if rows is None else rows] += self._pending_scores(rows)
        self._pending, self._pending_steps = self._pending[:0], self._pending_steps[:0]

    def _pending_scores(self, rows: Indices | None) -> Array | float:
        if not self.n_pending:
            return 0.0
        return self._matrix.block(rows, self._pending) @ self._pending_steps

    def _postpone(self, rows: Indices, steps: Array) -> None:
        self._pending = np.concatenate([self._pending, rows])
        self._pending_steps = np.concatenate([self._pending_steps, steps])

    def _enforce_budget(self, budget: int, newest: int) -> None:
        """Forget the support vectors whose terms have the least norm; of equals, the oldest."""
        support = np.flatnonzero(self._is_support)
        if len(support) <= budget:
            return
        assert self._diagonal is not None
        state, older = self._state, support[support != newest]
        coef = state.coef[older]
        norms = (coef**2).sum(axis=1) * self._diagonal[older]
        mean_visit = np.abs(state.coef_lag[older]).sum(axis=1) / np.abs(coef).sum(axis=1)
        dropped = older[np.lexsort([mean_visit, norms])[: len(support) - budget]]
        self._postpone(dropped, -state.coef[dropped])
        state.coef[dropped] = state.coef_lag[dropped] = self._is_support[dropped] = 0
