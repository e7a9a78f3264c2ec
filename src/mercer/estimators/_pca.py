"""Kernel principal component analysis."""

import functools
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from mercer._data.samples import Samples
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._models.pca.fit import dual_axes, principal_components, projection, projection_on
from mercer._models.ridge.fit import fit_ridge
from mercer._types import Array
from mercer.estimators._base import KernelEstimator, as_output
from mercer.kernels._gamma import GAMMA_RULES

_DEFAULT_TOLERANCE = 1e-9
_SINGLE_ROUNDING = 2e-7


class KernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """Principal components in feature space: the eigenpairs (lambda, v) of the centred K.

    A sample x projects to sum_i v_i k~(x, x_i) / sqrt(lambda), where k~ is centred with the
    training means. Each v has its largest entry positive. A component whose eigenvalue is zero, or
    negative as with an indefinite kernel, has eigenvalue 0 and projects everything to 0.

    Parameters
    ----------
    n_components : int, float in (0, 1), or None
        How many to keep; or the share of the variance to keep; or all with a positive eigenvalue.
    kernel, gamma, degree, coef0, kernel_params
        As for `KernelRidge`.
    alpha : float
        The ridge penalty of the inverse transform.
    fit_inverse_transform : bool
        Learn the way back by kernel ridge regression, with an intercept.
    eigen_solver : {"auto", "dense", "krylov", "arpack", "randomized"}
        All but "dense" mean block Lanczos, which need not store K, unless most components are
        wanted. A kernel with few explicit features is decomposed through those in any case.
    tol : float
        The residual allowed, relative to each eigenvalue. 0 means 1e-9.
    max_iter : int, optional
        Raise an error after this many products with K.
    iterated_power, random_state, copy_X, n_jobs
        Accepted for scikit-learn's sake. Results are exact and never random, `X` is always copied,
        and threads are set by `config_context`.
    remove_zero_eig : bool
        Drop the components of eigenvalue 0.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The eigenvalues over the trace of the centred K.
    X_fit_ : samples
    kernel_ : Kernel
    gamma_ : float or None
    dual_coef_ : ndarray of shape (n_samples, n_features), with `fit_inverse_transform`
    X_transformed_fit_ : ndarray of shape (n_samples, n_components), with `fit_inverse_transform`
    """

    n_components: float | None
    alpha: float
    fit_inverse_transform: bool
    eigen_solver: str
    tol: float
    max_iter: int | None
    remove_zero_eig: bool

    _expansion_sources = "X_fit_", "eigenvalues_", "eigenvectors_", "dual_coef_"
    _parameter_constraints = KernelEstimator._parameter_constraints | {
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            None,
        ],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_inverse_transform": ["boolean"],
        "eigen_solver": [StrOptions({"auto", "dense", "krylov", "arpack", "randomized"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "iterated_power": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"})],
        "remove_zero_eig": ["boolean"],
        "random_state": ["random_state"],
        "copy_X": ["boolean"],
        "n_jobs": [None, Integral],
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of `X`: samples, or their kernel matrix if precomputed."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the training samples' projections v sqrt(lambda)."""
        return self._fit(X, y)

    def _fit(self, X: Any, y: Any) -> Array:
        with self._fitting(X, y) as gram:
            if self.fit_inverse_transform:
                self._check_invertible(gram)
            components = principal_components(
                gram,
                self.n_components,
                self.eigen_solver == "dense",
                self.tol or _DEFAULT_TOLERANCE,
                self.max_iter,
            )
            if self._is_precomputed and gram.x.is_single:
                values, noise = components.values, 2 * gram.x.rows.magnitude * len(gram.x) ** 0.5
                values[values < _SINGLE_ROUNDING * max(values[0], noise)] = 0
            if self.remove_zero_eig or self.n_components is None:
                components = components.take(components.values > 0)
            self.eigenvalues_ = values = components.values
            self.eigenvectors_ = vectors = components.vectors
            self.explained_variance_ratio_ = values / (
                components.trace if components.trace > 0 else 1
            )
            self._keep_expansion(projection(gram, components))
            self._settle_gamma()
            self._keep("X_fit_", gram.y)
            projections = vectors * np.sqrt(values)
            if self.fit_inverse_transform:
                self._fit_inverse(projections, gram.y.rows.values)
            return as_output(projections, gram)

    def _settle_gamma(self) -> None:
        """The inverse transform keeps the gamma of the original features."""
        self.gamma_ = (
            getattr(self.kernel_, "gamma", None)
            if self.gamma in (None, *GAMMA_RULES)
            else self.gamma
        )
        if self.gamma_ is None and isinstance(self.kernel, str):
            self.gamma_ = 1 / self.n_features_in_
            self.kernel_ = self._make_kernel(self.gamma_)

    def _check_invertible(self, gram: Gram) -> None:
        if self._is_precomputed:
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        is_function = callable(self.kernel) and not hasattr(self.kernel, "get_params")
        if not (self.kernel_.requires_vector_input or is_function):
            raise ValueError(
                f"fit_inverse_transform needs a kernel on plain vectors, not {self.kernel_!r}."
            )
        if gram.x.rows.is_sparse:
            raise NotImplementedError("fit_inverse_transform needs dense X.")

    def _fit_inverse(self, projections: Array, X: Array) -> None:
        if not projections.size:
            raise ValueError("fit_inverse_transform needs a component, but X has no variance.")
        samples = Samples.check(projections.copy(), "the projections", as_vectors=True)
        inverse = fit_ridge(Gram(self.kernel_, samples), X, self.alpha, intercept=True).expansion
        self.dual_coef_ = inverse.coef
        self._keep_expansion(inverse, "_inverse_expansion")
        self._keep("X_transformed_fit_", samples)

    def transform(self, X: Any) -> Array:
        """Project `X`, without storing its kernel with the training samples."""
        gram = self._query_gram(X)
        axes = functools.partial(dual_axes, self.eigenvalues_)
        function = self._kept_expansion("X_fit_", "eigenvectors_", axes, self._edited_projection)
        return as_output(function(gram), gram)

    def _edited_projection(self, samples: Samples, _: Array) -> Expansion:
        return projection_on(Gram(self.kernel_, samples), self.eigenvalues_, self.eigenvectors_)

    def inverse_transform(self, X: Any) -> Array:
        """Map projections back to the original features. It needs `fit_inverse_transform`."""
        check_is_fitted(self)
        if not self.fit_inverse_transform or not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        self._follow_kernel()
        projections = Samples.check(X, "X", as_vectors=True)
        gram = Gram(self.kernel_, projections, self._kept("X_transformed_fit_"))
        inverse = self._kept_expansion(
            "X_transformed_fit_", "dual_coef_", np.asarray, name="_inverse_expansion"
        )
        return as_output(inverse(gram), gram)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)
