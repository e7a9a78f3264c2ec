"""The Gram matrix as an array."""

from typing import Any, cast

import numpy as np

from mercer._api import centering
from mercer._data.samples import result_type
from mercer._formula.pair import Pair
from mercer._matrix.centering import Center, centered_diagonals
from mercer._matrix.dask import is_dask
from mercer._matrix.gram import Form, Gram
from mercer._matrix.offset import Offset
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels._door import admit_pair


def gram(
    X: Any,
    Y: Any = None,
    kernel: Any = "linear",
    *,
    out: Array | None = None,
    center: bool = False,
    normalize: bool = False,
    **params: Any,
) -> Array:
    """Compute the matrix K_ij = k(x_i, y_j).

    Parameters
    ----------
    X : samples
        For a vector kernel: rows as an array, a list, a data frame or a sparse matrix.
        If `X` or `Y` is a Dask array, the result is a lazy Dask array.
    Y : samples, optional
        `X` if None. Then one triangle is computed, and the result is exactly symmetric.
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, or a function of two samples.
    out : ndarray, optional
        Where to write: an array or memory map of the result's shape and dtype.
    center : bool
        Centre in feature space, about the mean of `Y`.
    normalize : bool
        Divide by sqrt(k(x_i, x_i) k(y_j, y_j)). With `center`, it is the centred kernel that is
        normalised.
    **params
        Parameters for a name or a function. ``gamma="median"`` and ``"scale"`` are taken from `Y`.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
        float32 if all the input is, and else float64.
    """
    if is_dask(X, Y):
        if out is not None:
            raise TypeError("A lazy result takes no out. Call its store or to_zarr method.")
        from mercer._api.lazy_gram import lazy_gram

        return cast(Array, lazy_gram(kernel, params, X, Y, center, normalize))
    kernel, x, y = admit_pair(kernel, params, X, Y)
    if normalize and not center:
        kernel = kernel.normalized()
    pair, dtype = Pair(x, y), result_type(x, y)
    if out is None and not center:
        matrix: Array = kernel._entries(pair)
        return matrix
    if out is None:
        out = sweeps.allocate(pair.shape, dtype)
    centering.check_out(out, pair.shape, dtype)
    x, y = (side.copy() if side.overlaps(out) else side for side in (x, y))
    lazy = Gram(kernel, x, x if pair.symmetric else y)
    if not center:
        lazy.tiles(Form.SINGLE if dtype is np.float32 else Form.PLAIN).store(out)
    elif lazy.symmetric and dtype is np.float64 and not normalize:
        lazy.tiles(Form.FOR_CENTERING).store(out)
        centering.center(out, out=out)
    else:
        # The means come first, so that float32 rounds only the centred entries.
        offsets = Center(lazy).pair_offsets(lazy)
        Offset(lazy.tiles(Form.FOR_CENTERING), *offsets).store(out)
        if normalize:
            centering.normalize(out, out=out, diagonals=centered_diagonals(lazy, offsets))
    return out
