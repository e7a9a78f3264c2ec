"""What all estimators share: their kernel parameters, and the way from X to a kernel matrix."""

import contextlib
import copy
import functools
import weakref
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar, TypeVar

import narwhals
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from mercer import _sweeps
from mercer._cluster import gathered, placed
from mercer._matrix import KernelMatrix
from mercer._rows import as_floats
from mercer._samples import Samples, result_type
from mercer._types import Array, Indices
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
        shape, names = getattr(samples.data, "shape", ()), getattr(X, "columns", None)
        if len(shape) == 2 and not self._has_features(shape[1], names):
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
    return _sweeps.narrowed(values, result_type(matrix.x))


def checked_targets(y: Any, count: int) -> Array:
    _require_y(y)
    options = {"accept_sparse": False, "ensure_2d": False, "ensure_all_finite": True}
    targets: Array = as_floats(gathered(y), "y", **options).astype(float, copy=False)
    _require_length(targets, count)
    return targets


def checked_labels(y: Any, count: int) -> Array:
    _require_y(y)
    labels: Array = gathered(y)
    if not _are_plain_labels(labels):
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels := column_or_1d(labels, warn=True))
    _require_length(labels, count)
    return labels


def _are_plain_labels(y: Any) -> bool:
    """Whole numbers and text pass scikit-learn's checks, which take longer than a small fit."""
    if type(y) is not np.ndarray or y.ndim != 1:
        return False
    if y.dtype.kind == "f":
        return bool(np.isfinite(y).all() and (y == y.round()).all())
    return y.dtype.kind in "biuU"


def _require_y(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _require_length(y: Array, count: int) -> None:
    if len(y) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count} and {len(y)}.")


def one_against_rest(codes: Indices, n_classes: int) -> Array:
    """Columns of +1 and -1: one for each class, or only for the second of two."""
    if n_classes < 2:
        raise ValueError("A classifier needs at least 2 classes, but y has only 1 class.")
    return np.where(codes[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def best_class(scores: Array, classes: Array) -> Array:
    best: Array = classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
    return best


def joined(first: Any, second: Any) -> Any:
    """Two collections of samples as one."""
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    if hasattr(first, "columns"):
        frames = [narwhals.from_native(frame) for frame in (first, second)]
        return narwhals.concat(frames).to_native()
    if isinstance(first, np.ndarray) and first.ndim == 2:
        return np.concatenate([first, second])
    return [*first, *second]


def checked_weights(sample_weight: Any, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    weights: Array = _check_sample_weight(
        gathered(sample_weight), np.empty((count, 0)), dtype=np.float64
    )
    if (weights < 0).any():
        where = int(weights.argmin())
        raise ValueError(f"sample_weight[{where}] is {weights[where]}, but none may be negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights.copy()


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
