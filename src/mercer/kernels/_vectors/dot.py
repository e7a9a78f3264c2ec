"""Kernels of the dot product."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.samples import Samples
from mercer._formula import features
from mercer._formula.expression import Expression, exp, select, tanh
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._formula.separation import Separation
from mercer._types import Array, Definiteness
from mercer.kernels._base import Kernel, Positive, logarithm
from mercer.kernels._domains import NON_NEGATIVE, NONE, REAL

_SHORT_ROW = 4096  # longer ones are summed pairwise, so that their roundings do not pile up


def default_gamma(gamma: float | None, pair: Pair) -> float:
    return 1 / pair.n_features if gamma is None else gamma


def cosine(pair: Pair, extra: float = 0) -> Expression:
    """The cosine of the rows, each with one more feature worth `extra`."""
    return _unit_rows(pair, extra).dot()


def _unit_rows(pair: Pair, extra: float) -> Pair:
    def unit_rows(samples: Samples) -> Any:
        values = samples.rows.values
        if extra:
            stack = sparse.hstack if samples.rows.is_sparse else np.hstack
            values = stack([values, np.full((len(samples), 1), extra)])
        return _divided(*_within_range(values)[:2])

    return pair.mapped(("unit rows", extra), unit_rows)


def _within_range(values: Any) -> tuple[Any, Array, Array | float]:
    """Rows whose squares stay inside float64, their norms, and what they were divided by."""
    values = values.astype(float, copy=False)
    squares = _sums_of_squares(values)
    if ((squares > 1e-280) & (squares < 1e280)).all():
        return values, np.sqrt(squares), 1
    largest = abs(values).max(axis=1)
    largest = np.ravel(largest.toarray() if sparse.issparse(largest) else largest)
    values = _divided(values, largest)
    return values, np.sqrt(_sums_of_squares(values)), largest


def _sums_of_squares(values: Any) -> Array:
    with np.errstate(over="ignore"):
        if not sparse.issparse(values) and values.shape[1] <= _SHORT_ROW:
            return np.asarray(np.einsum("ij,ij->i", values, values))
        if not sparse.issparse(values):
            return np.array([(row * row).sum() for row in values])
        values = sparse.csr_array(values)
        sums = np.add.reduceat(np.append(values.data**2, 0), values.indptr[:-1])
        return np.where(np.diff(values.indptr), sums, 0)


def _divided(values: Any, sizes: Array) -> Any:
    """A row of zeros stays."""
    divisors = np.where(sizes > 0, sizes, 1)
    if not sparse.issparse(values):
        return values / divisors[:, None]
    values = sparse.csr_array(values)
    values.data = values.data / np.repeat(divisors, np.diff(values.indptr))
    return values


def _affine_features(pair: Pair, gamma: float, coef0: float) -> Features | None:
    """Those of gamma x.y + coef0."""
    if coef0 < 0:
        return None
    rows = features.coordinates(pair).times(math.sqrt(gamma))
    return features.joined(rows, features.constant(pair, coef0)) if coef0 else rows


def _gap_of_squares(pair: Pair) -> Expression:
    """|x|^2 - |y|^2."""
    if pair.x.rows.is_sparse or pair.y.rows.is_sparse:
        left, right = pair.per_sample("squared norms", _squared_norms)
        return pair.outer_sum(left, -right)
    return pair.coordinate_sum(lambda c: c.difference * (c.x + c.y))


class Linear(Kernel):
    """k(x, y) = x.y + coef0.

    Parameters
    ----------
    coef0 : float
        The kernel is positive semidefinite for coef0 >= 0.
    """

    coef0: float = 0

    domains = {"coef0": REAL}

    def formula(self, pair: Pair) -> Expression:
        return pair.dot() + self.coef0

    def formula_for_centering(self, pair: Pair) -> Expression:
        return -0.5 * pair.squared_distance()

    def normalized_formula(self, pair: Pair) -> Expression:
        if self.coef0 < 0:
            return super().normalized_formula(pair)
        return cosine(pair, math.sqrt(self.coef0))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return pair.squared_distance()

    def _diagonal_gap(self, pair: Pair) -> Expression:
        return _gap_of_squares(pair)

    def log_diagonal(self, own: Pair) -> Array:
        return np.asarray(np.logaddexp(2 * _log_norms(own), logarithm(self.coef0)))

    def _explicit_features(self, pair: Pair) -> Features | None:
        return _affine_features(pair, 1, self.coef0)

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "positive" if self.coef0 >= 0 else "conditional"


class Polynomial(Kernel):
    """k(x, y) = (gamma x.y + coef0)^degree.

    Parameters
    ----------
    degree : float >= 0
        A fractional degree raises an error where the base is negative.
    gamma : float >= 0, optional
        1 / n_features if None.
    coef0 : float
        The kernel is positive semidefinite for coef0 >= 0 and a whole degree.
    """

    degree: float = 3
    gamma: float | None = None
    coef0: float = 1

    domains = {"degree": NON_NEGATIVE, "gamma": NON_NEGATIVE | NONE, "coef0": REAL}

    def formula(self, pair: Pair) -> Expression:
        return self._raised(default_gamma(self.gamma, pair) * pair.dot() + self.coef0)

    def formula_for_centering(self, pair: Pair) -> Expression:
        if self.degree != 1:
            return self.formula(pair)
        return -0.5 * pair.squared_distance(default_gamma(self.gamma, pair))

    def normalized_formula(self, pair: Pair) -> Expression:
        gamma = default_gamma(self.gamma, pair)
        if self.coef0 < 0 or gamma == 0:
            return super().normalized_formula(pair)
        return self._raised(cosine(pair, math.sqrt(self.coef0) / math.sqrt(gamma)))

    def feature_distance_formula(self, pair: Pair) -> Expression:
        if self.degree % 1:
            return super().feature_distance_formula(pair)
        return self._separation(pair).squared

    def _diagonal_gap(self, pair: Pair) -> Expression:
        return super()._diagonal_gap(pair) if self.degree % 1 else self._separation(pair).gap

    def _separation(self, pair: Pair) -> Separation:
        if self.degree % 1:
            return super()._separation(pair)
        gamma = default_gamma(self.gamma, pair)
        mean = pair.outer_sum(*pair.per_sample("squared norms", _squared_norms)) / 2
        base = (
            pair.squared_distance(gamma),
            gamma * _gap_of_squares(pair),
            gamma * mean + self.coef0,
        )
        return Separation(*base).power(int(self.degree))

    def log_diagonal(self, own: Pair) -> Array:
        scaled = logarithm(default_gamma(self.gamma, own)) + 2 * _log_norms(own)
        base: Array = np.logaddexp(scaled, logarithm(self.coef0))
        return self.degree * base if self.degree else np.zeros_like(base)

    def _explicit_features(self, pair: Pair) -> Features | None:
        base = _affine_features(pair, default_gamma(self.gamma, pair), self.coef0)
        return features.power(base, self.degree)

    def _raised(self, base: Expression) -> Expression:
        # The power multiplies the base's rounding error.
        return (base.in_double() if self.degree > 3 or self.coef0 < 0 else base) ** self.degree

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "positive" if self.coef0 >= 0 and self.degree % 1 == 0 else "indefinite"


class Sigmoid(Kernel):
    """k(x, y) = tanh(gamma x.y + coef0). It is indefinite.

    Parameters
    ----------
    gamma : float >= 0, optional
        1 / n_features if None.
    coef0 : float
    """

    gamma: float | None = None
    coef0: float = 1

    domains = {"gamma": NON_NEGATIVE | NONE, "coef0": REAL}

    def formula(self, pair: Pair) -> Expression:
        gamma = default_gamma(self.gamma, pair)
        # Entries stay below 1 while the dot product's rounding grows with the rows' norms.
        left, right = map(np.sqrt, pair.per_sample("squared norms", _squared_norms))
        dot_bound = gamma * float(left.max(initial=0)) * float(right.max(initial=0))
        signed = min(pair.x.rows.least, pair.y.rows.least) < 0
        dot = _sliced_dot(pair, dot_bound) if signed and dot_bound > 1000 else pair.dot()
        argument = gamma * dot + self.coef0
        return tanh(
            argument.in_double() if dot_bound > 8 and (signed or self.coef0 < 0) else argument
        )

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "indefinite"


def _squared_norms(own: Pair) -> Array:
    return _sums_of_squares(own.with_scales_applied().x.rows.values.astype(float, copy=False))


def _log_norms(own: Pair) -> Array:
    _, norms, divisors = _within_range(own.with_scales_applied().x.rows.values)
    return logarithm(norms) + logarithm(divisors)


def _sliced_dot(pair: Pair, dot_bound: float) -> Expression:
    """x.y as a sum over slices of the rows' digits, each so short that its products are exact."""
    bits = (52 - pair.n_features.bit_length()) // 2
    count = 1 + math.ceil(math.log2(min(dot_bound, 1e40) / 1000) / bits)

    def cut(samples: Samples) -> list[Samples]:
        values = samples.rows.values
        rest = (values.data if samples.rows.is_sparse else values).astype(float)
        slices = []
        for level in range(1, count + 1):
            unit = 2.0 ** max(math.frexp(samples.rows.magnitude)[1] - level * bits, -1074)
            digits = rest if level == count else np.round(rest / unit) * unit
            rest = rest - digits
            if samples.rows.is_sparse:
                digits = sparse.csr_array((digits, values.indices, values.indptr), values.shape)
            slices.append(Samples.check(digits, samples.name, as_vectors=True))
        return slices

    plain = pair.with_scales_applied()
    left, right = (
        [
            s if side.index is None else s.take(side.index)
            for s in side.shared(("slices", count), cut)
        ]
        for side in (plain.x, plain.y)
    )
    order = sorted(np.ndindex(count, count), key=sum)
    total = Pair(left[0], right[0]).dot()
    for i, j in order[1:]:
        total = total + Pair(left[i], right[j]).dot()
    return total


class Cosine(Positive):
    """k(x, y) = x.y / (|x| |y|), and 0 for a row of zeros."""

    def formula(self, pair: Pair) -> Expression:
        return cosine(pair)

    normalized_formula = formula

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return Linear()._normalized_distance(pair)

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.Rows.of(_unit_rows(pair, 0))


class Tanimoto(Positive):
    """k(x, y) = x.y / (x.x + y.y - x.y), and 0 for two rows of zeros. On bits it is Jaccard's."""

    def formula(self, pair: Pair) -> Expression:
        if log_ratio := self._extreme_log_ratio(pair):
            angle = cosine(pair)
            return angle / (exp(log_ratio) + exp(-log_ratio) - angle)
        return pair.dot() / self._union(pair)

    normalized_formula = formula

    def feature_distance_formula(self, pair: Pair) -> Expression:
        squares = pair.per_sample("squared norms", _squared_norms)
        if self._extreme_log_ratio(pair):
            return super().feature_distance_formula(pair)
        # A row of zeros is at the origin, and every other at distance 1 from there.
        has_both = pair.outer_product(*map(np.sign, squares))
        to_origin = pair.outer_sum(*map(np.sign, squares))
        return select(has_both, 2 * pair.squared_distance() / self._union(pair), to_origin)

    def _extreme_log_ratio(self, pair: Pair) -> Expression | None:
        """Of the norms, if their squares would leave float64. Only it and the angle matter."""
        left, right = (
            np.nan_to_num(side, neginf=0) for side in pair.per_sample("log norms", _log_norms)
        )
        is_extreme = max(abs(left).max(initial=0), abs(right).max(initial=0)) > 300
        return pair.outer_sum(left, -right) if is_extreme else None

    def _union(self, pair: Pair) -> Expression:
        squares = pair.per_sample("squared norms", _squared_norms)
        return pair.outer_sum(*(np.where(side > 0, side, 1) for side in squares)) - pair.dot()
