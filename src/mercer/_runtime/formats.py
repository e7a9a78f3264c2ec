"""What pickles hold: public names, and a format number."""

import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

FORMAT = 2
_FORMAT_KEY = "_format"
_PACKAGES = "mercer.kernels", "mercer.geometry"

State = dict[str, Any]
# For each earlier format, what turns an object's state into the next. `_migration` fills it.
UPGRADES: dict[int, Callable[[type, State], State]] = {}


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("mercer.")


def _new(package: str, name: str, *fields: Any) -> Any:
    """Pickles call this as ``mercer._new``. They name nothing that a move of the code changes."""
    cls = getattr(sys.modules[package], name)
    return cls(*fields) if fields else object.__new__(cls)


_new.__module__ = "mercer"


def by_public_name(cls: type, *fields: Any) -> tuple[Any, ...]:
    """How a pickle makes an instance of one of our public classes."""
    package = ".".join(cls.__module__.split(".")[:2])
    return _new, (package if package in _PACKAGES else "mercer", cls.__name__, *fields)


class Versioned:
    """A public object, whose pickle opens in every later release."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_built_in(type(self)):
            return super().__reduce_ex__(protocol)
        return *by_public_name(type(self)), self.__getstate__()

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
