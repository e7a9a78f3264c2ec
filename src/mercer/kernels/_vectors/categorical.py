"""Kernels on tables of categories."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mercer._data.containers import NUMBER_KINDS, as_objects, as_targets, table_columns
from mercer._data.floats import WHOLE_LIMIT
from mercer._data.samples import Identity, Samples
from mercer._engine.interning import as_label
from mercer._engine.simd.loops import Term
from mercer._formula import features
from mercer._formula.expression import Expression, constant, minimum
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._types import Array, Indices
from mercer.kernels._base import Positive
from mercer.kernels._domains import NON_NEGATIVE, NONE, Domain

# For each column, its categories with their positions.
Vocabularies = list[dict[Hashable, int]]
# Each sample's position among the distinct values of a column, and those values.
Column = tuple[Indices, list[Hashable]]


def _columns(samples: Samples) -> list[Column]:
    def factorize(root: Samples) -> list[Column]:
        if np.ma.is_masked(root.data):
            raise ValueError(f"Input {root.name} has masked values. Give them a category.")
        if not (columns := table_columns(root.data)):
            shape = getattr(root.data, "shape", None) or as_objects(root.data).shape
            raise ValueError(
                f"{root.name} must have a row for each sample and a column for each feature, "
                f"but its shape is {tuple(shape)}."
            )
        return [_factorized(column, root.name) for column in columns]

    return samples.shared("categories", factorize)


def _factorized(column: Array, name: str) -> Column:
    if column.dtype == object:
        seen: dict[Hashable, int] = {}
        codes = np.array([seen.setdefault(as_label(value), len(seen)) for value in column], np.intp)
        categories = list(seen)
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        categories = distinct.tolist()
    if any(map(_is_missing, categories)):
        raise ValueError(
            f"Input {name} contains NaN, infinity or a missing value. Give it a category."
        )
    return codes, categories


def _is_missing(value: Any) -> bool:
    same = value == value  # pandas' NA answers with itself
    if value is None or not isinstance(same, bool | np.bool_) or not same:
        return True
    return isinstance(value, float | np.floating) and value in (np.inf, -np.inf)


def _check_width(samples: Samples, count: int, owner: str) -> None:
    if (width := len(_columns(samples))) != count:
        raise ValueError(f"{samples.name} has {width} features, but {owner} has {count}.")


def _holds_plain_numbers(samples: Samples) -> bool:
    """Whether float64 tells all the values apart."""
    dtype = getattr(samples.root.data, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in NUMBER_KINDS:
        return False
    return dtype.kind == "f" or samples.rows.magnitude < WHOLE_LIMIT


class Overlap(Positive):
    """k(x, y) = the share of the columns in which x and y are equal.

    The values may be numbers, strings or anything hashable. None may be missing.
    """

    unit_diagonal = True
    requires_vector_input = False

    def formula(self, pair: Pair) -> Expression:
        pair = pair.once("categories", lambda: _as_numbers(pair))
        count = constant(pair.n_features)
        if pair.x.rows.is_sparse or pair.y.rows.is_sparse:
            # Two steps take even the least difference to 1.
            unequal = pair.coordinate_sum(
                lambda c: minimum(minimum(abs(c.difference) * 1e300, 1) * 1e300, 1)
            )
            return (count - unequal) / count
        equal = pair.term_sum(Term.EQUAL)
        return (equal if pair.x.is_single and pair.y.is_single else equal.in_double()) / count


def _as_numbers(pair: Pair) -> Pair:
    if _holds_plain_numbers(pair.x) and _holds_plain_numbers(pair.y):
        return Pair(pair.x, pair.y)
    dtypes = {getattr(side.root.data, "dtype", None) for side in (pair.x, pair.y)}
    if len(dtypes) > 1 and all(getattr(dtype, "kind", "") in ("m", "M") for dtype in dtypes):
        raise ValueError(f"{pair.x.name} and {pair.y.name} have different units of time.")
    known: Vocabularies = pair.y.shared(
        "vocabularies",
        lambda root: [{value: k for k, value in enumerate(seen)} for _, seen in _columns(root)],
    )

    def encode(samples: Samples) -> Array:
        _check_width(samples, len(known), pair.y.name)
        return np.column_stack(
            [
                np.array([vocabulary.get(value, -1) for value in seen], float)[codes]
                for (codes, seen), vocabulary in zip(_columns(samples), known, strict=True)
            ]
        )

    return pair.remade(Identity(known), encode)


def _are_probabilities(values: Any) -> bool:
    return np.ndim(values) == 1 and len(values) > 0 and all(map(NON_NEGATIVE.contains, values))


class Bayesian(Positive):
    """k(x, y) = sum_i sum_c P(c | x_i) P(c | y_i), over the columns i and the classes c.

    ``Bayesian()`` counts its probabilities in an estimator's `fit`, on the training samples alone,
    so that cross-validation is honest. `from_labels` counts them once and for all.

    Parameters
    ----------
    posteriors : list of dict, optional
        For each column, the probabilities of the classes given each category.
    prior : sequence of float, optional
        The probabilities for a category that is not there.
    """

    posteriors: list[dict[Hashable, tuple[float, ...]]] | None = None
    prior: tuple[float, ...] | None = None

    requires_vector_input = False
    domains = {
        "posteriors": Domain(
            "a list of dicts of probabilities, as Bayesian.from_labels(X, y) makes",
            lambda value: (
                isinstance(value, list | tuple) and all(isinstance(table, dict) for table in value)
            ),
        )
        | NONE,
        "prior": Domain("a sequence of probabilities", _are_probabilities) | NONE,
    }

    def __post_init__(self) -> None:
        if (self.posteriors is None) != (self.prior is None):
            raise ValueError("Give Bayesian both posteriors and prior, or neither.")

    @classmethod
    def from_labels(cls, X: Any, y: Any) -> Self:
        """Estimate the probabilities by counting.

        Parameters
        ----------
        X : table of categories
        y : array-like of shape (len(X),)
            The classes.
        """
        samples, labels = Samples.check(X, "X", as_vectors=False), column_or_1d(as_targets(y))
        check_consistent_length(np.empty(len(samples)), labels)
        return cls()._learnt(Pair(samples, samples), labels, np.ones(len(labels)))

    @property
    def _needs_labels(self) -> bool:
        return self.posteriors is None

    def _learnt(self, own: Pair, labels: Array, weights: Array) -> Self:
        check_classification_targets(labels)
        (counted,) = weights.nonzero()
        classes, labels = np.unique(labels[counted], return_inverse=True)
        weights, posteriors = weights[counted] / weights.max(), []
        for codes, seen in _columns(own.with_scales_applied().x):
            present, codes = np.unique(codes[counted], return_inverse=True)
            counts = np.zeros((len(present), len(classes)))
            np.add.at(counts, (codes, labels), weights)
            shares = (counts / counts.sum(axis=1, keepdims=True)).tolist()
            posteriors.append({seen[k]: tuple(row) for k, row in zip(present, shares, strict=True)})
        return type(self)(
            posteriors, tuple((np.bincount(labels, weights) / weights.sum()).tolist())
        )

    def feature_distance_formula(self, pair: Pair) -> Expression:
        return self._probabilities(pair).squared_distance()

    def formula(self, pair: Pair) -> Expression:
        return self._probabilities(pair).dot()

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.Rows.of(self._probabilities(pair))

    def _probabilities(self, pair: Pair) -> Pair:
        posteriors, prior = self.posteriors, self.prior
        if posteriors is None or prior is None:
            raise ValueError(
                "Bayesian() has no probabilities until an estimator fits it on classes y. "
                "To use it by itself, make it with Bayesian.from_labels(X, y)."
            )

        def probabilities(samples: Samples) -> Array:
            _check_width(samples, len(posteriors), "the Bayesian kernel")
            return np.hstack(
                [
                    np.array([*(table.get(value, prior) for value in seen), prior])[codes]
                    for (codes, seen), table in zip(_columns(samples), posteriors, strict=True)
                ]
            )

        return pair.mapped((Identity(posteriors), tuple(prior)), probabilities)

    def __repr__(self) -> str:
        if self.posteriors is None or self.prior is None:
            return "Bayesian()"
        return f"Bayesian(<{len(self.posteriors)} columns, {len(self.prior)} classes>)"
