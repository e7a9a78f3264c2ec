"""The kernel perceptron."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer._data.joining import joined_rows
from mercer._data.samples import Samples
from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._models.perceptron import State, train
from mercer._types import Array, Indices
from mercer.estimators._base import KernelEstimator, as_output, linear_coefficients
from mercer.estimators._targets import best_class, checked_labels, one_against_rest


class KernelPerceptron(ClassifierMixin, KernelEstimator):
    """The perceptron in dual form: f(x) = sum_i a_i k(x, x_i) + b, each class against the rest.

    Sample i is a mistake if y_i f(x_i) <= 0, for y_i = +1 or -1. Then a_i and b each gain
    eta0 y_i. Only the samples that were ever mistaken are kept, and K is never stored.

    Parameters
    ----------
    kernel, gamma, degree, coef0, kernel_params
        As for `KernelRidge`.
    max_iter : int
        The most passes over the data. A pass without mistakes is the last.
    eta0 : float > 0
        The step. It scales f, and so changes no prediction.
    shuffle : bool
        Visit the samples in a new random order on each pass of `fit`.
    average : bool
        Predict with the mean of the models after each visit, which generalises better.
    budget : int, optional
        The most support vectors. One too many drops the older one with the least
        |a_i|^2 k(x_i, x_i), from the average too.
    random_state : int, RandomState or None
        For `shuffle`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        Positions among all the samples seen.
    support_vectors_ : samples
        Empty if precomputed.
    dual_coef_ : ndarray of shape (n_classes, n_support), or (1, n_support) for two classes
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The slopes of f. Only a linear kernel has them.
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    kernel_ : Kernel
    n_iter_ : int
        The passes made by the last call.
    """

    max_iter: int
    eta0: float
    shuffle: bool
    average: bool
    budget: int | None
    random_state: Any

    _parameter_constraints = KernelEstimator._parameter_constraints | {
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "eta0": [Interval(Real, 0, None, closed="neither")],
        "shuffle": ["boolean"],
        "average": ["boolean"],
        "budget": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        kernel: Any = "linear",
        *,
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        max_iter: int = 10,
        eta0: float = 1.0,
        shuffle: bool = True,
        average: bool = True,
        budget: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._set_arguments(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from scratch. `X` holds samples, or their kernel matrix if precomputed."""
        with self._fitting(X, y) as gram:
            labels = checked_labels(y, gram.shape[0])
            self._start(np.unique(labels))
            self._learn(gram, labels, self.max_iter, self.shuffle)
        return self

    @available_if(lambda self: not self._is_precomputed)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over more samples, in the order given. The first call settles the kernel.

        Parameters
        ----------
        X : samples
        y : array-like of shape (n_samples,)
        classes : array-like, optional
            All the labels that will ever occur. The first call needs it.
        """
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            with self._fitting(X, y) as gram:
                self._start(np.unique(checked_labels(classes, len(classes))))
                self._learn(gram, checked_labels(y, gram.shape[0]), 1, False)
            return self
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before: {self.classes_!r}.")
        with self._checked_parameters():
            new = self._checked_samples(self.kernel_, X, reset=False).copy()
            samples = Samples(joined_rows(self.support_vectors_, new.data), "X")
            self._learn(Gram(self.kernel_, samples), checked_labels(y, len(new)), 1, False)
        return self

    def _start(self, classes: Array) -> None:
        self.classes_ = classes
        columns = one_against_rest(np.empty(0, np.intp), len(classes))
        self._coef, self._coef_lag = columns, columns
        self._bias, self._bias_lag = np.zeros((2, columns.shape[1]))
        self._visits = self._n_seen = 0
        self.support_: Indices = np.empty(0, np.intp)

    def _learn(self, gram: Gram, labels: Array, passes: int, shuffle: bool) -> None:
        """The matrix is of the old support vectors, then the new samples."""
        if not (known := np.isin(labels, self.classes_)).all():
            unknown = np.unique(labels[~known])
            raise ValueError(f"y has the labels {unknown!r}, which are not in classes.")
        old, new = len(self._coef), len(labels)
        signs = one_against_rest(np.searchsorted(self.classes_, labels), len(self.classes_))
        zeros = np.zeros_like(signs)
        coef, lag = (np.vstack([part, zeros]) for part in (self._coef, self._coef_lag))
        state = State(coef, lag, self._bias.copy(), self._bias_lag.copy(), self._visits)
        random = check_random_state(self.random_state if shuffle else None)  # seeding is slow

        def next_order() -> Indices:
            return old + (random.permutation(new) if shuffle else np.arange(new))

        all_signs = np.vstack([np.zeros_like(self._coef), signs])
        self.n_iter_ = train(gram.operator(), state, all_signs, next_order, passes, self.budget)

        kept = np.flatnonzero(state.is_support)
        self._coef, self._coef_lag = state.coef[kept], state.coef_lag[kept]
        self._bias, self._bias_lag, self._visits = state.bias, state.bias_lag, state.visits
        self.support_ = np.concatenate([self.support_, self._n_seen + np.arange(new)])[kept]
        self._n_seen += new
        self._keep("support_vectors_", gram.y.take(kept[:0] if self._is_precomputed else kept))
        lateness = self.average / self._visits
        self.dual_coef_ = self.eta0 * (self._coef - lateness * self._coef_lag).T
        self.intercept_ = self.eta0 * (self._bias - lateness * self._bias_lag)

    def _function(self) -> Expansion:
        def make() -> Expansion:
            support = self._kept("support_vectors_")
            return Expansion(self.kernel_, support, self.dual_coef_.T, self.intercept_)

        return self._derived("function", ["support_vectors_", "dual_coef_", "intercept_"], make)

    @property
    def coef_(self) -> Array:
        """The slopes of f, under a linear kernel."""
        check_is_fitted(self)
        self._follow_kernel()
        return linear_coefficients(self._function())

    def decision_function(self, X: Any) -> Array:
        """Return f(x) for each class, or only for the second of two."""
        gram = self._query_gram(X, "support_vectors_", getattr(self, "support_", None))
        scores = as_output(self._function()(gram), gram)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the greatest f(x)."""
        return best_class(self.decision_function(X), self.classes_)
