"""What all estimators share: their kernel parameters, and the way from X to a kernel matrix."""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from mercer._data.samples import Samples, result_type
from mercer._matrix.dask import gathered, placed
from mercer._matrix.gram import KernelMatrix
from mercer._runtime import sweeps
from mercer._types import Array
from mercer.kernels import Kernel
from mercer.kernels._custom import Precomputed
from mercer.kernels._names import NAMED, as_kernel, median_gamma

T = TypeVar("T")

# Each fitted attribute with what was prepared from it. It stays outside the model and its pickle.
_prepared: "weakref.WeakKeyDictionary[Any, dict[str, tuple[Any, Any]]]" = (
    weakref.WeakKeyDictionary()
)


class KernelEstimator(BaseEstimator):
    """Subclasses take kernel, gamma, degree, coef0 and kernel_params, as scikit-learn's do."""

    kernel: Any
    gamma: Any
    degree: Any
    coef0: Any
    kernel_params: dict[str, Any] | None
    kernel_: Kernel

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({*NAMED, "precomputed"}), callable],
        "gamma": [Interval(Real, 0, None, closed="left"), StrOptions({"median"}), None],
        "degree": [Interval(Real, 0, None, closed="left"), None],
        "coef0": [Interval(Real, None, None, closed="neither"), None],
        "kernel_params": [dict, None],
    }

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("mercer.estimators."):
            # Pickles then name only the public module, and outlive any move of the code.
            cls.__module__ = "mercer"

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> Any:
        return super()._get_param_names()  # it inspects the signature, on each fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_precomputed
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _set_arguments(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @contextlib.contextmanager
    def _fitting(self, X: Any, copy_samples: bool = True) -> Iterator[KernelMatrix]:
        """Yield `_training_matrix`. A failed or interrupted fit leaves the old model whole."""
        before = vars(self).copy()
        try:
            yield self._training_matrix(X, copy_samples)
        except BaseException:
            self.__dict__ = before
            raise

    def _training_matrix(self, X: Any, copy_samples: bool = True) -> KernelMatrix:
        """Check the parameters and X, set `kernel_`, and return k(X, X) on a copy of X."""
        self._validate_params()
        _prepared.pop(self, None)
        for fitted in [name for name in vars(self) if name[-1] == "_" != name[0]]:
            delattr(self, fitted)
        is_median = isinstance(self.gamma, str)
        kernel = self._make_kernel(None if is_median else self.gamma)
        samples = self._checked_samples(kernel, X, reset=True)
        if copy_samples and not self._is_precomputed:
            samples = samples.copy()
        if is_median and not self._is_precomputed:
            if not isinstance(self.kernel, str):
                raise ValueError('gamma="median" needs a kernel given by name, such as "rbf".')
            kernel = self._make_kernel(median_gamma(self.kernel, samples))
        if self._is_precomputed:
            _check_precomputed(samples)
        self.kernel_ = kernel
        matrix = KernelMatrix(kernel, samples, samples)
        return matrix if self._is_precomputed else placed(matrix, X)

    def _keep(self, attribute: str, samples: Samples) -> None:
        """Store samples that later queries are compared with, along with their preparation."""
        setattr(self, attribute, samples.data)
        if samples.index is None:
            _prepared.setdefault(self, {})[attribute] = samples.data, samples

    def _kept(self, attribute: str) -> Samples:
        return self._derived(attribute, lambda data: Samples(data, "the training data"))

    def _derived(self, attribute: str, make: Callable[[Any], T]) -> T:
        """``make`` of a fitted attribute, made anew only if that has been replaced."""
        value, prepared = getattr(self, attribute), _prepared.setdefault(self, {})
        if attribute not in prepared or prepared[attribute][0] is not value:
            prepared[attribute] = value, make(value)
        made: T = prepared[attribute][1]
        return made

    def _query_matrix(self, X: Any, attribute: str = "X_fit_", index: Any = None) -> KernelMatrix:
        """k(X, the samples kept as `attribute`).

        If those are only some of the training samples, `index` has their positions, which are the
        columns to read from a precomputed X.
        """
        if attribute not in vars(self):
            check_is_fitted(self, attribute)
        queries = self._checked_samples(self.kernel_, X, reset=False)
        if not isinstance(self.kernel_, Precomputed):
            return placed(KernelMatrix(self.kernel_, queries, self._kept(attribute)), X)
        columns = Samples(range(self.n_features_in_), "the training data")
        return KernelMatrix(
            self.kernel_, queries, columns if index is None else columns.take(index)
        )

    def _make_kernel(self, gamma: float | None) -> Kernel:
        if self._is_precomputed:
            return Precomputed()
        if not isinstance(self.kernel, str):
            is_object = hasattr(self.kernel, "get_params")
            kernel = copy.deepcopy(self.kernel) if is_object else self.kernel
            return as_kernel(kernel, self.kernel_params or {})
        given = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        return as_kernel(self.kernel, {name: given[name] for name in NAMED[self.kernel][1]})

    def _checked_samples(self, kernel: Kernel, X: Any, reset: bool) -> Samples:
        samples = kernel._samples(gathered(X), "X")
        if not len(samples):
            raise ValueError(f"Found X with 0 sample(s), while {type(self).__name__} needs one.")
        shape: tuple[int, ...] = getattr(samples.data, "shape", ())
        names = getattr(X, "columns", None)
        if len(shape) != 2 or (names is None and kernel._reads_objects):
            return samples
        if reset and names is None:
            self.n_features_in_ = shape[1]
        if not self._has_features(shape[1], names):
            named = samples.data if names is None else X
            validate_data(self, named, reset=reset, skip_check_array=True)
        return samples

    def _has_features(self, count: int, names: Any) -> bool:
        """Whether they are the fitted ones. scikit-learn's check takes as long as a prediction."""
        known = vars(self).get("feature_names_in_")
        if known is None or names is None:
            return known is names and count == vars(self).get("n_features_in_")
        return np.array_equal(known, names)


def as_output(values: Array, matrix: KernelMatrix) -> Array:
    """Results are computed in float64, and are float32 if the samples on the left are."""
    return sweeps.narrowed(values, result_type(matrix.x))


def _check_precomputed(samples: Samples) -> None:
    matrix = samples.rows.values
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A precomputed training kernel must be square, not {matrix.shape}.")
    # One random vector shows any asymmetry beyond float32 rounding, without an n x n temporary.
    probe = np.random.default_rng(0).uniform(1, 2, len(samples)) / (samples.rows.magnitude or 1)
    probe[::2] *= -1
    lazy = KernelMatrix(Precomputed(), samples, Samples(range(len(samples)), "X"))
    if np.abs(lazy @ probe - lazy.transposed_product(probe)).max() > 4e-6 * len(samples) ** 0.5:
        raise ValueError("The precomputed training kernel X is not symmetric.")
