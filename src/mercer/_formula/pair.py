"""What a kernel's formula may ask of two collections of samples."""

import functools
import math
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from mercer._data.containers import as_objects, table_width
from mercer._data.samples import Samples
from mercer._engine.simd.loops import Term
from mercer._engine.source import Source
from mercer._engine.sources.coordinatewise import Coordinatewise
from mercer._formula import outer
from mercer._formula.compiler import compile_program, compile_source
from mercer._formula.expression import (
    Expression,
    Input,
    clip,
    exp,
    log,
    maximum,
    minimum,
    sqrt,
)
from mercer._formula.metrics import metric
from mercer._types import Array

T = TypeVar("T")

# A factor beyond this is applied to the differences, whose squares could otherwise leave float64.
_EXTREME = 1e100
_OF_DIFFERENCES: dict[Term, Callable[["Coordinate"], Expression]] = {
    Term.SQUARED: lambda c: c.difference**2,
    Term.L1: lambda c: abs(c.difference),
}


class Coordinate(NamedTuple):
    """One feature of the two samples. `difference` is x - y, without the rounding of either."""

    x: Expression
    y: Expression
    difference: Expression


def map_entries(samples: Samples, function: Callable[[Array, Any], Array]) -> Any:
    """New rows from ``function(float64 values, index of their features)``, which keeps 0 at 0."""
    rows, is_sparse = samples.rows.values, samples.rows.is_sparse
    with np.errstate(over="ignore"):
        if is_sparse:
            values = function(rows.data.astype(float), rows.indices)
        else:
            values = function(samples.rows.dense(8), slice(None))
    if not np.isfinite(values).all():
        raise ValueError(f"A feature of {samples.name} overflows float64 once it is mapped.")
    return (
        sparse.csr_array((values, rows.indices, rows.indptr), rows.shape) if is_sparse else values
    )


class Pair:
    """All pairs of the samples `x` and `y`. Equal metrics are computed once.

    `scales` multiply the features. They reach differences after the subtraction, since scaling a
    timestamp first would round its low digits away.
    """

    __slots__ = ("_memo", "scales", "x", "y")

    def __init__(self, x: Samples, y: Samples, scales: Array | None = None) -> None:
        self.x, self.y, self.scales = x, y, scales
        self._memo: dict[Hashable, Any] = {}

    @property
    def symmetric(self) -> bool:
        return self.x is self.y

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def n_features(self) -> int:
        count: int = self.x.rows.values.shape[1]
        if self.x is not self.y and (other := self.y.rows.values.shape[1]) != count:
            raise ValueError(f"{self.x.name} has {count} features, but {self.y.name} has {other}.")
        return count

    @property
    def magnitude(self) -> float:
        largest = max(self.x.rows.magnitude, self.y.rows.magnitude)
        return largest if self.scales is None else largest * float(self.scales.max())

    def require_non_negative(self, kernel: object) -> None:
        for side in self.x, self.y:
            if side.rows.least < 0:
                raise ValueError(f"Negative values in data {side.name} passed to {kernel!r}.")

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = make()
        value: T = self._memo[key]
        return value

    # Metrics

    def term_sum(self, term: Term) -> Expression:
        if term not in self._memo:
            if self.x is not self.y:
                _ = self.n_features
            pair = self if term in _OF_DIFFERENCES else self.with_scales_applied()
            if term in _OF_DIFFERENCES and self._has_long_integers:
                parts = self._by_long_columns(_OF_DIFFERENCES[term], lambda p: p.term_sum(term))
                self._memo[term] = functools.reduce(operator.add, parts)
            else:
                self._memo[term] = metric(term, pair.x, pair.y, pair.scales)
        value: Expression = self._memo[term]
        return value

    def dot(self) -> Expression:
        return self.term_sum(Term.DOT)

    def squared_distance(self, factor: float = 1) -> Expression:
        """Factor r^2. It may be infinite."""
        if factor and not 1 / _EXTREME < factor < _EXTREME:
            return self.scaled(math.sqrt(factor)).term_sum(Term.SQUARED)
        return self.term_sum(Term.SQUARED) * factor

    def distance(self, factor: float = 1) -> Expression:
        """Factor r. It may be infinite from 1e50 on."""
        if factor and not 1 / _EXTREME < factor < _EXTREME:
            return self.scaled(factor).distance()
        root: Expression = self.once("distance", lambda: sqrt(self.term_sum(Term.SQUARED)))
        return root * factor

    @property
    def is_extreme(self) -> bool:
        """Whether squares of the features could leave float64."""
        return not (1 / _EXTREME < self.magnitude < _EXTREME or self.magnitude == 0)

    def distance_power(self, degree: float) -> Expression:
        """r^degree for degree > 0. It stays right where r^2 would leave float64."""
        if self.is_extreme or degree not in (0.5, 1, 1.5, 2):
            return exp(self.log_distance_power(degree))
        if degree % 1 == 0:
            return self.distance() if degree == 1 else self.squared_distance()
        return sqrt(self.distance()) * (1 if degree < 1 else self.distance())

    def log_distance_power(self, degree: float) -> Expression:
        """log(r^degree), which is -inf at 0. It stays right where r^2 would leave float64."""
        squared = self.squared_distance()
        if not self.is_extreme and degree >= 0.125:
            return log(squared) * (degree / 2)
        if self.scales is not None and (largest := float(self.scales.max())) != 1:
            relative = Pair(self.x, self.y, self.scales / largest)  # leaves room for the shifts
            return relative.log_distance_power(degree) + degree * math.log(largest)
        # Three scalings each give the part of log(r^2) in their range, split at 2^-900 and 2^900.
        magnified, shrunk = self.scaled(2.0**600), self.scaled(2.0**-600)
        if self.magnitude > 8e307:  # even a difference could overflow
            shrunk = shrunk.with_scales_applied()
        near = log(minimum(magnified.squared_distance(), 2.0**300))
        far = log(maximum(shrunk.squared_distance(), 2.0**-300))
        return (near + far + log(clip(squared, 2.0**-900, 2.0**900))) * (degree / 2)

    def l1_distance(self, factor: float = 1) -> Expression:
        return self.term_sum(Term.L1) * factor

    def coordinate_sum(self, term: Callable[[Coordinate], Expression]) -> Expression:
        return self._over_coordinates(term, product=False)

    def coordinate_product(self, term: Callable[[Coordinate], Expression]) -> Expression:
        return self._over_coordinates(term, product=True)

    def _over_coordinates(
        self, term: Callable[[Coordinate], Expression], product: bool
    ) -> Expression:
        def scaled_term(x: Expression, y: Expression, scale: Expression) -> Expression:
            factor = 1 if self.scales is None else scale
            return term(Coordinate(x * factor, y * factor, (x - y) * factor))

        scales = np.ones(self.n_features) if self.scales is None else self.scales
        if not self._has_long_integers:
            return self.over_features(scaled_term, scales, product)
        parts = self._by_long_columns(term, lambda rest: rest._over_coordinates(term, product))
        total: Expression = functools.reduce(operator.mul if product else operator.add, parts)
        return total

    @property
    def _has_long_integers(self) -> bool:
        return self.x.rows.remainders is not None or self.y.rows.remainders is not None

    def _by_long_columns(
        self, term: Callable[[Coordinate], Expression], of_rest: Callable[["Pair"], Expression]
    ) -> list[Expression]:
        """A term for each column of integers that float64 rounds, and one for all other columns."""
        long = sorted(self.x.root.rows.long_columns | self.y.root.rows.long_columns)
        scales = np.ones(self.n_features) if self.scales is None else self.scales
        parts = []
        for k in long:
            (x, x_rest), (y, y_rest) = self.x.rows.long_column(k), self.y.rows.long_column(k)
            difference = outer.total(x, -y) + outer.total(x_rest, -y_rest)
            sides = outer.total(x, 0 * y), outer.total(0 * x, y), difference
            parts.append(term(Coordinate(*(side * float(scales[k]) for side in sides))))
        if len(rest := np.delete(np.arange(self.n_features), long)):
            rest_scales = None if self.scales is None else scales[rest]
            key = "without", *long
            parts.append(
                of_rest(self.remade(key, lambda s: s.rows.take_columns(rest), rest_scales))
            )
        return parts

    def over_features(
        self,
        term: Callable[[Expression, Expression, Expression], Expression],
        parameters: Array,
        product: bool,
    ) -> Expression:
        """The sum or product of ``term(x_k, y_k, parameters[k])``. It ignores `scales`."""

        def unused(_: int) -> Source:
            raise AssertionError("The engine supplies the coordinates.")

        _ = self.n_features
        inputs: list[Input | None] = [Input(unused, True) for _ in range(3)]
        program = compile_program(term(*map(Expression, inputs)), 8, inputs)
        left, right = (
            s.rows.csr if s.rows.is_sparse else s.rows.dense(8) for s in (self.x, self.y)
        )
        return self.source(
            lambda _: Coordinatewise(program, left, right, parameters[None], product)
        )

    def outer_product(self, left: Array, right: Array) -> Expression:
        """left[i] right[j]."""
        return outer.product(left, right)

    def outer_sum(self, left: Array, right: Array) -> Expression:
        """left[i] + right[j]."""
        return outer.total(left, right)

    def source(self, make: Callable[[int], Source], needs_double: bool = True) -> Expression:
        """Any tile source of this shape. ``make`` gets 8 as the itemsize if it `needs_double`."""
        return Expression(Input(make, needs_double))

    # Input maps

    def scaled(self, scales: Array | float) -> "Pair":
        # A frame may have columns that are not numbers, and that the kernel never reads.
        data = self.x.root.data
        count = table_width(as_objects(data) if isinstance(data, list) else data)
        if count is None or count == 1:  # one column may hold a whole row in each cell
            count = self.n_features
        if np.size(scales) not in (1, count):
            raise ValueError(f"There are {np.size(scales)} length scales for {count} features.")
        combined = np.full(count, scales, dtype=float)
        if self.scales is not None:
            combined *= self.scales
        pair: Pair = self.once(combined.tobytes(), lambda: Pair(self.x, self.y, combined))
        return pair

    def over_length(self, length_scale: Any) -> tuple["Pair", float]:
        """A pair, and a factor for its distances, that together divide by the length scales."""
        if isinstance(length_scale, float | int):
            return self, 1 / length_scale
        return self.scaled(1 / np.asarray(length_scale, dtype=float)), 1

    def feature(self, index: int) -> "Pair":
        """The pairs of one feature."""
        scales = None if self.scales is None else self.scales[[index]]
        return self.remade(("feature", index), lambda s: s.rows.take_columns([index]), scales)

    def mapped(self, key: Hashable, function: Callable[[Samples], Any]) -> "Pair":
        """The pairs of new samples, which `function` makes once from each whole collection."""
        pair: Pair = self.once(key, lambda: self.with_scales_applied().remade(key, function))
        return pair

    def remade(
        self, key: Hashable, function: Callable[[Samples], Any], scales: Array | None = None
    ) -> "Pair":
        """As `mapped`, but `function` sees unscaled samples, and the result has these `scales`."""

        def make(root: Samples) -> Samples:
            made = Samples.check(function(root), root.name, as_vectors=False)
            if len(made) != len(root):
                raise ValueError(
                    f"A map turned {len(root)} samples of {root.name} into {len(made)}."
                )
            return made

        return Pair(self.x.derive(key, make), self.y.derive(key, make), scales)

    def with_scales_applied(self) -> "Pair":
        if (scales := self.scales) is None:
            return self

        def scale(samples: Samples) -> Any:
            return map_entries(samples, lambda values, features: values * scales[features])

        pair: Pair = self.once("applied", lambda: self.remade(("scaled", scales.tobytes()), scale))
        return pair

    def per_sample(self, key: Hashable, function: Callable[["Pair"], Array]) -> tuple[Array, Array]:
        """A vector for each side. `function` gets a whole collection, paired with itself."""
        key = key, None if self.scales is None else self.scales.tobytes()

        def make(root: Samples) -> Array:
            return function(Pair(root, root, self.scales))

        return self.x.derive(key, make), self.y.derive(key, make)

    def compile(self, formula: Expression, kernel: object, single: bool = False) -> Source:
        """The formula's tile source: in float32 if that is allowed and safe."""
        return compile_source(formula, self.shape, self.x is self.y, kernel, single)
