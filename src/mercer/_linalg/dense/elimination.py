"""Gaussian elimination with partial pivoting, in panels that Ctrl-C can come between.

This is the block LU of Golub and Van Loan, Matrix Computations, chapter 3. LAPACK factors each
panel. One dgetrf on the whole matrix is about as fast, and ignores Ctrl-C for 1 s at 4,000 rows.
"""

import numpy as np
from scipy.linalg import blas, lapack

from mercer._matrix.arrays import add_product
from mercer._runtime import rates
from mercer._runtime.execution import progress, serial_blas
from mercer._types import Array

_PANEL = 192  # columns; enough for the updates to run at the full speed of BLAS


class Elimination:
    """P A = L U, in the memory of A: a square float64 array in C order.

    Raises LinAlgError if a pivot is exactly zero. `log_determinant` is log |det A|.
    """

    def __init__(self, array: Array) -> None:
        size = len(array)
        self._factors, self._order = array, np.arange(size)
        self._panels = [slice(start, min(start + _PANEL, size)) for start in range(0, size, _PANEL)]
        with serial_blas, progress("Elimination", size**3 / 3 * rates.MULTIPLY) as report:
            for panel in self._panels:
                self._factor_panel(panel)
                self._substitute_forward(panel, array[:, panel.stop :])
                report(1 - (1 - panel.stop / size) ** 3)
        self.log_determinant = float(np.log(np.abs(array.diagonal())).sum())

    def solve(self, columns: Array) -> Array:
        """A^-1 columns, as a new array."""
        result = np.ascontiguousarray(columns[self._order], float)
        with serial_blas:
            for panel in self._panels:
                self._substitute_forward(panel, result)
            for panel in reversed(self._panels):
                self._substitute_backward(panel, result)
        return result

    def _factor_panel(self, panel: slice) -> None:
        """Factor these columns from the diagonal down, and swap the rest of their rows to match."""
        rest, order = self._factors[panel.start :], self._order[panel.start :]
        factors, swaps, info = lapack.dgetrf(rest[:, panel])
        if info:
            raise np.linalg.LinAlgError("The matrix is singular.")
        sources = np.arange(len(rest))
        for i, j in enumerate(swaps.tolist()):
            sources[i], sources[j] = sources[j], sources[i]
        (moved,) = (sources != np.arange(len(rest))).nonzero()
        for rows in order, rest[:, : panel.start], rest[:, panel.stop :]:
            rows[moved] = rows[sources[moved]]
        rest[:, panel] = factors

    def _substitute_forward(self, panel: slice, columns: Array) -> None:
        """Solve for the panel's rows with L, and take them out of the rows below."""
        square, below = self._factors[panel, panel], slice(panel.stop, None)
        # BLAS sees the transposes, so its triangle is the other one, and stands on the right.
        columns[panel] = blas.dtrsm(1, square.T, columns[panel].T, side=1, lower=0, diag=1).T
        add_product(columns[below], -1, self._factors[below, panel], columns[panel])

    def _substitute_backward(self, panel: slice, columns: Array) -> None:
        """Solve for the panel's rows with U, and take them out of the rows above."""
        square, above = self._factors[panel, panel], slice(panel.start)
        columns[panel] = blas.dtrsm(1, square.T, columns[panel].T, side=1, lower=1).T
        add_product(columns[above], -1, self._factors[above, panel], columns[panel])
