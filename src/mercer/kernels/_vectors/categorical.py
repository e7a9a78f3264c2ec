"""Kernels on tables of categories."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from mercer._data.samples import Identity, Samples
from mercer._engine.simd.loops import Term
from mercer._formula import features
from mercer._formula.expression import Expression, constant, minimum
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._types import Array, Indices
from mercer.kernels._base import Kernel
from mercer.kernels._domains import NON_NEGATIVE, Domain

# For each column, its categories with their positions.
Vocabularies = list[dict[Hashable, int]]
# Each sample's position among the distinct values of a column, and those values.
Column = tuple[Indices, list[Hashable]]


def _columns(samples: Samples) -> list[Column]:
    def factorize(root: Samples) -> list[Column]:
        if np.ma.is_masked(root.data):
            raise ValueError(f"Input {root.name} has masked values. Give them a category.")
        if hasattr(root.data, "columns"):  # one type for all its columns could merge values
            frame = root.data
            parts = (_safe_indexing(frame, k, axis=1) for k in range(frame.shape[1]))
            if columns := [_factorized(np.asarray(part, object), root.name) for part in parts]:
                return columns
        table = root.data.toarray() if sparse.issparse(root.data) else root.data
        table = np.asarray(table, dtype=None if isinstance(table, np.ndarray) else object)
        if table.ndim != 2 or not table.shape[1]:
            raise ValueError(
                f"{root.name} must have a row for each sample and a column for each feature, "
                f"but its shape is {table.shape}."
            )
        return [_factorized(column, root.name) for column in table.T]

    return samples.shared("categories", factorize)


def _factorized(column: Array, name: str) -> Column:
    if column.dtype == object:
        seen: dict[Hashable, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in column], np.intp)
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
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return False
    return dtype.kind == "f" or samples.rows.magnitude < 2**53


class Overlap(Kernel):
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


class Bayesian(Kernel):
    """k(x, y) = sum_i sum_c P(c | x_i) P(c | y_i), over the columns i and the classes c.

    Make it from labelled samples with `from_labels`. The probabilities are its parameters, so
    clones and pickles keep them, and fitting an estimator does not change them.

    Parameters
    ----------
    posteriors : list of dict
        For each column, the probabilities of the classes given each category.
    prior : sequence of float
        The probabilities for a category that is not there.
    """

    posteriors: list[dict[Hashable, tuple[float, ...]]]
    prior: tuple[float, ...]

    requires_vector_input = False
    domains = {
        "posteriors": Domain(
            "a list of dicts of probabilities, as Bayesian.from_labels(X, y) makes",
            lambda value: (
                isinstance(value, list | tuple) and all(isinstance(table, dict) for table in value)
            ),
        ),
        "prior": Domain("a sequence of probabilities", _are_probabilities),
    }

    @classmethod
    def from_labels(cls, X: Any, y: Any) -> Self:
        """Estimate the probabilities by counting.

        Parameters
        ----------
        X : table of categories
        y : array-like of shape (len(X),)
            The classes.
        """
        columns = _columns(Samples.check(X, "X", as_vectors=False))
        y = column_or_1d(y)
        check_consistent_length(columns[0][0], y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        posteriors = []
        for codes, seen in columns:
            cells = np.bincount(codes * len(classes) + labels, minlength=len(seen) * len(classes))
            counts = cells.reshape(len(seen), len(classes))
            shares = counts / counts.sum(axis=1, keepdims=True)
            posteriors.append(dict(zip(seen, map(tuple, shares.tolist()), strict=True)))
        return cls(posteriors, tuple((np.bincount(labels) / len(labels)).tolist()))

    def formula(self, pair: Pair) -> Expression:
        return self._probabilities(pair).dot()

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.Rows.of(self._probabilities(pair))

    def _probabilities(self, pair: Pair) -> Pair:
        def probabilities(samples: Samples) -> Array:
            _check_width(samples, len(self.posteriors), "the Bayesian kernel")
            return np.hstack(
                [
                    np.array([*(table.get(value, self.prior) for value in seen), self.prior])[codes]
                    for (codes, seen), table in zip(_columns(samples), self.posteriors, strict=True)
                ]
            )

        return pair.mapped((Identity(self.posteriors), tuple(self.prior)), probabilities)

    def __repr__(self) -> str:
        return f"Bayesian(<{len(self.posteriors)} columns, {len(self.prior)} classes>)"
