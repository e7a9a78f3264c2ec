"""What all estimators share: their kernel parameters, and the way from X to a kernel matrix."""

import contextlib
import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from mercer._data.containers import Names, as_parameter, is_records, table_width
from mercer._data.samples import Identity, Samples, require_same_names, result_type
from mercer._data.weights import checked_weights
from mercer._formula.pair import Pair
from mercer._matrix.dask import placed
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._runtime import sweeps
from mercer._runtime.formats import State, Versioned, is_built_in
from mercer._types import Array
from mercer.estimators._prepared import Prepared
from mercer.estimators._targets import checked_labels
from mercer.kernels import Kernel
from mercer.kernels._custom import Precomputed
from mercer.kernels._gamma import GAMMA_RULES, gamma_by_rule
from mercer.kernels._names import NAMED, as_kernel

T = TypeVar("T")


class KernelEstimator(Versioned, BaseEstimator):
    """Subclasses take kernel, gamma, degree, coef0 and kernel_params, as scikit-learn's do."""

    kernel: Any
    gamma: Any
    degree: Any
    coef0: Any
    kernel_params: dict[str, Any] | None
    kernel_: Kernel
    _prepared: Prepared

    # What a stored expansion was computed from. A user may replace these, as in scikit-learn.
    _expansion_sources: ClassVar[tuple[str, ...]] = ()
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({*NAMED, "precomputed"}), callable],
        "gamma": [Interval(Real, 0, None, closed="left"), StrOptions(set(GAMMA_RULES)), None],
        "degree": [Interval(Real, 0, None, closed="left"), None],
        "coef0": [Interval(Real, None, None, closed="neither"), None],
        "kernel_params": [dict, None],
    }

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> Any:
        return super()._get_param_names()  # it inspects the signature, on each fit

    def _state(self) -> State:
        state = {name: value for name, value in vars(self).items() if name != "_prepared"}
        return (
            state | {"_is_edited": True}
            if "kernel_" in state and not self._is_as_fitted()
            else state
        )

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if "kernel_" in state:
            self._prepared = Prepared()
            self._note_as_fitted()

    def _present_fit(self) -> tuple[Any, ...]:
        sources = (Identity(vars(self).get(name)) for name in self._expansion_sources)
        return self.kernel_._cache_key, *sources

    def _note_as_fitted(self) -> None:
        self._prepared.as_fitted = (
            None if self.__dict__.pop("_is_edited", False) else self._present_fit()
        )

    def _is_as_fitted(self) -> bool:
        """False once the kernel or the coefficients differ from those of a stored expansion."""
        return not self._expansion_sources or self._prepared.as_fitted == self._present_fit()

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

    @property
    def _gamma(self) -> Any:
        return self.gamma

    def _set_arguments(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @contextlib.contextmanager
    def _fitting(
        self, X: Any, y: Any = None, sample_weight: Any = None, copy_samples: bool = True
    ) -> Iterator[Gram]:
        """Yield k(X, X), with `kernel_` set. A failed fit leaves the old model whole.

        `y` and `sample_weight` are for a kernel that learns from classes.
        """
        before = vars(self).copy()
        try:
            with self._checked_parameters():
                gram = self._training_gram(X, copy_samples)
                gram = self._learnt(gram, y, sample_weight)
                self.kernel_ = gram.kernel
                yield gram if self._is_precomputed else placed(gram, X)
            self._note_as_fitted()
        except BaseException:
            self.__dict__ = before
            raise

    @contextlib.contextmanager
    def _checked_parameters(self) -> Iterator[None]:
        """Meanwhile, a number that came in an array or a tensor is a plain one."""
        own = self.__dict__
        boxed = {
            name: own[name]
            for name in self._get_param_names()
            if getattr(own.get(name), "ndim", 1) == 0
        }
        own.update({name: as_parameter(value) for name, value in boxed.items()})
        try:
            self._validate_params()
            yield
        finally:
            own.update(boxed)

    def _training_gram(self, X: Any, copy_samples: bool) -> Gram:
        self._prepared = Prepared()
        for fitted in list(filter(_is_fitted_attribute, vars(self))):
            delattr(self, fitted)
        has_rule = isinstance(gamma := self._gamma, str)
        kernel = self._make_kernel(None if has_rule else gamma)
        samples = self._checked_samples(kernel, X, reset=True)
        if self._is_precomputed:
            _check_precomputed(samples)
        elif copy_samples:
            samples = samples.copy()
        if has_rule and "gamma" in kernel.get_params(deep=False):
            kernel = self._make_kernel(gamma_by_rule(gamma, kernel, [samples]))
        return Gram(kernel, samples)

    def _learnt(self, gram: Gram, y: Any, sample_weight: Any) -> Gram:
        if not gram.kernel._needs_labels or y is None:
            return gram
        count, own = len(gram.x), Pair(gram.x, gram.x)
        labels, weights = checked_labels(y, count), checked_weights(sample_weight, count)
        return Gram(gram.kernel._learnt(own, labels, weights), gram.x.renewed())

    def _default(self, name: str) -> Any:
        """The built-in estimator's, since a subclass's own default is as much a choice."""
        return _defaults(next(filter(is_built_in, type(self).__mro__)))[name]

    def _warn_if_set(self, name: str, reason: str) -> None:
        if getattr(self, name) != self._default(name):
            warnings.warn(f"{name}={getattr(self, name)!r} has no effect {reason}.", stacklevel=4)

    def _keep(self, attribute: str, samples: Samples) -> None:
        """Store samples that later queries are compared with, along with their preparation."""
        setattr(self, attribute, samples.data)
        if samples.index is None:
            self._follow_kernel()
            self._derived(attribute, [attribute], lambda: samples)

    def _kept(self, attribute: str) -> Samples:
        return self._derived(
            attribute, [attribute], lambda: Samples(getattr(self, attribute), "the training data")
        )

    def _derived(self, name: str, attributes: list[str], make: Callable[[], T]) -> T:
        """``make()``, made anew only if one of these attributes has been replaced."""
        own = vars(self)
        return self._prepared.get(name, [own.get(attribute) for attribute in attributes], make)

    def _follow_kernel(self) -> None:
        """Drop what was prepared, if the fitted kernel has since been changed."""
        self._prepared.serve(self.kernel_._cache_key)

    def _keep_expansion(self, expansion: Expansion, name: str = "_expansion") -> None:
        """Store what an expansion has besides its kernel, samples and coefficients."""
        terms = {
            "offset": expansion.offset,
            "anchor": expansion.anchor,
            "weights": expansion.weights,
        }
        setattr(self, name, terms)

    def _kept_expansion(
        self,
        samples: str,
        coef: str,
        as_columns: Callable[[Array], Array],
        edited: Callable[[Samples, Array], Expansion] | None = None,
        name: str = "_expansion",
    ) -> Expansion:
        """From the attributes of these names. ``as_columns(coef)`` has a row for each sample.

        If the model has been edited, its feature weights no longer hold, and `edited` builds it.
        """

        def make() -> Expansion:
            kept, columns, terms = (
                self._kept(samples),
                as_columns(getattr(self, coef)),
                getattr(self, name),
            )
            if self._is_as_fitted():
                return Expansion(self.kernel_, kept, columns, **terms)
            if edited is not None:
                return edited(kept, columns)
            return Expansion(self.kernel_, kept, columns, terms["offset"], terms["anchor"])

        return self._derived(name, [*self._expansion_sources, samples, coef], make)

    def _query_gram(self, X: Any, attribute: str = "X_fit_", index: Any = None) -> Gram:
        """k(X, the samples kept as `attribute`).

        If those are only some of the training samples, `index` has their positions, which are the
        columns to read from a precomputed X.
        """
        if attribute not in vars(self):
            check_is_fitted(self, attribute)
        self._follow_kernel()
        queries = self._checked_samples(self.kernel_, X, reset=False)
        if not isinstance(self.kernel_, Precomputed):
            return placed(Gram(self.kernel_, queries, self._kept(attribute)), X)
        columns = Samples(range(self.n_features_in_), "the training data")
        return Gram(self.kernel_, queries, columns if index is None else columns.take(index))

    def _make_kernel(self, gamma: float | None) -> Kernel:
        if self._is_precomputed:
            return Precomputed()
        if not isinstance(self.kernel, str):
            is_object = hasattr(self.kernel, "get_params")
            if is_object or isinstance(self.gamma, str):
                self._refuse_parameters_of_names()
            kernel = copy.deepcopy(self.kernel) if is_object else self.kernel
            return as_kernel(kernel, self.kernel_params or {})
        given = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        return as_kernel(self.kernel, {name: given[name] for name in NAMED[self.kernel][1]})

    def _refuse_parameters_of_names(self) -> None:
        for name in "gamma", "degree", "coef0":
            if (value := getattr(self, name)) is not None and value != self._default(name):
                way_out = f"Set it on the kernel object, or search over kernel__{name}"
                if not hasattr(self.kernel, "get_params"):
                    way_out = "A function takes kernel_params"
                raise ValueError(
                    f'{name}={value!r} needs a kernel given by name, such as "rbf". {way_out}.'
                )

    def _checked_samples(self, kernel: Kernel, X: Any, reset: bool) -> Samples:
        samples = kernel._samples(X, "X")
        if not len(samples):
            raise ValueError(f"Found X with 0 sample(s), while {type(self).__name__} needs one.")
        width, names = table_width(samples.data), samples.columns
        if width is None or self._has_features(width, names):
            return samples
        if names is None and kernel._reads_objects:
            return samples
        if reset:
            self._note_features(width, names)
        else:
            self._check_features(X, samples, width)
        return samples

    def _note_features(self, width: int, names: Names | None) -> None:
        """scikit-learn reads the names of only some tables, and which depends on its version."""
        self.n_features_in_ = width
        kinds = {isinstance(name, str) for name in names or ()}
        if kinds == {True, False}:
            raise TypeError(
                "Feature names are only supported if all of them are strings. Convert them, as "
                "with X.columns = X.columns.astype(str)."
            )
        if kinds == {True}:
            self.feature_names_in_ = np.array(names, object)

    def _check_features(self, X: Any, samples: Samples, width: int) -> None:
        """With scikit-learn's errors and warnings, wherever it can read the table."""
        has_columns = samples.columns is not None and table_width(X) == width and not is_records(X)
        validate_data(
            self, X if has_columns else np.empty((0, width)), reset=False, skip_check_array=True
        )
        fitted = tuple(getattr(self, "feature_names_in_", ()))
        require_same_names(samples, Samples(None, "the training data", fitted))

    def _has_features(self, count: int, names: Any) -> bool:
        """Whether they are the fitted ones. scikit-learn's check takes as long as a prediction."""
        known = vars(self).get("feature_names_in_")
        if known is None or names is None:
            return known is names and count == vars(self).get("n_features_in_")
        return bool(tuple(known) == names)


@functools.cache
def _defaults(built_in: Any) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(built_in).parameters.items()}


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def linear_coefficients(expansion: Expansion) -> Array:
    """A row of slopes for each function, as `coef_` gives them."""
    if (slopes := expansion.slopes()) is None:
        raise AttributeError(
            f"coef_ needs a linear kernel, which {expansion.gram.kernel!r} is not."
        )
    return slopes.T.copy()


def as_output(values: Array, gram: Gram) -> Array:
    """Results are computed in float64, and are float32 if the samples on the left are."""
    return sweeps.narrowed(values, result_type(gram.x))


def _check_precomputed(samples: Samples) -> None:
    matrix = samples.rows.values
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A precomputed training kernel must be square, not {matrix.shape}.")
    # One random vector shows any asymmetry beyond float32 rounding, without an n x n temporary.
    probe = np.random.default_rng(0).uniform(1, 2, len(samples)) / (samples.rows.magnitude or 1)
    probe[::2] *= -1
    lazy = Gram(Precomputed(), samples, Samples(range(len(samples)), "X")).tiles()
    if np.abs(lazy @ probe - lazy.transposed_product(probe)).max() > 4e-6 * len(samples) ** 0.5:
        raise ValueError("The precomputed training kernel X is not symmetric.")
