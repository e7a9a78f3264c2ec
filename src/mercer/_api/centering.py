"""Centering and normalising a stored kernel matrix."""

from typing import Any

import numpy as np

from mercer._data.floats import as_floats, checked_vector
from mercer._engine.jobs.centering import Adjust, Margins
from mercer._engine.simd import loops
from mercer._matrix.centering import mean_offsets
from mercer._runtime import sweeps
from mercer._runtime.execution import run
from mercer._types import EPSILON, Array


def center(K: Any, out: Array | None = None, *, train_means: Any = None) -> Array:
    """Centre a kernel matrix in feature space.

    The result is K_ij - mean_l K_il - m_j + mean_l m_l, where m holds the column means of the
    training samples' own kernel matrix. A symmetric matrix stays exactly symmetric.

    Parameters
    ----------
    K : array-like of shape (n, n), or (n_test, n) with `train_means`
    out : ndarray, optional
        Where to write. ``out=K`` works in place, with O(n) extra memory.
    train_means : array-like of shape (n,), optional
        m, as ``K_train.mean(axis=0)``. If None, `K` is the training matrix.

    Returns
    -------
    ndarray
        `out`, if given.
    """
    matrix = _checked_matrix(K, None if train_means is not None else "train_means")
    row_means, column_means = _means(matrix)
    if train_means is not None:
        column_means = checked_vector(train_means, "train_means", matrix.shape[1], "K")
    elif _differ_by_rounding(row_means, column_means, matrix):
        column_means = row_means
    column_offsets, half_norm = mean_offsets(column_means)
    return _adjust(matrix, out, row_means - half_norm, column_offsets, scale=False)


def normalize(K: Any, out: Array | None = None, *, diagonals: Any = None) -> Array:
    """Scale a kernel matrix to K_ij / sqrt(k(x_i, x_i) k(y_j, y_j)).

    A sample whose self-similarity is 0 gets zeros. A symmetric matrix stays exactly symmetric.

    Parameters
    ----------
    K : array-like of shape (n, n), or (n, m) with `diagonals`
    out : ndarray, optional
        Where to write. ``out=K`` works in place, with O(n) extra memory.
    diagonals : pair of array-likes of shapes (n,) and (m,), optional
        ``(k.diag(X), k.diag(Y))``. If None, both are the diagonal of `K`.

    Returns
    -------
    ndarray
        `out`, if given.
    """
    matrix = _checked_matrix(K, None if diagonals is not None else "diagonals")
    if out is not None:
        _require_finite(matrix)  # so that bad input is refused before anything is overwritten
    if diagonals is not None and len(diagonals) != 2:
        raise ValueError("diagonals must be a pair: one for the rows and one for the columns.")
    if diagonals is None:
        left = right = _inverse_norms(matrix.diagonal(), "K's diagonal", len(matrix))
    else:
        left, right = map(_inverse_norms, diagonals, ["diagonals"] * 2, matrix.shape)
    try:
        result = _adjust(matrix, out, left, right, scale=True)
    except ValueError:
        if out is None:
            _require_finite(matrix)  # it names the cause, if that is in the input
        raise
    if diagonals is None:
        np.fill_diagonal(result, left > 0)
    return result


def _inverse_norms(diagonal: Any, name: str, size: int) -> Array:
    return sweeps.inverse_roots(checked_vector(diagonal, name, size, "K"), name)


def check_out(out: Any, shape: tuple[int, ...], dtype: Any) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    if out.shape != shape or out.dtype != dtype:
        wanted = f"shape {shape} and dtype {np.dtype(dtype)}"
        raise ValueError(f"out must have {wanted}, not {out.shape} and {out.dtype}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")


def _checked_matrix(K: Any, remedy: str | None) -> Array:
    """`remedy` names the argument that would allow a matrix that is not square."""
    matrix: Array = as_floats(K, "K", accept_sparse=False, ensure_min_features=0)
    if remedy and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"K has shape {matrix.shape}. A test-by-train block needs {remedy}.")
    plain = loops.has_plain_rows(matrix) or loops.has_plain_rows(matrix.T)
    return matrix if plain else np.array(matrix, order="C")


def _means(matrix: Array) -> tuple[Array, Array]:
    if not loops.has_plain_rows(matrix):
        return _means(matrix.T)[::-1]
    margins = run(Margins(matrix), "Summing")
    if not (np.isfinite(margins.row_sums).all() and np.isfinite(margins.column_sums).all()):
        raise ValueError("Input K contains NaN or infinity, or its sums overflow.")
    rows, cols = matrix.shape
    return margins.row_sums / max(cols, 1), margins.column_sums / max(rows, 1)


def _require_finite(matrix: Array) -> None:
    rows = matrix if loops.has_plain_rows(matrix) else matrix.T
    sums = run(Margins(rows), "Checking").row_sums
    if not all(np.isfinite(rows[i]).all() for i in np.flatnonzero(~np.isfinite(sums))):
        raise ValueError("Input K contains NaN or infinity.")


def _differ_by_rounding(row_means: Array, column_means: Array, matrix: Array) -> bool:
    """The two sums over a symmetric matrix round differently, as they run in different orders."""
    differences = np.abs(row_means - column_means)
    if not differences.any():
        return True
    worst = matrix[differences.argmax()]
    rounding = EPSILON * (64 + len(matrix) / 8) * np.abs(worst).mean(dtype=float)
    return bool(differences.max() <= rounding)


def _adjust(matrix: Array, out: Array | None, left: Array, right: Array, scale: bool) -> Array:
    if out is None and not loops.has_plain_rows(matrix):
        return _adjust(matrix.T, None, right, left, scale).T
    if out is None:
        fresh = sweeps.allocate((len(left), len(right)), matrix.dtype)
        run(Adjust(matrix, fresh, left, right, scale), "Adjusting")
        return fresh
    check_out(out, matrix.shape, matrix.dtype)
    in_place = out.ctypes.data == matrix.ctypes.data and out.strides == matrix.strides
    apart = in_place or not np.may_share_memory(out, matrix)
    if apart and loops.has_plain_rows(matrix) and loops.has_plain_rows(out):
        run(Adjust(matrix, out, left, right, scale), "Adjusting")
    elif apart and loops.has_plain_rows(matrix.T) and loops.has_plain_rows(out.T):
        run(Adjust(matrix.T, out.T, right, left, scale), "Adjusting")
    else:
        out[...] = _adjust(matrix, None, left, right, scale)
    return out
