"""Kernel ridge regression and classification."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from mercer._data.containers import as_array
from mercer._data.samples import Samples
from mercer._data.weights import checked_weights
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._models.ridge.falkon import fit_nystroem
from mercer._models.ridge.fit import RidgeFit, fit_ridge
from mercer._models.ridge.posterior import Posterior
from mercer._models.ridge.problem import Problem
from mercer._types import Array, Indices
from mercer.estimators._base import KernelEstimator, as_output, linear_coefficients
from mercer.estimators._targets import (
    best_class,
    checked_indicators,
    checked_labels,
    checked_targets,
    one_against_rest,
)


class RidgeModel(KernelEstimator):
    """f(x) = sum_i a_i k(x, x_i) + b, fitted by least squares with a penalty."""

    fit_intercept: bool
    X_fit_: Any
    _centres: Indices | None

    _expansion_sources = "X_fit_", "dual_coef_", "intercept_"
    _parameter_constraints = KernelEstimator._parameter_constraints | {"fit_intercept": ["boolean"]}

    def _fit_exactly(
        self, gram: Gram, y: Array, alphas: Array, weights: Array, solver: str
    ) -> None:
        targets = y.reshape(len(y), -1)
        self._store(fit_ridge(gram, targets, alphas, weights, self.fit_intercept, solver), y)
        self._keep("X_fit_", gram.y)
        self._alphas, self._weights, self._centres = alphas, weights, None
        self._has_intercept = self.fit_intercept

    def _store(self, fit: RidgeFit, y: Array) -> None:
        self.dual_coef_ = fit.expansion.coef.reshape(-1, *y.shape[1:])
        self.intercept_ = fit.expansion.intercept().reshape(y.shape[1:])[()]
        self.solver_, self.n_iter_, self.residual_ = fit.solver, fit.n_iter, fit.residual
        self._keep_expansion(fit.expansion)

    @property
    def coef_(self) -> Array:
        """The slopes of f, under a linear kernel."""
        check_is_fitted(self)
        self._follow_kernel()
        slopes = linear_coefficients(self._function())
        return slopes[0] if self.dual_coef_.ndim == 1 else slopes

    def _function(self) -> Expansion:
        return self._kept_expansion("X_fit_", "dual_coef_", _as_columns, self._edited_function)

    def _edited_function(self, samples: Samples, coef: Array) -> Expansion:
        return Expansion(self.kernel_, samples, coef, np.ravel(self.intercept_))

    def _evaluate(self, X: Any) -> tuple[Array, Gram]:
        gram = self._query_gram(X, index=getattr(self, "_centres", None))
        values = self._function()(gram).reshape(-1, *self.dual_coef_.shape[1:])
        return as_output(values, gram), gram


def _as_columns(coef: Array) -> Array:
    return coef.reshape(len(coef), -1)


class RidgeRegressor(MultiOutputMixin, RegressorMixin, RidgeModel):
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict, without storing the kernel between `X` and the training samples.

        Parameters
        ----------
        X : samples, or kernel values of shape (n_queries, n_train) if precomputed
        return_std : bool
            Also return sqrt(k(x, x) - k_x' (K + alpha I)^-1 k_x): the standard deviation of f(x)
            under the Gaussian process with this kernel and noise variance alpha. An intercept adds
            its own uncertainty. The first such call factors K, and later ones reuse the factor.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape, if `return_std`
        """
        values, gram = self._evaluate(X)
        if not return_std:
            return values
        if self._is_precomputed or self.solver_ == "nystroem":
            raise ValueError("return_std needs an exact fit, and a kernel that is not precomputed.")
        posterior = self._derived("posterior", ["X_fit_", "_weights"], self._posterior)
        variances = posterior.variances(gram)
        return values, as_output(np.sqrt(variances).reshape(values.shape), gram)

    def _posterior(self) -> Posterior:
        problem = Problem(
            Gram(self.kernel_, self._kept("X_fit_")), self._weights, self._has_intercept
        )
        return Posterior(problem, self._alphas, self._function().weights is not None)


class FixedAlphaRidge(RidgeModel):
    alpha: Any
    solver: str
    n_components: int
    random_state: Any

    _parameter_constraints = RidgeModel._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "solver": [StrOptions({"auto", "cholesky", "cg", "nystroem"})],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def _fit(self, gram: Gram, y: Array, weights: Array) -> None:
        targets = y.reshape(len(y), -1)
        alphas = as_array(self.alpha).astype(float).ravel()
        if (
            len(alphas) not in (1, targets.shape[1])
            or not 0 <= alphas.min() <= alphas.max() < np.inf
        ):
            raise ValueError(f"alpha must be one number >= 0, or {targets.shape[1]}: one a target.")
        alphas = np.resize(alphas, targets.shape[1])
        if self.solver != "nystroem":
            self._warn_if_set("n_components", 'without solver="nystroem"')
            self._fit_exactly(gram, y, alphas, weights, self.solver)
            return
        order = check_random_state(self.random_state).permutation(len(y))
        candidates = order[weights[order] > 0][: self.n_components]
        self._centres, fit = fit_nystroem(
            gram, candidates, targets, alphas, weights, self.fit_intercept
        )
        self._store(fit, y)
        self._keep("X_fit_", fit.expansion.gram.y)


class KernelRidge(RidgeRegressor, FixedAlphaRidge):
    """Kernel ridge regression: f(x) = sum_i a_i k(x, x_i), with a = (K + alpha I)^-1 y.

    Predictions are within 1e-6 of the targets' spread of the exact model's. A kernel with explicit
    features keeps that whatever the columns' scales, and fits in time linear in the number of
    samples. For any other, the rounding of K may allow less, and the fit is then as good as a dense
    float64 solution. A singular system gets its least-squares solution.

    Parameters
    ----------
    alpha : float >= 0, or one for each target
    kernel : Kernel, str or callable
        A kernel object, one of scikit-learn's names, "precomputed", or a function of two samples.
    gamma : float, "median", "scale" or None
        For a named kernel. "median" is 1 / the median of the distance that gamma multiplies, and
        "scale" is 1 / (n_features X.var()). A kernel object holds its own: see ``kernel__gamma``.
    degree, coef0 : float
        For a named kernel.
    kernel_params : dict, optional
        For a function of two samples.
    fit_intercept : bool
        Add an unpenalised constant b to f.
    solver : {"auto", "cholesky", "cg", "nystroem"}
        The first three are exact, and "auto" picks the cheapest way within `max_memory`.
        "nystroem" restricts f to `n_components` random centres.
    n_components : int
        For "nystroem".
    random_state : int, RandomState or None
        For "nystroem".

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The slopes of f. Only a linear kernel has them.
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : samples
        The training samples, or the centres for "nystroem".
    kernel_ : Kernel
    solver_ : {"cholesky", "cg", "qr", "multiprecision", "dense", "nystroem"}
        What finished the fit. "qr" factors explicit features where the rounding of their products
        would spoil it, and "multiprecision" takes over where a polynomial's terms cancel past
        float64. "dense" solves singular and indefinite systems.
    n_iter_ : int
        Iterations, or 1 for a direct solution.
    residual_ : float
        |y - (K + alpha I) a| / |y|, computed anew from `dual_coef_`, for the worst target. For
        "nystroem" and for a fit from features, the estimated distance of the fitted values from the
        optimum's, over the targets' spread.
    """

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        solver: str = "auto",
        n_components: int = 1000,
        random_state: Any = None,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : samples, or their kernel matrix if precomputed
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float or array-like of shape (n_samples,), optional
            Multiplies each squared error. A weight of 0 drops the sample.
        """
        with self._fitting(X, y, sample_weight) as gram:
            count = gram.shape[0]
            self._fit(gram, checked_targets(y, count), checked_weights(sample_weight, count))
        return self


class KernelRidgeClassifier(ClassifierMixin, FixedAlphaRidge):
    """Kernel ridge regression on targets of +1 and -1, one for each class against the rest.

    Parameters
    ----------
    alpha, kernel, gamma, degree, coef0, kernel_params, solver, n_components, random_state
        As for `KernelRidge`.
    fit_intercept : bool
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class's samples. Several labels take a list of dicts.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    dual_coef_, coef_, intercept_, X_fit_, kernel_, solver_, n_iter_, residual_
        As for `KernelRidge`. Two classes have one target, which is +1 for the second.
    """

    class_weight: Any
    _indicators: str | None = None  # the form of y, if it had several labels for each sample

    _parameter_constraints = FixedAlphaRidge._parameter_constraints | {
        "class_weight": [dict, list, StrOptions({"balanced"}), None]
    }

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        n_components: int = 1000,
        random_state: Any = None,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : samples, or their kernel matrix if precomputed
        y : array-like of shape (n_samples,), or (n_samples, n_labels) of 0 and 1
            In the second form a sample may have any number of labels.
        sample_weight : float or array-like of shape (n_samples,), optional
        """
        with self._fitting(X, y, sample_weight) as gram:
            if (indicators := checked_indicators(y, gram.shape[0])) is not None:
                self._fit_labels(gram, indicators, checked_weights(sample_weight, len(indicators)))
                self._indicators = "sparse" if sparse.issparse(y) else "dense"
                return self
            self._indicators, labels = None, checked_labels(y, gram.shape[0])
            weights = checked_weights(sample_weight, len(labels))
            self.classes_, codes = np.unique(labels, return_inverse=True)
            if self.class_weight == "balanced":
                totals = np.bincount(codes, weights)
                weights = weights * totals[totals > 0].mean() / np.where(totals, totals, 1)[codes]
            elif self.class_weight is not None:
                weights = checked_weights(
                    weights * compute_sample_weight(self.class_weight, labels), len(labels)
                )
            signs = one_against_rest(codes, len(self.classes_))
            self._fit(gram, signs[:, 0] if signs.shape[1] == 1 else signs, weights)
        return self

    def _fit_labels(self, gram: Gram, indicators: Array, weights: Array) -> None:
        self.classes_ = np.arange(indicators.shape[1])
        if self.class_weight is not None:
            factors = compute_sample_weight(self.class_weight, indicators)
            weights = checked_weights(weights * factors, len(weights))
        self._fit(gram, 2.0 * indicators - 1, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def decision_function(self, X: Any) -> Array:
        """Return f(x) for each class, or only for the second of two."""
        return self._evaluate(X)[0]

    def predict(self, X: Any) -> Any:
        """Return the class with the greatest f(x), or 1 for each label whose f(x) is positive."""
        scores = self.decision_function(X)
        if self._indicators is None:
            return best_class(scores, self.classes_)
        indicators = (scores > 0).astype(int)
        return sparse.csr_array(indicators) if self._indicators == "sparse" else indicators
