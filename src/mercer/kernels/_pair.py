"""What a kernel's formula may ask of two collections of samples."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer._core.dense import Direct
from mercer._core.formula import Coordinatewise, Formula
from mercer._core.simd import Term
from mercer._core.source import Constant, Source
from mercer._samples import Samples
from mercer._types import Array
from mercer.kernels._expression import Expression, Input, compile_program, sqrt
from mercer.kernels._metrics import metric

# A factor beyond this is applied to the differences, whose squares could otherwise leave float64.
_EXTREME = 1e100


class Coordinate(NamedTuple):
    """One feature of the two samples. `difference` is x - y, without the rounding of either."""

    x: Expression
    y: Expression
    difference: Expression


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

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    # Metrics

    def term_sum(self, term: Term) -> Expression:
        if term not in self._memo:
            _ = self.n_features
            pair = self if term in (Term.SQUARED, Term.L1) else self.with_scales_applied()
            self._memo[term] = metric(term, pair.x, pair.y, pair.scales)
        value: Expression = self._memo[term]
        return value

    def dot(self) -> Expression:
        return self.term_sum(Term.DOT)

    def squared_distance(self, factor: float = 1) -> Expression:
        """factor r^2. It may be infinite."""
        if factor and not 1 / _EXTREME < factor < _EXTREME:
            return self.scaled(math.sqrt(factor)).term_sum(Term.SQUARED)
        return self.term_sum(Term.SQUARED) * factor

    def distance(self, factor: float = 1) -> Expression:
        """factor r. It may be infinite from 1e50 on."""
        if factor and not 1 / _EXTREME < factor < _EXTREME:
            return self.scaled(factor).distance()
        root: Expression = self.once("distance", lambda: sqrt(self.term_sum(Term.SQUARED)))
        return root * factor

    def unbounded_distance(self) -> Expression:
        """r, for formulas that do not level off: it stays right where r^2 would leave float64."""
        if 1 / _EXTREME < self.magnitude < _EXTREME or not self.magnitude:
            return self.distance()
        scale = 2.0 ** min(480 - math.frexp(self.magnitude)[1], 1000)
        return self.scaled(scale).distance() / scale

    def l1_distance(self, factor: float = 1) -> Expression:
        return self.term_sum(Term.L1) * factor

    def coordinate_sum(self, term: Callable[[Coordinate], Expression]) -> Expression:
        return self._over_coordinates(term, product=False)

    def coordinate_product(self, term: Callable[[Coordinate], Expression]) -> Expression:
        return self._over_coordinates(term, product=True)

    def _over_coordinates(
        self, term: Callable[[Coordinate], Expression], product: bool
    ) -> Expression:
        def unused(_: int) -> Source:
            raise AssertionError("The engine supplies the coordinates.")

        inputs: list[Input | None] = [Input(unused, True) for _ in range(3)]
        x, y, scale = map(Expression, inputs)
        coordinate = Coordinate(x, y, x - y)
        if self.scales is not None:
            coordinate = Coordinate(*(value * scale for value in coordinate))
        value = term(coordinate)
        # A constant term, as at gamma = 0, still needs a register to stand in.
        program = compile_program(
            Expression(value.node or x.node, value.scale, value.offset), 8, inputs
        )
        scales = np.ones(self.n_features) if self.scales is None else self.scales
        left, right = (
            s.rows.csr if s.rows.is_sparse else s.rows.dense(8) for s in (self.x, self.y)
        )
        return self.source(lambda _: Coordinatewise(program, left, right, scales[None], product))

    def outer_product(self, left: Array, right: Array) -> Expression:
        """left[i] right[j]."""
        return self._outer(left[:, None], right[:, None])

    def outer_sum(self, left: Array, right: Array) -> Expression:
        """left[i] + right[j]."""
        ones = np.ones_like
        return self._outer(
            np.column_stack([left, ones(left)]), np.column_stack([ones(right), right])
        )

    def _outer(self, left: Array, right: Array) -> Expression:
        return self.source(lambda _: Direct(Term.DOT, left.astype(float), right.astype(float)))

    def source(self, make: Callable[[int], Source], needs_double: bool = True) -> Expression:
        """Any tile source of this shape. ``make`` gets 8 as the itemsize if it `needs_double`."""
        return Expression(Input(make, needs_double))

    # Input maps

    def scaled(self, scales: Array | float) -> "Pair":
        if np.size(scales) not in (1, self.n_features):
            raise ValueError(
                f"There are {np.size(scales)} length scales for {self.n_features} features."
            )
        combined = np.full(self.n_features, scales, dtype=float)
        if self.scales is not None:
            combined *= self.scales
        pair: Pair = self.once(combined.tobytes(), lambda: Pair(self.x, self.y, combined))
        return pair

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
            rows = samples.rows
            return (
                sparse.csr_array(rows.values.multiply(scales))
                if rows.is_sparse
                else rows.values * scales
            )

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
        size = 4 if single and not formula.needs_double else 8
        inputs: list[Input | None] = []
        program = compile_program(formula, size, inputs)
        symmetric = self.x is self.y
        sources = [
            Constant(0, self.shape, size, symmetric) if node is None else node.make(size)
            for node in inputs
        ]
        return Formula(program, tuple(sources), symmetric, kernel)
