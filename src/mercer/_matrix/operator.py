"""The operator protocol: all that a solver may ask of a matrix."""

import abc
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer._engine.jobs.kmeans import SparseProduct
from mercer._engine.jobs.product import NormalProduct
from mercer._engine.jobs.store import Store
from mercer._engine.jobs.tally import Overlaps
from mercer._engine.simd import loops
from mercer._engine.source import Source
from mercer._formula.compiler import compile_source
from mercer._formula.expression import Expression
from mercer._runtime import rates, sweeps
from mercer._runtime.execution import run
from mercer._types import Array, Indices

_DENSE_COLUMNS = 8  # of a sparse matrix, multiplied at a time


class Cost(NamedTuple):
    """Rough seconds on one thread. A product takes `sweep` once, and `column` for each column."""

    entry: float  # among many
    row: float  # alone
    diagonal: float
    sweep: float
    column: float
    is_local: bool = True  # or else its products run on other machines

    @classmethod
    def of_entries(cls, source: Source) -> "Cost":
        """Of a matrix whose products compute every entry."""
        (n_rows, n_cols), entry = source.shape, source.entry_seconds
        return cls(
            entry,
            row=n_cols * entry,
            diagonal=min(n_rows, n_cols) * source.diagonal_side * entry,
            sweep=n_rows * n_cols * entry / (1 + source.symmetric),
            column=n_rows * n_cols * rates.MULTIPLY,
        )

    def product(self, n_columns: int = 1) -> float:
        return self.sweep + n_columns * self.column


class SparseColumns(NamedTuple):
    """A sparse matrix, as the row, the column and the value of each of its entries."""

    rows: Indices
    columns: Indices
    values: Array

    @classmethod
    def joined(cls, parts: list["SparseColumns"]) -> "SparseColumns":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Operator(abc.ABC):
    """A matrix that is known by its products, its blocks and its entries, but is not stored.

    A subclass is one structure of matrix. It defines the five abstract members, and overrides the
    others where its structure has a quicker way. Results are float64.
    """

    shape: tuple[int, int]
    symmetric: bool
    kernel: object  # errors name it

    @abc.abstractmethod
    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        """K V or K' V, as a new array, for a two-dimensional V."""

    @abc.abstractmethod
    def block(self, rows: Indices | None, cols: Indices | None) -> "Operator":
        """None is the whole axis. One index object for both axes keeps the symmetry."""

    @abc.abstractmethod
    def transposed(self) -> "Operator": ...

    @property
    @abc.abstractmethod
    def cost(self) -> Cost: ...

    @property
    @abc.abstractmethod
    def expression(self) -> Expression:
        """The entries. Structures combine their parts' expressions, so one pass computes all."""

    def cached(self, max_bytes: float, tile_side: int = 0) -> "Operator":
        """The same symmetric matrix, keeping up to `max_bytes` of its tiles for later use."""
        return self

    @property
    def nbytes(self) -> int:
        """The memory of the tiles that it keeps."""
        return 0

    # Products

    def __matmul__(self, columns: Array) -> Array:
        if columns.ndim == 1:
            return self.multiply(columns[:, None])[:, 0]
        return self.multiply(columns)

    def transposed_product(self, columns: Array) -> Array:
        if columns.ndim == 1:
            return self.multiply(columns[:, None], True)[:, 0]
        return self.multiply(columns, True)

    def both_products(self, columns: Array, transposed_columns: Array) -> tuple[Array, Array]:
        """K V and K' U."""
        return self.multiply(columns), self.multiply(transposed_columns, True)

    def normal_product(self, columns: Array, weights: Array) -> Array:
        """K' diag(weights) K V, from one evaluation of a tall K."""
        return run(NormalProduct(self.source, columns, weights)).result

    def add_sparse_product(
        self, columns: SparseColumns, out: Array, transposed: bool = False
    ) -> None:
        """Add (K V)', or (K' V)', to `out`."""
        (used,) = np.bincount(columns.columns).nonzero()
        if len(used) * self.cost.product() >= self.entries_seconds:
            run(SparseProduct(self.source, *columns, out, transposed), "Kernel product")
            return
        shape = self.shape[not transposed], len(out)
        matrix = sparse.csc_array((columns.values, columns[:2]), shape)
        for part in np.array_split(used, len(used) // _DENSE_COLUMNS + 1):
            out[part] += self.multiply(matrix[:, part].toarray(), transposed).T

    def forms(self, left: Array, right: Array) -> Array:
        """The number u' K v for each column u of `left` and that column v of `right`."""
        return sweeps.narrowed(np.einsum("ic,ic->c", left, self.multiply(right)), np.float64)

    def inner_products(self, others: Sequence["Operator"]) -> Array:
        """sum_ij K_ij L_ij for each L of `others`. All are symmetric, and one may be K."""
        job = Overlaps(self.source, tuple(other.source for other in others))
        return sweeps.narrowed(run(job, "Kernel sums").result, np.float64)

    # Entries

    @property
    def entries_seconds(self) -> float:
        """The cost of computing every entry."""
        return self.cost.entry * self.shape[0] * self.shape[1] / (1 + self.symmetric)

    @functools.cached_property
    def source(self) -> Source:
        """For the engine's jobs. Only this package reads it."""
        return compile_source(self.expression, self.shape, self.symmetric, self.kernel)

    @property
    def is_serial(self) -> bool:
        """Whether its entries come from a Python function, which one thread must call."""
        return self.source.serial

    def toarray(self, dtype: Any = np.float64) -> Array:
        return sweeps.entries(self.source, dtype)

    def store(self, out: Array) -> None:
        """Write the entries to an array of any layout, or to a memory map."""
        top_down = isinstance(out, np.memmap)
        if loops.has_plain_rows(out):
            run(Store(self.source, out, top_down))
        elif loops.has_plain_rows(out.T):
            run(Store(self.transposed().source, out.T, top_down))
        else:
            out[...] = self.toarray(out.dtype)

    def diagonal(self) -> Array:
        if self.shape[0] == self.shape[1]:
            return sweeps.diagonal(self.source)
        size = min(self.shape)
        return self.block(np.arange(size), np.arange(size)).diagonal()


def take(values: Array, index: Indices | None) -> Array:
    """The part of a vector along one axis that goes with a block."""
    return values if index is None else values[index]
