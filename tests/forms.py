"""The same rows in each container and layout."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


def messy_csr(X):
    """Unsorted, with each entry split in two, and 64-bit indices."""
    n, d = X.shape
    values = np.hstack([X[:, ::-1], X[:, ::-1]]).ravel() / 2
    matrix = sparse.csr_array(
        (values, np.tile(np.arange(d)[::-1], 2 * n), np.arange(n + 1) * 2 * d)
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "masked": np.ma.masked_array,
    "matrix": lambda X: sparse.csr_matrix(X).todense(),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "messy csr": messy_csr,
}
