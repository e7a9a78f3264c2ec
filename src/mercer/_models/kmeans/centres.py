"""The fitted centres of k-means."""

import functools
from typing import Self

import numpy as np
from scipy import sparse

from mercer._matrix.distances import beyond_features, non_negative, self_similarities
from mercer._matrix.expansion import Expansion
from mercer._matrix.features import FeatureMatrix
from mercer._matrix.gram import Form, Gram
from mercer._matrix.operator import Operator
from mercer._types import Array, Indices


class Centres:
    """The means m_c = sum_i coef[i, c] phi(x_i) of the samples of `gram`.

    Without `anchors`, `squares` are the squared norms of the centres. With them, they are each
    centre's squared distance from one of its members, which holds whichever formula for centering
    the kernel has.
    """

    def __init__(
        self, gram: Gram, coef: sparse.csr_array, squares: Array, anchors: Indices | None = None
    ) -> None:
        self.coef, self.squares, self.anchors = coef, squares, anchors
        self._form = Form.PLAIN if anchors is None else Form.FOR_CENTERING
        # Only its sums and feature weights are used, which hold for any sum of the coefficients.
        self._sums = Expansion(
            gram.kernel, gram.y, coef, anchor=None if anchors is None else anchors[0]
        )

    @classmethod
    def from_norms(cls, gram: Gram, coef: sparse.csr_array, norms: Array) -> Self:
        """The squared norms are those under the formula for centering."""
        if gram.kernel._centers_plainly:
            return cls(gram, coef, norms)
        anchors = first_members(coef)
        return cls(
            gram, coef, norms + anchor_terms(gram.tiles(Form.FOR_CENTERING), coef, anchors), anchors
        )

    @classmethod
    def from_features(
        cls, gram: Gram, coef: sparse.csr_array, features: FeatureMatrix, means: Array
    ) -> Self:
        if gram.kernel._centers_plainly:
            return cls(gram, coef, (means**2).sum(axis=1))
        anchors = first_members(coef)
        return cls(
            gram, coef, ((features.features.dense_rows(anchors) - means) ** 2).sum(axis=1), anchors
        )

    def nearest(self, queries: Gram) -> Indices:
        squares = self._by_features(queries)
        nearest: Indices = (self._less_diagonal(queries) if squares is None else squares).argmin(
            axis=1
        )
        return nearest

    def squared_distances(self, queries: Gram, diagonal: Array | None = None) -> Array:
        """`diagonal` is k(x, x) for each query, where the kernel cannot tell it."""
        if (squares := self._by_features(queries)) is not None:
            return np.asarray(squares + beyond_features(queries)[:, None])
        own = self_similarities(queries, self._form) if diagonal is None else diagonal
        scale = np.abs(own).max() + np.abs(self._norms).max()
        squares = self._less_diagonal(queries) + own[:, None]
        return non_negative(squares, queries, Form.FOR_CENTERING, scale)

    def _by_features(self, queries: Gram) -> Array | None:
        means = self._sums.feature_weights
        features = None if means is None else queries.features(self._sums.origin)
        if means is None or features is None or not features.is_in_range:
            return None
        return FeatureMatrix(features).squared_distances(means.T)

    def _less_diagonal(self, queries: Gram) -> Array:
        return np.asarray(self._norms - 2 * self._sums.kernel_sums(queries, self._form))

    @functools.cached_property
    def _norms(self) -> Array:
        if self.anchors is None:
            return self.squares
        return np.asarray(
            self.squares - anchor_terms(self._sums.gram.tiles(self._form), self.coef, self.anchors)
        )


def membership(members: Indices, weights: Array, n_clusters: int) -> sparse.csr_array:
    """Each sample's share in the mean of its cluster."""
    sizes = np.bincount(members, weights, n_clusters)
    fractions = weights / np.where(sizes > 0, sizes, 1)[members]
    (rows,) = fractions.nonzero()
    entries = fractions[rows], members[rows], np.append(0, np.cumsum(fractions > 0))
    return sparse.csr_array(entries, (len(fractions), n_clusters))


def first_members(coef: sparse.csr_array) -> Indices:
    by_cluster = coef.tocsc()
    return np.asarray(by_cluster.indices[by_cluster.indptr[:-1]], np.intp)


def anchor_terms(matrix: Operator, coef: sparse.csr_array, anchors: Indices) -> Array:
    """What each centre's squared distance from its anchor has beyond the centre's squared norm."""
    products = np.asarray(coef.T.multiply(matrix.block(anchors, None).toarray()).sum(axis=1))
    return np.asarray(matrix.block(anchors, anchors).diagonal() - 2 * products.ravel())
