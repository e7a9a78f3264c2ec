"""Fisher's discriminant in feature space."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils._param_validation import Interval

from mercer._data.floats import as_floats
from mercer._data.weights import checked_weights
from mercer._matrix.gram import Gram
from mercer._models.discriminant import fit_discriminants
from mercer._types import Array
from mercer.estimators._base import KernelEstimator, as_output
from mercer.estimators._targets import best_class, checked_labels


class KernelDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, KernelEstimator
):
    """Fisher's discriminant in a kernel's feature space, for any number of classes.

    Its directions w maximise w' S_b w / w' (S_w + alpha I) w, where S_b and S_w are the scatter
    between and within the classes, as sums over the samples. It classifies as if the classes were
    Gaussian with the one covariance (S_w + alpha I) / n. With the linear kernel and a small alpha
    it is linear discriminant analysis.

    Parameters
    ----------
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, a function of two samples, or "precomputed".
    alpha : float > 0
    n_components : int, optional
        How many directions `transform` returns: at most, and by default, n_classes - 1.
        Predictions use all of them.
    gamma : float, "median" or "scale", optional
    degree, coef0 : float
        Parameters of a kernel given by name.
    kernel_params : dict, optional
        Parameters of a kernel given as a function.
    priors : array-like of shape (n_classes,), optional
        Positive numbers in proportion to the classes' probabilities: by default their shares of
        the training samples. They change the predictions, and not the directions.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_samples, n_classes - 1)
        Direction j is sum_i dual_coef_[i, j] phi(x_i). It is 0 if the means span fewer than j + 1.
    means_ : ndarray of shape (n_classes, n_classes - 1)
        The class means along the directions.
    eigenvalues_ : ndarray of shape (n_components,)
        The ratio that each direction attains.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the sum over all directions.
    X_fit_ : samples
    kernel_ : Kernel
    """

    alpha: float
    n_components: int | None
    priors: Any

    _expansion_sources = "X_fit_", "dual_coef_"
    _parameter_constraints = KernelEstimator._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "priors": ["array-like", None],
    }

    def __init__(
        self,
        kernel: Any = "rbf",
        alpha: float = 1.0,
        n_components: int | None = None,
        *,
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        priors: Any = None,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the directions.

        Parameters
        ----------
        X : samples, or their kernel matrix if precomputed
        y : array-like of shape (n_samples,)
        sample_weight : float or array-like of shape (n_samples,), optional
            A weight counts as that many copies of its sample.
        """
        with self._fitting(X, y, sample_weight) as gram:
            labels = checked_labels(y, gram.shape[0])
            weights = checked_weights(sample_weight, len(labels))
            self.classes_ = np.unique(labels[weights > 0])
            codes = np.where(weights > 0, np.searchsorted(self.classes_, labels), 0)
            self._n_features_out = count = self._checked_n_components()
            self.priors_ = self._checked_priors(np.bincount(codes, weights))
            found = fit_discriminants(gram, codes, weights, self.alpha)
            self.dual_coef_, self.means_ = found.expansion.coef, found.class_means
            self._keep_expansion(found.expansion)
            self.eigenvalues_ = found.ratios[:count]
            self.explained_variance_ratio_ = self.eigenvalues_ / (found.ratios.sum() or 1)
            self._keep("X_fit_", gram.y)
        return self

    def transform(self, X: Any) -> Array:
        """Return the coordinates along the first `n_components` directions."""
        coordinates, gram = self._coordinates(X)
        return as_output(coordinates[:, : self._n_features_out], gram)

    def decision_function(self, X: Any) -> Array:
        """Return each class's log probability but for a shared term, or the log odds of two."""
        scores, gram = self._scores(X)
        return as_output(scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores, gram)

    def predict(self, X: Any) -> Array:
        """Return the most probable class."""
        return best_class(self._scores(X)[0], self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class."""
        scores, gram = self._scores(X)
        return as_output(special.softmax(scores, axis=1), gram)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, also where that underflows."""
        scores, gram = self._scores(X)
        logs = as_output(special.log_softmax(scores, axis=1), gram)
        # Near 1, the logarithm follows the probability as it is rounded.
        probabilities = as_output(special.softmax(scores, axis=1), gram)
        np.log(probabilities, out=logs, where=probabilities > 0.5)
        return logs

    def _coordinates(self, X: Any) -> tuple[Array, Gram]:
        gram = self._query_gram(X)
        return self._kept_expansion("X_fit_", "dual_coef_", np.asarray)(gram), gram

    def _scores(self, X: Any) -> tuple[Array, Gram]:
        coordinates, gram = self._coordinates(X)
        biases = np.log(self.priors_) - (self.means_**2).sum(axis=1) / 2
        return coordinates @ self.means_.T + biases, gram

    def _checked_n_components(self) -> int:
        most = len(self.classes_) - 1
        if not most:
            raise ValueError("A discriminant needs at least 2 classes, but y has only 1 class.")
        if (count := self.n_components or most) > most:
            raise ValueError(f"n_components is {count}, but {most + 1} classes give only {most}.")
        return count

    def _checked_priors(self, sizes: Array) -> Array:
        priors = sizes
        if self.priors is not None:
            priors = as_floats(
                self.priors, "priors", ensure_2d=False, ensure_all_finite=True
            ).astype(float)
        if priors.shape != sizes.shape or priors.min() <= 0:
            raise ValueError(f"priors must be {len(sizes)} positive numbers, one for each class.")
        shares: Array = priors / priors.sum()
        return shares
