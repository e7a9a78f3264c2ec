"""Vectors in feature space, as combinations of samples."""

import copy
import itertools
import math
from numbers import Real
from typing import Any, Self

import numpy as np

from mercer._data.containers import column_names
from mercer._data.floats import checked_vector
from mercer._data.samples import Samples
from mercer._data.weights import checked_weights
from mercer._formula.separation import ROUNDING
from mercer._matrix.distances import non_negative, self_similarities
from mercer._matrix.gram import Form, Gram
from mercer._runtime.formats import State, Versioned
from mercer._types import Array
from mercer.geometry._common import Term, between, centering_form, in_precision_of, squared_norms
from mercer.kernels._door import admit

_OWN_SAMPLES = "the vector's X"


class DualVector(Versioned):
    """The vector w = sum_i coef_i phi(x_i) in a kernel's feature space.

    Vectors of one kernel add and subtract, and numbers multiply and divide them. ``w @ u`` is
    their inner product. Nothing stores a kernel matrix.

    Parameters
    ----------
    X : samples
        They are copied.
    coef : array-like of shape (len(X),)
    kernel : Kernel, str or callable
    **params
        Parameters for a name or a function.

    Attributes
    ----------
    kernel : Kernel
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def __init__(self, X: Any, coef: Any, *, kernel: Any, **params: Any) -> None:
        self.kernel, (samples,) = admit(kernel, params, {"X": X}, at_least=1)
        # A copied function would no longer equal its original.
        if self.kernel == (own := copy.deepcopy(self.kernel)):
            self.kernel = own
        samples, coef = samples.copy(), checked_vector(coef, "coef", len(samples), "X")
        samples.name = _OWN_SAMPLES
        self._terms: list[Term] = [(samples, coef[:, None])]

    def _state(self) -> State:
        terms = [(x.data, coef) for x, coef in self._terms]
        names = next(filter(None, (x.columns for x, _ in self._terms)), None)
        return {"kernel": self.kernel, "terms": terms, "columns": names}

    def _restore(self, state: State) -> None:
        self.kernel = state["kernel"]
        self._terms = [
            (Samples(data, _OWN_SAMPLES, column_names(data) or state.get("columns")), coef)
            for data, coef in state["terms"]
        ]

    def __repr__(self) -> str:
        return f"<DualVector of {sum(len(x) for x, _ in self._terms)} samples, {self.kernel!r}>"

    def __add__(self, other: "DualVector") -> Self:
        if not isinstance(other, DualVector):
            return NotImplemented
        self._require_same_space(other)
        terms = list(self._terms)
        for y, addend in other._terms:
            # Coefficients of the same samples cancel exactly, where their kernel sums would not.
            place = next((k for k, (x, _) in enumerate(terms) if _are_same(x, y)), None)
            if place is None:
                terms.append((y, addend))
            else:
                terms[place] = terms[place][0], terms[place][1] + addend
        return self._with(terms)

    def __mul__(self, factor: float) -> Self:
        if not isinstance(factor, Real):
            return NotImplemented
        if not math.isfinite(factor):
            raise ValueError(f"A dual vector's factor must be finite, not {factor}.")
        return self._with([(x, float(factor) * coef) for x, coef in self._terms])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / float(divisor))

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: "DualVector") -> Self:
        return self + -other

    def __matmul__(self, other: "DualVector") -> float:
        if not isinstance(other, DualVector):
            return NotImplemented
        self._require_same_space(other)
        form = Form.PLAIN if self._form(0) is Form.PLAIN else other._form(0)
        return math.fsum(
            between(self.kernel, x, y).formula_operator(form).forms(left, right)[0]
            for (x, left), (y, right) in itertools.product(self._terms, other._terms)
        )

    def norm(self) -> float:
        """Return |w| = sqrt(a'K a). The distance between two vectors is ``(w - u).norm()``."""
        form = self._form(0)
        square = squared_norms(self.kernel, self._terms, form)
        gram = Gram(self.kernel, self._terms[0][0])
        return math.sqrt(non_negative(square, gram, form, self._magnitude(form))[0])

    def project(self, X: Any) -> Array:
        """Return <w, phi(x)> = sum_i coef_i k(x_i, x) for each sample of `X`."""
        x = self._queries(X)
        return in_precision_of(self._products(x, Form.PLAIN), x)

    def distances(self, X: Any) -> Array:
        """Return |phi(x) - w| for each sample of `X`."""
        x, form = self._queries(X), self._form(1)
        gram = Gram(self.kernel, x)
        own = self_similarities(gram, form)
        squares = own - 2 * self._products(x, form)
        squares += squared_norms(self.kernel, self._terms, form)
        scale = np.abs(own).max(initial=0) + self._magnitude(form)
        return in_precision_of(np.sqrt(non_negative(squares, gram, form, scale)), x)

    def variance(self, X: Any) -> float:
        """Return the variance of <w, phi(x)> over `X`: for a unit w, the variance along it."""
        x = self._queries(X)
        x.require_count(1)
        return float(self._products(x, self._form(0)).var())

    def _queries(self, X: Any) -> Samples:
        x = self.kernel._samples(X, "X")
        for y, _ in self._terms:
            self.kernel._require_comparable(x, y)
        return x

    def _with(self, terms: list[Term]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _terms=terms)
        return twin

    def _require_same_space(self, other: "DualVector") -> None:
        if self.kernel is not other.kernel and self.kernel != other.kernel:
            raise ValueError(f"The vectors' kernels differ: {self.kernel!r} and {other.kernel!r}.")
        for (x, _), (y, _) in itertools.product(self._terms, other._terms):
            self.kernel._require_comparable(x, y)

    def _form(self, total: float) -> Form:
        """If the coefficients have this sum, the origin drops out, as it does in centering."""
        coef = np.concatenate([coef for _, coef in self._terms])
        has_sum = abs(coef.sum() - total) <= ROUNDING * np.abs(coef).sum()
        return centering_form(self.kernel, [x for x, _ in self._terms]) if has_sum else Form.PLAIN

    def _products(self, x: Samples, form: Form) -> Array:
        total = np.zeros(len(x))
        for y, coef in self._terms:
            total += Gram(self.kernel, x, y).formula_operator(form) @ coef[:, 0]
        return total

    def _magnitude(self, form: Form) -> float:
        """What |w|^2 would be if nothing in it cancelled."""
        length = 0.0
        for x, coef in self._terms:
            sized = Form.FOR_CENTERING if form is Form.DISTANCES else form
            own = self_similarities(Gram(self.kernel, x), sized)
            length += np.abs(coef[:, 0]) @ np.sqrt(np.abs(own))
        return length**2


def center_of_mass(X: Any, *, kernel: Any, sample_weight: Any = None, **params: Any) -> DualVector:
    """Return the mean of phi(x) over the samples.

    Parameters
    ----------
    X : samples
    kernel : Kernel, str or callable
    sample_weight : array-like of shape (len(X),), optional
    **params
        Parameters for a name or a function.

    Returns
    -------
    DualVector
    """
    kernel, (x,) = admit(kernel, params, {"X": X}, at_least=1)
    weights = checked_weights(sample_weight, len(x))
    weights /= weights.max()
    return DualVector(x, weights / weights.sum(), kernel=kernel)


def _are_same(x: Samples, y: Samples) -> bool:
    if isinstance(x.data, np.ndarray) and x.data.dtype != object:
        return isinstance(y.data, np.ndarray) and np.array_equal(x.data, y.data)
    is_text = isinstance(x.data, list) and all(isinstance(item, str | bytes) for item in x.data)
    return x is y or (is_text and isinstance(y.data, list) and x.data == y.data)
