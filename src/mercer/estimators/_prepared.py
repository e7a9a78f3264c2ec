"""What a fitted estimator prepares from its attributes, for later calls."""

import operator
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Prepared:
    """One value under each name, all for one kernel. It is never pickled."""

    def __init__(self) -> None:
        self.as_fitted: object = None  # stands for the attributes as `fit` left them
        self._kernel_key: Hashable = None
        self._values: dict[str, tuple[list[Any], Any]] = {}
        self._lock = threading.RLock()

    def get(self, name: str, sources: list[Any], make: Callable[[], T]) -> T:
        """``make()``, made anew only if one of the objects that it comes from is another."""
        if (found := self._find(name, sources)) is None:
            with self._lock:
                if (found := self._find(name, sources)) is None:
                    self._values[name] = found = sources, make()
        value: T = found[1]
        return value

    def _find(self, name: str, sources: list[Any]) -> tuple[list[Any], Any] | None:
        found = self._values.get(name)
        return found if found and all(map(operator.is_, found[0], sources)) else None

    def serve(self, kernel_key: Hashable) -> None:
        """Drop everything, if it was prepared for another kernel."""
        if kernel_key != self._kernel_key:
            self._kernel_key, self._values = kernel_key, {}
