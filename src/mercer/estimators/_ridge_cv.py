"""Kernel ridge regression that chooses its own alpha and gamma."""

import dataclasses
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils._param_validation import Interval
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from mercer._data.containers import as_array
from mercer._data.floats import as_floats
from mercer._data.weights import checked_weights
from mercer._matrix.gram import Gram
from mercer._models.ridge.accuracy import lost_in_rounding
from mercer._models.ridge.fit import fit_ridge
from mercer._models.ridge.leave_one_out import leave_one_out
from mercer._models.ridge.problem import Problem
from mercer._types import Array
from mercer.estimators._ridge import RidgeRegressor
from mercer.estimators._targets import checked_targets
from mercer.kernels import Kernel

_OTHER_WIDTHS = {"sigma": None, "relative_gamma": 1.0}


class KernelRidgeCV(RidgeRegressor):
    """`KernelRidge` with the alpha and gamma of least cross-validated squared error.

    By default that is the exact leave-one-out error, (A^-1 y)_i / (A^-1)_ii for A = K + alpha I,
    which costs one decomposition for each gamma however many alphas there are.

    Parameters
    ----------
    alphas : array-like of floats > 0
    gammas : array-like of floats, optional
        Candidates for the kernel's `gamma`. If None, the kernel stays as it is.
    kernel, gamma, degree, coef0, kernel_params, fit_intercept
        As for `KernelRidge`.
    cv : int, splitter or iterable of splits, optional
        Use these folds, with the solvers of `KernelRidge`. Leave-one-out needs 16 n^2 bytes.
    alpha_per_target : bool
        Choose an alpha for each target. They share one gamma.

    Attributes
    ----------
    alpha_ : float, or ndarray of shape (n_targets,)
    gamma_ : float or None
    best_score_ : float
        Minus the least mean squared error.
    mse_path_ : ndarray of shape (n_gammas, n_alphas, n_targets)
        The weighted mean squared error of every candidate. Under leave-one-out it is infinite
        where alpha is lost in the rounding of K, and the kernel has no explicit features.
    dual_coef_, coef_, intercept_, X_fit_, kernel_, solver_, n_iter_, residual_
        As for `KernelRidge`, from the fit on all samples.
    """

    alphas: Any
    gammas: Any
    cv: Any
    alpha_per_target: bool

    __metadata_request__fit = {"groups": False}  # they are the splitter's to ask for
    _parameter_constraints = RidgeRegressor._parameter_constraints | {
        "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
        "gammas": ["array-like", None],
        "cv": ["cv_object"],
        "alpha_per_target": ["boolean"],
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        gammas: Any = None,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        cv: Any = None,
        alpha_per_target: bool = False,
    ) -> None:
        self._set_arguments(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose the parameters, then fit on all samples.

        Parameters
        ----------
        X : samples, or their kernel matrix if precomputed
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float or array-like of shape (n_samples,), optional
            Weighs both the fit and the error.
        groups : array-like of shape (n_samples,), optional
            For a splitter that needs them.
        **params
            Other metadata for the splitter, under scikit-learn's metadata routing.
        """
        with self._fitting(X) as gram:
            y = checked_targets(y, gram.shape[0])
            targets, weights = y.reshape(len(y), -1), checked_weights(sample_weight, len(y))
            alphas = _candidates(self.alphas, "alphas")
            if (alphas <= 0).any():
                raise ValueError(f"alphas must all be > 0, not {self.alphas!r}.")
            folds = self._folds(y, params if groups is None else params | {"groups": groups})
            kernels = self._candidate_kernels()
            unit = 2.0 ** (np.frexp(np.abs(targets).max())[1] - 1)  # keeps the squares in range
            errors = np.array(
                [
                    self._errors(_with_kernel(gram, k), targets / unit, alphas, weights, folds)
                    for k in kernels
                ]
            )
            with np.errstate(over="ignore"):
                self.mse_path_ = errors * unit * unit
            errors = errors if self.alpha_per_target else errors.mean(axis=2, keepdims=True)
            least = errors.min(axis=1).mean(axis=1)
            best = int(least.argmin())
            if least[best] == np.inf:
                raise lost_in_rounding(alphas.max())
            chosen = alphas[errors[best].argmin(axis=0)]
            self.alpha_ = chosen if self.alpha_per_target and y.ndim == 2 else float(chosen[0])
            gram = self._learnt(_with_kernel(gram, kernels[best]), y, weights)
            self.kernel_ = gram.kernel
            self.best_score_ = -float(least[best]) * float(unit) * float(unit)
            self.gamma_ = getattr(self.kernel_, "gamma", None)
            alpha_of_each = np.resize(chosen, targets.shape[1])
            self._fit_exactly(gram, y, alpha_of_each, weights, "auto")
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata, by which the splitter `cv` gets what it asks for."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_split = MethodMapping().add(caller="fit", callee="split")
        return router.add(splitter=self.cv, method_mapping=to_split)

    def _folds(self, y: Array, metadata: dict[str, Any]) -> list[Any] | None:
        if self.cv is None:
            if metadata:
                names = ", ".join(metadata)
                raise ValueError(f"{names} needs a splitter as cv, such as GroupKFold().")
            if self.kernel_._needs_labels:
                raise ValueError("Leave-one-out would score Bayesian() on its own counts. Set cv.")
            return None
        if get_config()["enable_metadata_routing"] and metadata:
            metadata = process_routing(self, "fit", **metadata).splitter.split
        return list(check_cv(self.cv).split(y.reshape(len(y), -1), y, **metadata))

    def _candidate_kernels(self) -> list[Any]:
        if self.gammas is None:
            return [self.kernel_]
        if "gamma" not in self.kernel_.get_params():
            raise ValueError(f"gammas needs a kernel with a gamma, which {self.kernel_!r} is not.")
        if self.gamma is not None:
            raise ValueError(f"Give either gamma={self.gamma!r} or gammas, not both.")
        gammas = _candidates(self.gammas, "gammas")
        cleared = {
            name: value for name, value in _OTHER_WIDTHS.items() if name in vars(self.kernel_)
        }
        return [dataclasses.replace(self.kernel_, gamma=gamma, **cleared) for gamma in gammas]

    def _errors(
        self, gram: Gram, targets: Array, alphas: Array, weights: Array, folds: Any
    ) -> Array:
        if folds is None:
            rows = np.flatnonzero(weights)
            if len(rows) < 2:
                raise ValueError("Leave-one-out needs more than 1 sample.")
            residuals = leave_one_out(Problem(gram, weights, self.fit_intercept), targets, alphas)
        else:
            rows = np.concatenate([np.arange(len(weights))[test] for _, test in folds])
            residuals = np.concatenate(
                [self._fold_residuals(gram, targets, alphas, weights, fold) for fold in folds], 1
            )
        return np.asarray(np.average(residuals**2, axis=1, weights=weights[rows]))

    def _fold_residuals(
        self, gram: Gram, targets: Array, alphas: Array, weights: Array, fold: Any
    ) -> Array:
        train, test = (np.arange(len(weights))[part] for part in fold)
        if not weights[train].any():
            raise ValueError("A fold of cv has no training sample whose sample_weight is above 0.")
        if gram.kernel._needs_labels:
            classes = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
            gram = self._learnt(gram, classes, weights * np.bincount(train, minlength=len(weights)))
        fit = fit_ridge(
            gram.block(train, train),
            np.tile(targets[train], len(alphas)),
            np.repeat(alphas, targets.shape[1]),
            weights[train],
            self.fit_intercept,
        )
        predictions = fit.expansion(gram.block(test, train))
        return np.asarray(
            targets[test] - predictions.reshape(len(test), len(alphas), -1).swapaxes(0, 1)
        )


def _candidates(values: Any, name: str) -> Array:
    options = {"ensure_2d": False, "ensure_all_finite": True, "ensure_min_samples": 1}
    return np.asarray(as_floats(as_array(values).ravel(), name, **options), float)


def _with_kernel(gram: Gram, kernel: Kernel) -> Gram:
    """What the kernel prepares from the samples is freed with the result."""
    return gram if kernel is gram.kernel else Gram(kernel, gram.x.renewed())
