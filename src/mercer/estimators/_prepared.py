"""What a fitted estimator prepares from its attributes, for later calls."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Prepared:
    """One value under each name. It lasts until the next fit, and is never pickled."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[Hashable, Any]] = {}
        self._lock = threading.RLock()

    def get(self, name: str, key: Hashable, make: Callable[[], T]) -> T:
        """`key` stands for all that the value depends on. Under a new one, it is made again."""
        found = self._values.get(name)
        if found is None or found[0] != key:
            with self._lock:
                found = self._values.get(name)
                if found is None or found[0] != key:
                    self._values[name] = found = key, make()
        value: T = found[1]
        return value
