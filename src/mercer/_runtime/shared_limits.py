"""The limits of BLAS libraries that have one pool of threads for the whole process."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from mercer._engine import driver
from mercer._runtime.blas_libraries import SharedLimit


class SharedLimits:
    """Keeps those libraries at one thread while any thread holds them.

    threadpoolctl puts back the limit that it found. If it found ours, BLAS would stay on one thread
    for ever, and a limit that it set meanwhile would be undone by us. It has no hook for this, so
    its methods are wrapped: during a hold, other threads read and set the limit for after the hold.
    """

    def __init__(self, limits: list[SharedLimit]) -> None:
        self.lock = threading.RLock()
        self.holders: set[int] = set()
        self._limits = {limit.controller.filepath: limit for limit in limits}
        self._after_hold: dict[str, int] = {}  # by the library's path; empty unless held
        for kind in {type(limit.controller) for limit in limits}:
            kind.get_num_threads = self._deferred(kind.get_num_threads, self._after_hold.get)
            kind.set_num_threads = self._deferred(
                kind.set_num_threads, self._after_hold.__setitem__
            )

    def hold(self) -> None:
        with self.lock:
            self.holders.add(threading.get_ident())
            if not self._after_hold:
                self._after_hold |= {path: limit.get() for path, limit in self._limits.items()}
            if len(self.holders) == 1:
                self.allow(1)

    def release(self) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            self._restore_unless_held()

    def allow(self, n_threads: int) -> None:
        """During a hold, give each library that many threads, within its own limit."""
        for path, count in self._after_hold.items():
            self._limits[path].set(min(n_threads, count))

    def forget_other_threads(self) -> None:
        """A forked child has none of them."""
        self.lock = threading.RLock()
        self.holders &= {threading.get_ident()}
        self._restore_unless_held()

    def _restore_unless_held(self) -> None:
        if self._after_hold and not self.holders:
            for path, count in self._after_hold.items():
                self._limits[path].set(count)
            self._after_hold.clear()

    def _deferred(self, method: Callable[..., Any], stand_in: Callable[..., Any]) -> Any:
        @functools.wraps(method)
        def wrapper(library: Any, *count: int, **named_count: int) -> Any:
            with self.lock:
                if library.filepath in self._after_hold and not driver.holds_blas():
                    return stand_in(library.filepath, *count, *named_count.values())
                return method(library, *count, **named_count)

        return wrapper
