"""A blocked Cholesky factor, in the memory of one triangle."""

import numpy as np

from mercer._engine.jobs.factor import Cholesky, Substitute
from mercer._engine.source import Source, Stored
from mercer._engine.sources.triangle import Triangle
from mercer._runtime.execution import Report, run
from mercer._types import Array


def tile_side(size: int) -> int:
    return min(384, 48 * max(2, size // 480))


def factor_bytes(size: int, itemsize: int = 8) -> float:
    return size * min(size, (size + tile_side(size)) / 2) * itemsize


class Factor:
    """U with U'U = the symmetric source + diag(shift). Raises LinAlgError if there is none."""

    def __init__(
        self,
        source: Source | Array,
        shift: Array | float,
        itemsize: int = 8,
        report: Report | None = None,
    ) -> None:
        if isinstance(source, np.ndarray):
            source = Stored(source, 8, True)
        size = source.n_rows
        self._triangle = Triangle(source, itemsize, np.inf, tile_side(size))
        job = run(Cholesky(self._triangle, np.broadcast_to(shift, size)), "Cholesky", report)
        self.pivots = job.pivots
        if not np.isfinite(self.pivots).all():
            raise np.linalg.LinAlgError("The factor overflows.")

    def forward(self, columns: Array, overwrite: bool = False) -> Array:
        """U'^-1 columns."""
        return self._substitute(columns, True, copy=None if overwrite else True)

    def backward(self, columns: Array) -> Array:
        """U^-1 columns."""
        return self._substitute(columns, False)

    def solve(self, columns: Array) -> Array:
        return self._substitute(columns, True, False)

    def _substitute(self, columns: Array, *transposes: bool, copy: bool | None = True) -> Array:
        work = np.array(columns, self._triangle.dtype, order="C", copy=copy)
        for transposed in transposes:
            run(Substitute(self._triangle, work, transposed), "Solving")
        return work.astype(float, copy=False)
