"""A fitted function, as every estimator predicts with it."""

import functools
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer._data.samples import Samples
from mercer._matrix import multiprecision
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Form, Gram
from mercer._matrix.operator import SparseColumns
from mercer._runtime import rates
from mercer._types import Array, Indices
from mercer.kernels._base import Kernel

_FEW_COLUMNS = 16  # sparse coefficients with so few are quicker as an array
_LEAST_SAMPLES = 1000  # with fewer, the kernel's values come before features could be set up


class Expansion:
    """The functions f(x) = sum_i coef_i k(x, x_i) + b, one for each column of `coef`.

    Without an `anchor`, `offset` is b. With one, the coefficients add up to 0 and `offset` is
    f at the sample of that position. That stays accurate far from the origin, and holds whichever
    formula for centering the kernel has. Features are then taken about that sample.

    `weights` are sum_i coef_i phi(x_i), from a fit that found them more accurately than the
    coefficients can tell. They are `decimal` numbers if float64 is too short for them.
    """

    def __init__(
        self,
        kernel: Kernel,
        samples: Samples,
        coef: Any,
        offset: Array | float = 0.0,
        anchor: int | None = None,
        weights: Array | None = None,
    ) -> None:
        self.gram, self.coef = Gram(kernel, samples), coef
        self.offset, self.anchor, self.weights = offset, anchor, weights

    @classmethod
    def centered(cls, gram: Gram, coef: Array, offset: Array, anchor: int | None = None) -> Self:
        """From coefficients that add up to 0, and a b that goes with the formula for centering."""
        if gram.kernel._centers_plainly:
            return cls(gram.kernel, gram.y, coef, offset)
        anchor = int(gram.typical_samples()[0]) if anchor is None else anchor
        row = Gram(gram.kernel, gram.y.take(np.array([anchor])), gram.y).tiles(Form.FOR_CENTERING)
        return cls(gram.kernel, gram.y, coef, row.multiply(coef)[0] + offset, anchor)

    def __call__(self, queries: Gram) -> Array:
        """The values at ``queries.x``, whose other side must be this expansion's samples."""
        if (weights := self.feature_weights) is None:
            return self._by_kernel(queries)
        features = queries.features(self.origin)
        assert features is not None  # a kernel has them for any samples, or for none
        values = FeatureMatrix(features) @ weights
        values += self._feature_constant
        if self.weights is not None and self.weights.dtype == object:
            at_anchor = None if self.anchor is None else self._anchor_row.features(self.origin)
            multiprecision.mend_products(values, features, self.weights, at_anchor, self.offset)
        if not np.isfinite(values).all():
            # A feature has overflowed, though a normalised kernel's own values cannot.
            rows = np.unique(np.nonzero(~np.isfinite(values))[0])
            values[rows] = self._by_kernel(queries.block(rows, None))
        return values

    @property
    def origin(self) -> Indices | None:
        return None if self.anchor is None else np.array([self.anchor])

    def _by_kernel(self, queries: Gram) -> Array:
        values = self.kernel_sums(
            queries, Form.PLAIN if self.anchor is None else Form.FOR_CENTERING
        )
        values += self._kernel_constant
        return values

    def kernel_sums(self, queries: Gram, form: Form) -> Array:
        """sum_i coef_i k(x, x_i), in that form of the kernel."""
        matrix = queries.formula_operator(form)
        if isinstance(self._columns, np.ndarray):
            return matrix.multiply(self._columns)
        sums = np.zeros((self.coef.shape[1], matrix.shape[0]))
        matrix.add_sparse_product(self._columns, sums)
        return sums.T

    def mixed(self, mixing: Array) -> "Expansion":
        """The linear combinations of these functions that the columns of `mixing` give."""
        offset = (np.zeros(len(mixing)) + self.offset) @ mixing
        if (weights := self.weights) is not None:
            is_long = weights.dtype == object
            weights = multiprecision.mixed(weights, mixing) if is_long else weights @ mixing
        return Expansion(
            self.gram.kernel, self.gram.y, self.coef @ mixing, offset, self.anchor, weights
        )

    def intercept(self) -> Array:
        """b, as it goes with the plain kernel."""
        offset = np.zeros(self.coef.shape[1]) + self.offset
        if self.anchor is None:
            return offset
        features = self.weights is not None and self._anchor_row.features()
        if features:
            return np.asarray(offset - (features.rows(slice(None)) @ self.feature_weights)[0])
        return np.asarray(offset - self._anchor_row.tiles().multiply(self.coef)[0])

    def slopes(self) -> Array | None:
        """The derivative of each function by each column of the samples, if all are constant."""
        features = self.gram.features(self.origin)
        if features is None or not features.is_linear_in(self.gram.y):
            return None
        if self.weights is not None:
            weights = self.weights.astype(float, copy=False)
        else:
            weights = FeatureMatrix(features).transposed_product(self.coef)
        slopes = features.slopes(weights)
        return slopes if isinstance(slopes, np.ndarray) else None  # a constant has no columns

    @functools.cached_property
    def feature_weights(self) -> Array | None:
        """`weights`; or the same from the coefficients, if features give values more quickly."""
        count, n_columns = self.coef.shape
        if self.weights is not None:
            return self.weights.astype(float, copy=False)
        if count < _LEAST_SAMPLES:
            return None
        features = self.gram.features(self.origin)
        if (
            features is None
            or (matrix := FeatureMatrix(features)).columns_at_once(n_columns) < n_columns
        ):
            return None
        by_features = matrix.sweep_seconds + n_columns * matrix.column_seconds
        if by_features > count**2 * (self.gram.tiles().cost.entry + n_columns * rates.MULTIPLY):
            return None
        return matrix.transposed_product(self.coef)

    @functools.cached_property
    def _columns(self) -> Array | SparseColumns:
        if not sparse.issparse(self.coef):
            return np.asarray(self.coef)
        if self.coef.shape[1] <= _FEW_COLUMNS:
            return np.asarray(self.coef.toarray())
        entries = self.coef.tocoo()
        return SparseColumns(entries.row.astype(np.intp), entries.col.astype(np.intp), entries.data)

    @property
    def _anchor_row(self) -> Gram:
        return self.gram.block(self.origin, None)

    @functools.cached_property
    def _kernel_constant(self) -> Array | float:
        if self.anchor is None:
            return self.offset
        return np.asarray(self.offset - self.kernel_sums(self._anchor_row, Form.FOR_CENTERING)[0])

    @functools.cached_property
    def _feature_constant(self) -> Array | float:
        if self.anchor is None:
            return self.offset
        features = self._anchor_row.features(self.origin)
        assert features is not None
        return np.asarray(self.offset - (features.rows(slice(None)) @ self.feature_weights)[0])
