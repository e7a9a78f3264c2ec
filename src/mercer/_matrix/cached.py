"""A symmetric matrix that keeps its tiles."""

import functools

from mercer._engine.sources.triangle import GatheredTriangle, Triangle
from mercer._matrix.operator import Cost, Operator
from mercer._matrix.stored import StoredMatrix
from mercer._runtime import rates
from mercer._types import Array, Indices

# An entry that costs less than this is computed again faster than it is picked out of memory.
WORTH_STORING_SECONDS = 7.5 * rates.READ

_LEAST_KEPT_SHARE = 0.2
# How much quicker the work must get to be worth gigabytes. Cheap entries need a wider margin: more
# threads compute them faster, but share one memory to read them from.
_COSTLY_SPEEDUP, _CHEAP_SPEEDUP = 1.2, 2


def is_worth_keeping(
    cost: Cost, size: int, passes: float, other_seconds: float, room: float, allowance: float
) -> bool:
    """Whether to spend up to `room` bytes on tiles, for work that takes `other_seconds` besides.

    Any gain will do if all the tiles take no more than `allowance`.
    """
    count = size**2 / 2
    share = min(room / (8 * count), 1)
    if not cost.is_local or share <= _LEAST_KEPT_SHARE:
        return False
    seconds = passes * cost.sweep + other_seconds
    saving = share * (passes - 1) * (cost.sweep - count * rates.READ)
    if 8 * count <= allowance:
        return saving > 0
    saving -= share * count * rates.FIRST_WRITE
    is_costly = cost.sweep > count * WORTH_STORING_SECONDS
    return seconds > (_COSTLY_SPEEDUP if is_costly else _CHEAP_SPEEDUP) * (seconds - saving)


class Cached(StoredMatrix):
    """Keeps up to `max_bytes` of a float64 matrix's tiles as they are first computed.

    They live as long as this object, and its maker counts them against the memory budget.
    """

    def __init__(self, inner: Operator, max_bytes: float, tile_side: int = 0) -> None:
        self._inner = inner
        self._triangle = triangle = Triangle(inner.source, 8, max_bytes, tile_side)
        super().__init__(triangle, functools.partial(GatheredTriangle, triangle), inner.kernel)

    @property
    def nbytes(self) -> int:
        return self._triangle.nbytes

    @functools.cached_property
    def cost(self) -> Cost:
        cost, count = self._inner.cost, self.shape[0] ** 2 / 2
        kept = min(self.nbytes / 8, count)
        return cost._replace(sweep=kept * rates.READ + (count - kept) * cost.entry)

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        if self.cost.entry > WORTH_STORING_SECONDS and self._triangle.is_complete:
            return super().block(rows, cols)
        return self._inner.block(rows, cols)

    def diagonal(self) -> Array:
        return self._inner.diagonal()
