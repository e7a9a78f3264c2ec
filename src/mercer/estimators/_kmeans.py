"""k-means in feature space."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from mercer._data.containers import as_array
from mercer._data.floats import checked_vector
from mercer._data.weights import checked_weights
from mercer._matrix.gram import Gram
from mercer._models.kmeans.centres import Centres
from mercer._models.kmeans.fit import fit_kmeans
from mercer._models.kmeans.lloyd import Clustering
from mercer._types import Array, Indices
from mercer.estimators._base import KernelEstimator, as_output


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
        A kernel object, one of scikit-learn's names, a function of two samples, or "precomputed".
    gamma : float, "median" or "scale", optional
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
        """Cluster `X`. A weight counts as that many copies. Only `Bayesian()` reads `y`."""
        with self._fitting(X, y, sample_weight) as gram:
            count = len(gram.x)
            if count < self.n_clusters:
                raise ValueError(f"n_samples={count} should be >= n_clusters={self.n_clusters}.")
            weights = checked_weights(sample_weight, count)
            init = self.init if isinstance(self.init, str) else self._checked_labels(count)
            random = check_random_state(self.random_state)
            found, centres = fit_kmeans(
                gram, weights, self.n_clusters, init, self.n_init, self.max_iter, random
            )
            self._store(found, centres, weights)
            if not self._is_precomputed:
                self._keep("X_fit_", gram.x)
        if not found.converged:
            message = f"Samples still moved after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Indices:
        """Return the nearest centre of each sample."""
        gram = self._queries(X)
        return self._centres(gram).nearest(gram)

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
        gram = self._queries(X)
        return as_output(np.sqrt(self._squared_distances(gram, diagonal)), gram)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Indices:
        """Cluster `X`, and return `labels_`."""
        labels: Indices = self.fit(X, y, sample_weight).labels_
        return labels

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster `X`, and return its distances to the centres."""
        self.fit(X, y, sample_weight)
        if not self._is_precomputed:
            return self.transform(X)
        return self.transform(X, self.kernel_._samples(X, "X").rows.values.diagonal())

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, diagonal: Any = None
    ) -> float:
        """Return minus the objective on `X`. `diagonal` is as for `transform`."""
        squares = self._squared_distances(self._queries(X), diagonal).min(axis=1)
        return -float(checked_weights(sample_weight, len(squares)) @ squares)

    def _checked_labels(self, count: int) -> Indices:
        labels = as_array(self.init)
        if labels.shape != (count,) or not np.isin(labels, np.arange(self.n_clusters)).all():
            raise ValueError(
                f"init must hold a label from 0 to {self.n_clusters - 1} for each of the {count} "
                "samples. Centres in feature space have no coordinates to start from."
            )
        return labels.astype(np.intp)

    def _store(self, found: Clustering, centres: Centres, weights: Array) -> None:
        n_filled = len(np.unique(found.members[weights > 0]))
        if n_filled < self.n_clusters and found.converged:
            warnings.warn(
                f"Only {n_filled} samples differ in feature space, "
                f"which is fewer than n_clusters={self.n_clusters}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.dual_coef_, self._squares, self._anchors = (
            centres.coef,
            centres.squares,
            centres.anchors,
        )
        self.labels_, self.inertia_, self.n_iter_ = found.labels, found.inertia, found.n_iter
        self._n_features_out = self.n_clusters

    def _queries(self, X: Any) -> Gram:
        return self._query_gram(X, "labels_" if self._is_precomputed else "X_fit_")

    def _centres(self, queries: Gram) -> Centres:
        def make() -> Centres:
            return Centres(
                Gram(self.kernel_, queries.y), self.dual_coef_, self._squares, self._anchors
            )

        samples = [] if self._is_precomputed else ["X_fit_"]
        return self._derived("centres", ["dual_coef_", *samples], make)

    def _squared_distances(self, gram: Gram, diagonal: Any) -> Array:
        if self._is_precomputed == (diagonal is None):
            raise ValueError(
                "Distances under a precomputed kernel need diagonal=, with k(x, x) for each "
                "sample. No other kernel takes it."
            )
        own = None if diagonal is None else checked_vector(diagonal, "diagonal", len(gram.x), "X")
        return self._centres(gram).squared_distances(gram, own)
