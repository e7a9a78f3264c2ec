"""What can be had from a tile source: its entries, its diagonal, its products."""

import math
from typing import Any

import numpy as np

from mercer._engine.jobs.product import MatrixProduct
from mercer._engine.jobs.store import Store, StoreDiagonal
from mercer._engine.simd import loops
from mercer._engine.source import Source
from mercer._runtime.execution import run
from mercer._runtime.memory import require_memory
from mercer._types import Array


def allocate(shape: tuple[int, int], dtype: Any) -> Array:
    require_memory(
        shape[0] * shape[1] * (4 if dtype == np.float32 else 8),
        f"A {shape[0]} x {shape[1]} matrix",
        "GramOperator multiplies without storing it, and gram takes a memory-mapped out.",
    )
    return np.empty(shape, dtype)


def entries(source: Source, dtype: Any = np.float64) -> Array:
    out = allocate(source.shape, dtype)
    run(Store(source, out))
    return out


def diagonal(source: Source) -> Array:
    """In float64."""
    out = np.empty(source.n_rows)
    run(StoreDiagonal(source, out))
    return out


def product(source: Source, columns: Array, transposed: bool = False) -> Array:
    """In float64, for the columns of a matrix."""
    return run(MatrixProduct(source, columns, transposed), "Kernel product").result


def narrowed(values: Array, dtype: Any) -> Array:
    """A result in the caller's precision."""
    if values.dtype != dtype:
        with np.errstate(over="ignore"):
            values = values.astype(dtype)
    if math.isnan(loops.extent(values.ravel("K"))[0]):
        raise ValueError(f"The result overflows {values.dtype}.")
    return values


def inverse_roots(diagonal: Array, name: str) -> Array:
    """1 / sqrt of each self-similarity, and 0 for 0."""
    if (diagonal < 0).any():
        raise ValueError(f"{name} has negative entries, so it cannot be normalised.")
    roots = np.sqrt(diagonal, dtype=float)
    return np.divide(1, roots, out=roots, where=roots > 0)
