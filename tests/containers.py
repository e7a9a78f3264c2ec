"""Containers from many libraries, each as a function of an array."""

import importlib.util

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse


class Tensor:
    """What matters of PyTorch's: its items are tensors that hash by identity, and it may refuse."""

    def __init__(self, values, requires_grad=False):
        self._values, self._requires_grad = np.array(values), requires_grad
        self.shape, self.ndim = self._values.shape, self._values.ndim
        self.dtype = f"torch.{self._values.dtype}"

    def __array__(self, dtype=None, copy=None):
        if self._requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad.")
        return self._values.astype(dtype or self._values.dtype)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, key):
        return Tensor(self._values[key], self._requires_grad)

    def __iter__(self):
        return iter([self[k] for k in range(len(self))])

    def detach(self):
        return Tensor(self._values)

    clone = detach

    def tolist(self):
        return self._values.tolist()


class OnlyArrayProtocol:
    def __init__(self, values):
        self._values = np.asarray(values)

    def __array__(self, dtype=None, copy=None):
        return self._values


class OnlyDLPack:
    def __init__(self, values):
        self._values = np.ascontiguousarray(values)

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()


def named(X):
    return {f"c{k}": column for k, column in enumerate(np.array(X.T, order="C"))}


TENSORS = {"tensor": Tensor, "tensor with gradient": lambda X: Tensor(X, requires_grad=True)}
if importlib.util.find_spec("torch"):
    import torch

    TENSORS["torch"] = torch.tensor
    TENSORS["torch with gradient"] = lambda X: 1 * torch.tensor(1.0 * X, requires_grad=True)

FRAMES = {
    "pandas": lambda X: pd.DataFrame(named(X), index=np.arange(len(X))[::-1]),
    "nullable pandas": lambda X: pd.DataFrame(named(X)).convert_dtypes(),
    "pandas on Arrow": lambda X: pd.DataFrame(named(X)).convert_dtypes(dtype_backend="pyarrow"),
    "categorical pandas": lambda X: pd.DataFrame(named(X)).astype("category"),
    "polars": lambda X: pl.DataFrame(named(X)),
    "Arrow": lambda X: pa.table(named(X)),
}
DENSE = TENSORS | {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X.tolist())),
    "list of arrays": list,
    "list of tensors": lambda X: list(Tensor(X)),
    "list of tensors with gradients": lambda X: list(Tensor(X, requires_grad=True)),
    "generator": lambda X: (row for row in X.tolist()),
    "objects": lambda X: X.astype(object),
    "array protocol": OnlyArrayProtocol,
    "DLPack": OnlyDLPack,
    **{
        np.dtype(kind).name: lambda X, kind=kind: X.astype(kind)
        for kind in (np.uint8, np.int16, np.uint64, np.float16, np.longdouble)
    },
}
SPARSE = {
    f"{layout}_{kind}": getattr(sparse, f"{layout}_{kind}")
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
} | {"sparse pandas": lambda X: pd.DataFrame(named(X)).astype(pd.SparseDtype(X.dtype, 0))}
# Each holds a whole row in a cell.
COLUMNS_OF_ROWS = {
    "pandas Series": lambda X: pd.Series(list(X), index=np.arange(len(X))[::-1]),
    "polars lists": lambda X: pl.Series(X.tolist()),
    "polars arrays": pl.Series,
    "Arrow lists": lambda X: pa.array(X.tolist()),
    "Arrow chunks": lambda X: pa.chunked_array(
        [X[:1].tolist(), X[1:].tolist()], pa.list_(pa.int64())
    ),
    "one column": lambda X: pl.DataFrame({"row": X.tolist()}),
}
VECTORS = TENSORS | {
    "list": np.ndarray.tolist,
    "objects": lambda v: v.astype(object),
    "pandas": lambda v: pd.Series(v, index=np.arange(len(v))[::-1]),
    "nullable pandas": lambda v: pd.Series(v).convert_dtypes(),
    "categorical pandas": lambda v: pd.Series(v, dtype="category"),
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow chunks": lambda v: pa.chunked_array([v[:1], v[1:]]),
}
