"""The format number that pickles carry."""

from collections.abc import Callable
from typing import Any

FORMAT = 2
_FORMAT_KEY = "_format"

State = dict[str, Any]
# For each earlier format, what turns an object's state into the next. `_migration` fills it.
UPGRADES: dict[int, Callable[[type, State], State]] = {}


class Versioned:
    """A public object, whose pickle opens in every later release."""

    def __getstate__(self) -> State:
        return self._state() | {_FORMAT_KEY: FORMAT}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        stored = state.pop(_FORMAT_KEY, 1)  # the first format had no number
        if stored > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored}, but this release of "
                f"mercer reads formats up to {FORMAT}. Upgrade mercer."
            )
        for old in range(stored, FORMAT):
            state = UPGRADES[old](type(self), state)
        self._restore(state)

    def _state(self) -> State:
        """What to store: arrays, scalars, samples as they were given, and public objects."""
        return vars(self)

    def _restore(self, state: State) -> None:
        vars(self).update(state)
