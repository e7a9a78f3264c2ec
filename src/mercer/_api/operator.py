"""The Gram matrix as a SciPy linear operator."""

import copy
import functools
import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from mercer._data.containers import as_array, is_tensor
from mercer._data.samples import Samples, result_type
from mercer._matrix.centering import centered
from mercer._matrix.dask import placed
from mercer._matrix.gram import Form, Gram
from mercer._matrix.operator import Operator
from mercer._runtime import sweeps
from mercer._runtime.formats import State, Versioned
from mercer._types import Array, Indices
from mercer.kernels._door import admit_pair


class GramOperator(Versioned, LinearOperator):
    """The matrix K_ij = k(x_i, y_j) as a `scipy.sparse.linalg.LinearOperator` that never stores it.

    ``A @ V`` and ``A.T @ V`` compute each tile anew and need O(n) memory for each column. A kernel
    with explicit features, such as the linear one, multiplies through them in linear time.
    ``A[rows, cols]`` gives the block of those rows and columns as an array: each may be a number,
    a slice, a list of positions or a mask.

    If `X` or `Y` is a Dask array, products run on the current `distributed.Client`'s workers.

    Parameters
    ----------
    X : samples
    Y : samples, optional
        `X` if None. Products then compute only one triangle. Both are copied.
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, or a function of two samples.
    **params
        Parameters for a name or a function.
    """

    def __init__(self, X: Any, Y: Any = None, kernel: Any = "linear", **params: Any) -> None:
        kernel, x, y = admit_pair(kernel, params, X, Y)
        kernel, is_symmetric, x = copy.deepcopy(kernel), x is y, x.copy()
        y = x if is_symmetric else y.copy()
        self._set_up(_Forms(placed(Gram(kernel, x, y), X, Y), is_centered=False), False)
        _ = self._matrix.cost  # samples that the kernel cannot take are refused here

    def _set_up(self, forms: "_Forms", is_transposed: bool) -> None:
        self._forms, self._is_transposed = forms, is_transposed
        shape = forms.gram.shape
        super().__init__(forms.dtype, shape[::-1] if is_transposed else shape)

    def _twin(self, forms: "_Forms", is_transposed: bool) -> Self:
        twin: Self = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        twin._set_up(forms, is_transposed)
        return twin

    def _state(self) -> State:
        gram = self._forms.gram
        return {
            "kernel": gram.kernel,
            "X": gram.x.data,
            "Y": None if gram.symmetric else gram.y.data,
            "is_centered": self._forms.is_centered,
            "is_transposed": self._is_transposed,
        }

    def _restore(self, state: State) -> None:
        y = None if state["Y"] is None else Samples(state["Y"], "Y")
        gram = Gram(state["kernel"], Samples(state["X"], "X"), y)
        self._set_up(_Forms(gram, state["is_centered"]), state["is_transposed"])

    @property
    def _matrix(self) -> Operator:
        return self._forms.in_own_precision

    def dot(self, x: Any) -> Any:
        """Multiply by an array, a tensor, a number or another operator, as ``A @ x`` does."""
        return super().dot(as_array(x) if is_tensor(x) else x)

    def _matmat(self, V: Any) -> Array:
        V = np.asarray(V.toarray() if sparse.issparse(V) else V)
        if V.ndim > 2:  # a batch of matrices, which one pass multiplies side by side
            columns = np.moveaxis(V, -2, 0)
            result = self._matmat(columns.reshape(len(columns), math.prod(columns.shape[1:])))
            return np.moveaxis(result.reshape(len(result), *columns.shape[1:]), 0, -2)
        if V.dtype.kind == "c":
            return self._matmat(V.real) + 1j * self._matmat(V.imag)
        if not np.isfinite(V).all():
            raise ValueError("The vector to multiply contains NaN or infinity.")
        dtype = np.float32 if self.dtype == V.dtype == np.float32 else np.float64
        matrix = self._matrix if dtype == self.dtype else self._forms.in_double
        result = matrix.transposed_product(V) if self._is_transposed else matrix @ V
        return sweeps.narrowed(result, dtype)

    def _matvec(self, v: Any) -> Array:
        v = np.asarray(v)
        if v.ndim == 1 or v.shape == (self.shape[1], 1):
            return self._matmat(v)
        # From 1.18 on, SciPy passes batches, with each vector along the last axis.
        return self._matmat(v[..., None])[..., 0]

    def _transpose(self) -> Self:
        return self._twin(self._forms, not self._is_transposed)

    _adjoint = _transpose

    def _rmatmat(self, V: Any) -> Array:
        return self._transpose()._matmat(V)

    def _rmatvec(self, v: Any) -> Array:
        return self._transpose()._matvec(v)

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
        return self._twin(_Forms(self._forms.gram, is_centered=True), self._is_transposed)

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


class _Forms:
    """The matrix behind an operator and its transpose, in each precision that is asked for."""

    def __init__(self, gram: Gram, is_centered: bool) -> None:
        self.gram, self.is_centered, self.dtype = gram, is_centered, result_type(gram.x, gram.y)

    @functools.cached_property
    def in_double(self) -> Operator:
        return centered(self.gram) if self.is_centered else self.gram.operator()

    @functools.cached_property
    def in_own_precision(self) -> Operator:
        # Centering cancels digits, so float32 rounds only its results.
        is_single = self.dtype is np.float32 and not self.is_centered
        return self.gram.operator(Form.SINGLE) if is_single else self.in_double


def _positions(key: Any, size: int) -> Indices:
    positions = np.asarray(np.arange(size)[key])
    if positions.ndim > 1 and positions.size != max(positions.shape):
        raise IndexError("Each index of a GramOperator has at most one dimension.")
    return positions.ravel() if positions.ndim else positions
