"""The Gram matrix as a SciPy linear operator."""

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from mercer._matrix.dask import gathered, placed
from mercer._matrix.gram import KernelMatrix
from mercer._runtime import sweeps
from mercer._types import Array, Indices
from mercer.kernels._names import as_kernel


class GramOperator(LinearOperator):
    """The matrix K_ij = k(x_i, y_j) as a `scipy.sparse.linalg.LinearOperator` that never stores it.

    ``A @ V`` and ``A.T @ V`` compute each tile anew and need O(n) memory for each column.
    ``A[rows, cols]`` gives the block of those rows and columns as an array: each may be a number,
    a slice, a list of positions or a mask.

    If `X` or `Y` is a Dask array, products run on the current `distributed.Client`'s workers.

    Parameters
    ----------
    X : samples
    Y : samples, optional
        `X` if None. Products then compute only one triangle. Both are copied.
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, or a function of two rows.
    **params
        Parameters for a name or a function.
    """

    def __init__(self, X: Any, Y: Any = None, kernel: Any = "linear", **params: Any) -> None:
        kernel = copy.deepcopy(as_kernel(kernel, params))
        pair = kernel._pair(gathered(X), None if Y is X else gathered(Y))
        x = pair.x.copy()
        y = x if pair.symmetric else pair.y.copy()
        single = x.is_single and y.is_single
        self._matrix = placed(KernelMatrix(kernel, x, y, single), X, Y)
        self._is_transposed = False
        super().__init__(np.float32 if single else np.float64, self._matrix.source.shape)

    def _matmat(self, V: Any) -> Array:
        V = np.asarray(V.toarray() if sparse.issparse(V) else V)
        if V.dtype.kind == "c":
            return self._matmat(V.real) + 1j * self._matmat(V.imag)
        if not np.isfinite(V).all():
            raise ValueError("The vector to multiply contains NaN or infinity.")
        dtype = np.float32 if self.dtype == V.dtype == np.float32 else np.float64
        matrix = self._matrix if dtype == self.dtype else self._matrix.in_double
        result = matrix.transposed_product(V) if self._is_transposed else matrix @ V
        return sweeps.narrowed(result, dtype)

    _matvec = _matmat

    def _transpose(self) -> Self:
        twin = copy.copy(self)
        twin._is_transposed, twin.shape = not self._is_transposed, self.shape[::-1]
        return twin

    _adjoint = _transpose

    def _rmatmat(self, V: Any) -> Array:
        return self._transpose()._matmat(V)

    _rmatvec = _rmatmat

    def diagonal(self) -> Array:
        """Return the entries K_ii."""
        return sweeps.narrowed(self._matrix.diagonal(), self.dtype)

    def toarray(self) -> Array:
        """Return all of the matrix as an array."""
        return self[:, :]

    def centered(self) -> Self:
        """Return the operator centred about the mean of `Y` in feature space.

        Its entries are k(x, y) - mean_i k(x, y_i) - mean_i k(y, y_i) + mean_ij k(y_i, y_j).
        """
        twin = copy.copy(self)
        twin._matrix = self._matrix.centered()
        return twin

    def __getitem__(self, key: Any) -> Array:
        keys = key if isinstance(key, tuple) else (key, slice(None))
        if len(keys) != 2:
            raise IndexError(f"GramOperator takes two indices, not {len(keys)}.")
        picked = [_positions(part, size) for part, size in zip(keys, self.shape, strict=True)]
        rows, cols = (np.atleast_1d(part) for part in picked)
        if np.array_equal(rows, cols):
            cols = rows
        if self._is_transposed:
            block = self._matrix.block(cols, rows).toarray(self.dtype).T
        else:
            block = self._matrix.block(rows, cols).toarray(self.dtype)
        return block[tuple(slice(None) if part.ndim else 0 for part in picked)]


def _positions(key: Any, size: int) -> Indices:
    positions = np.asarray(np.arange(size)[key])
    if positions.ndim > 1 and positions.size != max(positions.shape):
        raise IndexError("Each index of a GramOperator has at most one dimension.")
    return positions.ravel() if positions.ndim else positions
