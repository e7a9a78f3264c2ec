"""The lazy kernel matrix, which is all that solvers see."""

import dataclasses
import functools
from typing import Any, ClassVar, Self

import numpy as np

from mercer._data.samples import Samples
from mercer._engine.jobs.product import NormalProduct, TwoSidedProduct
from mercer._engine.source import Source
from mercer._engine.sources.triangle import Triangle
from mercer._formula.expression import Expression
from mercer._formula.own_products import OwnProduct, offset_term, split_own_products
from mercer._formula.pair import Pair
from mercer._runtime import sweeps
from mercer._runtime.execution import run
from mercer._types import Array, Definiteness, Indices
from mercer.kernels._base import Kernel

# An entry that costs less than this is computed again faster than it is read from memory.
WORTH_STORING_SECONDS = 6e-9


@dataclasses.dataclass(frozen=True, eq=False)
class KernelMatrix:
    """The entries k(x_i, y_j), computed in float64 unless `single` allows float32.

    With `for_centering` they may be off by f(x_i) + f(y_j). `offsets` (u, v) take u_i + v_j off.
    """

    kernel: Kernel
    x: Samples
    y: Samples
    single: bool = False
    for_centering: bool = False
    offsets: tuple[Array, Array] | None = None

    # False if products run on other machines. `source` and all blocks are local either way.
    is_local: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def symmetric(self) -> bool:
        return self.x is self.y

    @functools.cached_property
    def _formula(self) -> Expression:
        pair, kernel = Pair(self.x, self.y), self.kernel
        formula = kernel.formula_for_centering(pair) if self.for_centering else kernel.formula(pair)
        if self.offsets is not None:
            formula = formula - offset_term(pair, *self.offsets, formula)
        return formula

    def _compile(self, formula: Expression) -> Source:
        return Pair(self.x, self.y).compile(formula, self.kernel, self.single)

    @functools.cached_property
    def source(self) -> Source:
        return self._compile(self._formula)

    @functools.cached_property
    def _terms(self) -> tuple[list[tuple[float, OwnProduct]], Expression]:
        """The terms that multiply by themselves, with their factors, and the rest."""
        return split_own_products(self._formula)

    @functools.cached_property
    def _swept(self) -> Source | None:
        """The part of the matrix whose products need its entries."""
        own, rest = self._terms
        if not own:
            return self.source
        return None if rest.node is None else self._compile(rest)

    def _product(self, columns: Array, transposed: bool) -> Array:
        own, rest = self._terms
        if self._swept is None:
            total = rest.offset * columns.sum(axis=0, dtype=float)
        else:
            total = sweeps.product(self._swept, columns, transposed)
        for factor, term in own:
            total = total + factor * term.multiply(columns, transposed)
        result: Array = total
        return result

    @property
    def has_own_products(self) -> bool:
        """Whether a product is far cheaper than the entries, as on a large sparse graph."""
        return bool(self._terms[0])

    @property
    def product_seconds(self) -> float:
        """A rough cost of one product, on one thread."""
        entry_seconds = 0 if self._swept is None else self._swept.entry_seconds
        own_seconds = sum(term.seconds for _, term in self._terms[0])
        return own_seconds + entry_seconds * len(self.x) * len(self.y) / (1 + self.symmetric)

    @property
    def definiteness(self) -> Definiteness:
        shape: tuple[int, ...] = getattr(self.x.root.data, "shape", ())
        grade = self.kernel.definiteness(shape[1] if len(shape) == 2 else None)
        if grade == "indefinite" or not self.for_centering:
            return grade
        return "conditional" if self.offsets is None else "positive"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def __matmul__(self, columns: Array) -> Array:
        return self._product(columns, transposed=False)

    def transposed_product(self, columns: Array) -> Array:
        return self._product(columns, transposed=True)

    def both_products(self, columns: Array, transposed_columns: Array) -> tuple[Array, Array]:
        """K V and K' U, from one evaluation of a K that is not symmetric."""
        if self._terms[0]:
            return self @ columns, self.transposed_product(transposed_columns)
        sides = (side.reshape(len(side), -1) for side in (columns, transposed_columns))
        both = run(TwoSidedProduct(self.source, *sides)).result.reshape(-1, *columns.shape[1:])
        return both[: len(self.x)], both[len(self.x) :]

    def normal_product(self, columns: Array, weights: Array) -> Array:
        """K' diag(weights) K V, from one evaluation of a tall K."""
        return run(NormalProduct(self.source, columns, weights)).result

    def toarray(self, dtype: Any = np.float64) -> Array:
        return sweeps.entries(self.source, dtype)

    def weighted_array(self, weights: Array) -> Array:
        """The entries of a symmetric matrix, each times sqrt(w_i w_j)."""
        if (weights == 1).all():
            return self.toarray()
        scaling = Pair(self.x, self.y).outer_product(np.sqrt(weights), np.sqrt(weights))
        return sweeps.entries(self._compile(self._formula * scaling))

    def diagonal(self) -> Array:
        size = min(self.shape)
        square = (
            self if self.shape == (size, size) else self.block(np.arange(size), np.arange(size))
        )
        return sweeps.diagonal(square.source)

    def block(self, rows: Indices | None, cols: Indices | None) -> Self:
        """None is the whole axis. One index object for both axes keeps the symmetry."""
        x = self.x if rows is None else self.x.take(rows)
        y = x if self.symmetric and cols is rows else self.y if cols is None else self.y.take(cols)
        offsets = self.offsets and (
            self.offsets[0] if rows is None else self.offsets[0][rows],
            self.offsets[1] if cols is None else self.offsets[1][cols],
        )
        return dataclasses.replace(self, x=x, y=y, offsets=offsets)

    def transposed(self) -> Self:
        offsets = self.offsets and self.offsets[::-1]
        return dataclasses.replace(self, x=self.y, y=self.x, offsets=offsets)

    @functools.cached_property
    def in_double(self) -> Self:
        return dataclasses.replace(self, single=False)

    def uncentered(self) -> Self:
        """The same samples, with the formula that centering starts from."""
        return dataclasses.replace(self, for_centering=True, offsets=None, single=False)

    def centered(self, weights: Array | None = None) -> Self:
        """The matrix about the mean of `y` in feature space. `weights` sum to 1."""
        plain = self.uncentered()
        weights = np.full(len(self.y), 1 / max(len(self.y), 1)) if weights is None else weights
        right = dataclasses.replace(plain, x=self.y) @ weights
        half_mean = weights @ right / 2
        left = right if self.symmetric else plain @ weights
        return dataclasses.replace(plain, offsets=(left - half_mean, right - half_mean))

    def centered_diagonals(self, largest_offset: float = 0) -> list[Array]:
        """k~(x, x) for each side of a centred matrix. A block passes its whole matrix's offset."""
        assert self.offsets is not None
        rounding = 64 * np.finfo(float).eps * np.abs(self.offsets[1]).max(initial=largest_offset)
        diagonals = []
        for side, offsets in zip((self.x, self.y), self.offsets, strict=True):
            own = dataclasses.replace(self, x=side, y=side, offsets=(offsets, offsets)).diagonal()
            # A sample at the mean has no direction, whatever rounding has left of it.
            own[np.abs(own) <= rounding] = 0
            diagonals.append(own)
        return diagonals

    def stored(self, max_bytes: float, side: int = 0) -> Self:
        """A symmetric matrix that keeps up to `max_bytes` of its tiles for later products."""
        twin = dataclasses.replace(self)
        vars(twin)["_formula"] = self._formula
        if self._swept is not None:
            kept = Triangle(self._swept, self._swept.itemsize, max_bytes, side)
            vars(twin)["_swept" if self._terms[0] else "source"] = kept
        return twin
