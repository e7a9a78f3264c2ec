"""A blocked Cholesky factor, in the memory of one triangle."""

import numpy as np

from mercer._engine.jobs.factor import Cholesky, Substitute
from mercer._engine.source import Stored
from mercer._engine.sources.triangle import Triangle
from mercer._matrix.operator import Operator
from mercer._runtime.execution import Report, run
from mercer._types import Array

_SIDE_STEP = 48  # a multiple of every register block of BLAS
_LEAST_SIDE, _GREATEST_SIDE = 96, 384
_TILES_ACROSS = 10  # enough to keep the threads busy


def tile_side(size: int) -> int:
    side = size // _TILES_ACROSS // _SIDE_STEP * _SIDE_STEP
    return min(max(side, _LEAST_SIDE), _GREATEST_SIDE)


def factor_bytes(size: int, itemsize: int = 8) -> float:
    return size * min(size, (size + tile_side(size)) / 2) * itemsize


class Factor:
    """U with U'U = the symmetric matrix + diag(shift). Raises LinAlgError if there is none."""

    def __init__(
        self,
        matrix: Operator | Array,
        shift: Array | float,
        itemsize: int = 8,
        report: Report | None = None,
    ) -> None:
        source = Stored(matrix, 8, True) if isinstance(matrix, np.ndarray) else matrix.source
        size = source.n_rows
        self._triangle = Triangle(source, itemsize, np.inf, tile_side(size))
        job = run(Cholesky(self._triangle, np.full(size, shift)), "Cholesky", report)
        self.pivots = job.pivots
        if not np.isfinite(self.pivots).all():
            raise np.linalg.LinAlgError("The factor overflows.")

    @property
    def nbytes(self) -> int:
        return self._triangle.nbytes

    @property
    def log_determinant(self) -> float:
        """That of U'U."""
        return 2 * float(np.log(self.pivots).sum())

    def transposed_product(self, columns: Array) -> Array:
        """U' columns."""
        parts = []
        for panel in map(self._triangle.column_panel, range(self._triangle.n_panels)):
            above = len(panel) - panel.shape[1]  # the rows above its tile on the diagonal
            own = np.triu(panel[above:]).T @ columns[above : len(panel)]
            parts.append(own + panel[:above].T @ columns[:above])
        return np.vstack(parts)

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
