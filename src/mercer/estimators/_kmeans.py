"""k-means in feature space."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from mercer._api.centering import checked_vector
from mercer._matrix.distances import non_negative, self_similarities
from mercer._matrix.gram import KernelMatrix
from mercer._models.kmeans import Clustering, Shares, cluster_sums, fit_kmeans
from mercer._types import Array, Indices
from mercer.estimators._base import KernelEstimator, as_output
from mercer.estimators._targets import checked_weights

_FEW_CLUSTERS = 16  # for so few, a dense product is the faster


class KernelKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, KernelEstimator
):
    """k-means in a kernel's feature space.

    It minimises sum_i w_i |phi(x_i) - m_c(i)|^2, where m_c is the weighted mean of cluster c in
    feature space. With the linear kernel it is k-means.

    Parameters
    ----------
    n_clusters : int
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, a function of two rows, or "precomputed".
    gamma : float or "median", optional
    degree, coef0 : float
        Parameters of a kernel given by name.
    kernel_params : dict, optional
        Parameters of a kernel given as a function.
    init : "k-means++", "random" or array-like of shape (n_samples,)
        Greedy k-means++, distinct samples drawn by weight, or the labels to start from.
    n_init : int
        The number of starts, of which the best is kept. Given labels make one start.
    max_iter : int
        A start runs until no sample moves, or for this many iterations.
    random_state : int or RandomState, optional

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The objective.
    n_iter_ : int
    dual_coef_ : sparse array of shape (n_samples, n_clusters)
        m_c = sum_i dual_coef_[i, c] phi(x_i).
    X_fit_ : samples
    kernel_ : Kernel
    """

    n_clusters: int
    init: Any
    n_init: int
    max_iter: int
    random_state: Any

    _parameter_constraints = KernelEstimator._parameter_constraints | {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), "array-like"],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        kernel: Any = "rbf",
        gamma: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        random_state: Any = None,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`. A weight counts as that many copies of its sample, and `y` is ignored."""
        with self._fitting(X) as matrix:
            count = len(matrix.x)
            if count < self.n_clusters:
                raise ValueError(f"n_samples={count} should be >= n_clusters={self.n_clusters}.")
            weights = checked_weights(sample_weight, count)
            init = self.init if isinstance(self.init, str) else self._checked_labels(count)
            random = check_random_state(self.random_state)
            found = fit_kmeans(
                matrix, weights, self.n_clusters, init, self.n_init, self.max_iter, random
            )
            self._store(found, weights / weights.max())
            if not self._is_precomputed:
                self._keep("X_fit_", matrix.x)
        if not found.converged:
            message = f"Samples still moved after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Indices:
        """Return the nearest centre of each sample."""
        labels: Indices = self._relative_squares(self._queries(X)).argmin(axis=1)
        return labels

    def transform(self, X: Any, diagonal: Any = None) -> Array:
        """Return the distances in feature space from each sample to each centre.

        Parameters
        ----------
        X : samples
        diagonal : array-like of shape (len(X),), optional
            k(x, x) for each sample. A precomputed kernel needs it, and no other takes it.

        Returns
        -------
        ndarray of shape (len(X), n_clusters)
        """
        matrix = self._queries(X)
        return as_output(np.sqrt(self._squares(matrix, diagonal)), matrix)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X`, and return its distances to the centres."""
        self.fit(X, sample_weight=sample_weight)
        if not self._is_precomputed:
            return self.transform(X)
        return self.transform(X, self.kernel_._samples(X, "X").rows.values.diagonal())

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, diagonal: Any = None
    ) -> float:
        """Return minus the objective on `X`. `diagonal` is as for `transform`."""
        squares = self._squares(self._queries(X), diagonal).min(axis=1)
        return -float(checked_weights(sample_weight, len(squares)) @ squares)

    def _checked_labels(self, count: int) -> Indices:
        labels = np.asarray(self.init)
        if labels.shape != (count,) or not np.isin(labels, np.arange(self.n_clusters)).all():
            raise ValueError(
                f"init must hold a label from 0 to {self.n_clusters - 1} for each of the {count} "
                "samples. Centres in feature space have no coordinates to start from."
            )
        return labels.astype(np.intp)

    def _store(self, found: Clustering, weights: Array) -> None:
        sizes = np.bincount(found.members, weights, self.n_clusters)
        (filled,) = sizes.nonzero()
        if len(filled) < self.n_clusters and found.converged:
            warnings.warn(
                f"Only {len(filled)} samples differ in feature space, "
                f"which is fewer than n_clusters={self.n_clusters}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        shares = weights / np.where(sizes > 0, sizes, 1)[found.members]
        # Empty clusters come last and repeat the first centre, so no sample is given to them.
        order = np.pad(filled, (0, self.n_clusters - len(filled)), constant_values=filled[0])
        (rows,) = shares.nonzero()
        entries = shares[rows], found.members[rows], np.append(0, np.cumsum(shares > 0))
        self.dual_coef_ = sparse.csr_array(entries, (len(shares), self.n_clusters))
        if len(filled) < self.n_clusters:
            self.dual_coef_ = self.dual_coef_[:, order]
        self._center_norms = found.center_norms[order]
        self.labels_ = np.searchsorted(filled, found.labels)
        self.inertia_, self.n_iter_ = found.inertia, found.n_iter
        self._n_features_out = self.n_clusters

    def _queries(self, X: Any) -> KernelMatrix:
        return self._query_matrix(X, "labels_" if self._is_precomputed else "X_fit_").uncentered()

    def _relative_squares(self, matrix: KernelMatrix) -> Array:
        """Squared distances to the centres, less each sample's similarity to itself."""
        coef = self.dual_coef_
        if coef.shape[1] <= _FEW_CLUSTERS:
            sums = matrix @ self._derived("dual_coef_", lambda coef: coef.toarray())
        else:
            shares = self._derived("dual_coef_", _as_shares)
            sums = cluster_sums(matrix, shares, coef.shape[1]).T
        squares: Array = self._center_norms - 2 * sums
        return squares

    def _squares(self, matrix: KernelMatrix, diagonal: Any) -> Array:
        if self._is_precomputed == (diagonal is None):
            raise ValueError(
                "Distances under a precomputed kernel need diagonal=, with k(x, x) for each "
                "sample. No other kernel takes it."
            )
        if diagonal is None:
            own = self_similarities(matrix)
        else:
            own = checked_vector(diagonal, "diagonal", len(matrix.x))
        scale = np.abs(own).max() + np.abs(self._center_norms).max()
        return non_negative(self._relative_squares(matrix) + own[:, None], matrix, scale)


def _as_shares(coef: Any) -> Shares:
    entries = coef.tocoo()
    return Shares(entries.row.astype(np.intp), entries.col.astype(np.intp), entries.data)
