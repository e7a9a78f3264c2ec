"""Explicit features that approximate a kernel."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from mercer._data.samples import result_type
from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._matrix.arrays import matmul
from mercer._matrix.gram import Gram
from mercer._runtime.execution import serial_blas
from mercer._runtime.memory import require_memory
from mercer._runtime.sweeps import allocate
from mercer._types import Array, Indices
from mercer.estimators._base import KernelEstimator, as_output
from mercer.kernels._names import NAMED

_LEAST_EIGENVALUE = 1e-12
_BAND_ROWS = 4608
_FEW_LANDMARKS = 192


class Nystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """The features k(x, Z) k(Z, Z)^-1/2 on landmarks Z, whose dot products approximate k.

    Parameters
    ----------
    kernel, gamma, coef0, degree, kernel_params
        As for `KernelRidge`.
    n_components : int
        The number of landmarks.
    random_state : int, RandomState or None
    n_jobs : int or None
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    landmarks : "uniform", "pivoted", or samples
        Draw training samples uniformly, as scikit-learn does; or by randomly pivoted Cholesky,
        which is more accurate for as many, and stops early once K is reproduced; or use these.

    Attributes
    ----------
    components_ : samples
        The landmarks.
    component_indices_ : ndarray of shape (n_components,), or None if the landmarks were given
    normalization_ : ndarray of shape (n_components, n_components)
    kernel_ : Kernel
    """

    n_components: int
    random_state: Any
    landmarks: Any

    _parameter_constraints = KernelEstimator._parameter_constraints | {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        "landmarks": [StrOptions({"uniform", "pivoted"}), "array-like", "sparse matrix"],
    }

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float | str | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        random_state: Any = None,
        n_jobs: int | None = None,
        landmarks: Any = "uniform",
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the landmarks from `X`: samples, or their kernel matrix if precomputed."""
        with self._fitting(X, y, copy_samples=False) as gram, serial_blas:
            if isinstance(self.landmarks, str):
                self.component_indices_: Indices | None = self._choose(gram)
                landmarks = gram.y.take(self.component_indices_)
            elif self._is_precomputed:
                raise ValueError("A precomputed kernel cannot be given landmarks.")
            else:
                self.component_indices_ = None
                landmarks = self._checked_samples(self.kernel_, self.landmarks, reset=False)
                if self.n_components != len(landmarks):
                    self._warn_if_set("n_components", "beside given landmarks")
            require_memory(
                BYTES_PER_ENTRY * len(landmarks) ** 2,
                f"Nystroem with {len(landmarks)} landmarks",
                "Lower n_components.",
            )
            values, vectors = eigenpairs(Gram(self.kernel_, landmarks).tiles().toarray())
            largest = max(np.abs(values).max() or 1, 1e-290)
            signs = np.where(values < -_LEAST_EIGENVALUE * largest, -1, 1)
            scales = signs / np.sqrt(
                np.maximum(np.abs(values), _LEAST_EIGENVALUE * min(largest, 1))
            )
            self.normalization_ = matmul(vectors * scales, vectors.T)
            self._keep("components_", landmarks.copy())
        return self

    def _choose(self, gram: Gram) -> Indices:
        size, random = gram.shape[0], check_random_state(self.random_state)
        if self.n_components > size:
            warnings.warn(f"n_components > n_samples, so all {size} are landmarks.", stacklevel=3)
        if self.landmarks == "uniform":
            return np.asarray(random.permutation(size)[: self.n_components])
        require_memory(
            10.0 * size * min(self.n_components, size),
            "Choosing pivoted landmarks",
            'landmarks="uniform" needs far less.',
        )
        low_rank = PivotedCholesky(gram.tiles(), self.n_components, random).complete()
        return low_rank.pivots if low_rank.rank else np.arange(1)

    def transform(self, X: Any) -> Array:
        """Return the features of `X`."""
        gram = self._query_gram(X, "components_", getattr(self, "component_indices_", None))
        count, mixing = gram.shape[0], self.normalization_  # which is symmetric
        if len(mixing) <= _FEW_LANDMARKS or count <= _FEW_LANDMARKS:
            require_memory(12.0 * count * len(mixing), f"Features of {count} rows", "Take fewer.")
            return as_output(gram.operator() @ mixing, gram)
        # Many columns repay the larger tiles of a stored band.
        features = allocate(gram.shape, result_type(gram.x))
        with serial_blas:
            for start in range(0, count, _BAND_ROWS):
                rows = np.arange(start, min(start + _BAND_ROWS, count))
                band = matmul(gram.block(rows, None).tiles().toarray(), mixing)
                features[start : start + _BAND_ROWS] = as_output(band, gram)
        return features

    @property
    def _gamma(self) -> Any:
        return self._for_names("gamma")

    def _for_names(self, name: str) -> Any:
        """scikit-learn's Nystroem, unlike its other estimators, gives kernel_params to names."""
        own = getattr(self, name)
        is_open = own is None and isinstance(self.kernel, str)
        return (self.kernel_params or {}).get(name) if is_open else own

    def _make_kernel(self, gamma: float | None) -> Any:
        kernel = super()._make_kernel(gamma)
        if self._is_precomputed or not isinstance(self.kernel, str):
            self._refuse_parameters_of_names()
            return kernel
        for name in {"degree", "coef0"}.intersection(NAMED[self.kernel][1]):
            if (value := self._for_names(name)) is not None:
                kernel.set_params(**{name: value})
        return kernel

    @property
    def _n_features_out(self) -> int:
        return len(self.normalization_)
