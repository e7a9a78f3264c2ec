"""The base of all kernels."""

import dataclasses
import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import kernels as sklearn_kernels

from mercer._data.containers import as_parameter
from mercer._data.samples import Identity, Samples, require_same_names, result_type
from mercer._engine.source import Source
from mercer._formula.expression import Expression, constant, minimum, select
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._formula.separation import ROUNDING, Separation, without_noise
from mercer._runtime import sweeps
from mercer._runtime.formats import Versioned, is_built_in
from mercer._types import Array, Definiteness
from mercer.kernels._domains import Domain
from mercer.kernels._tuning import Tunable

if TYPE_CHECKING:
    from collections.abc import Callable

_SCALARS = frozenset({type(None), bool, int, float, str})
_ABOUT_THE_FORMULA = (
    "definiteness",
    "stationary",
    "is_stationary",
    "unit_diagonal",
    "formula_for_centering",
    "_centers_plainly",
    "normalized_formula",
    "log_diagonal",
    "feature_distance_formula",
    "_normalized_distance",
    "_diagonal_gap",
    "_separation",
    "_explicit_features",
)
_SAFE_LOG = 300  # squares of numbers whose logarithms are within this stay inside float64


@dataclass_transform(eq_default=False)
class Kernel(Versioned, Tunable):
    """A symmetric function of two samples.

    A subclass lists its parameters as dataclass fields and their `domains`, and defines `formula`
    and `definiteness`. It computes nothing itself.
    """

    domains: ClassVar[dict[str, Domain]] = {}
    # The two shortcuts below must hold for all parameters and samples.
    stationary: ClassVar[bool] = False
    unit_diagonal: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_built_in(cls) and not _has_built_in(cls, "formula"):
            # What a built-in parent knows about its own formula need not hold for this one.
            for name in _ABOUT_THE_FORMULA:
                if _has_built_in(cls, name):
                    setattr(cls, name, vars(Kernel)[name])
        dataclasses.dataclass(cls, eq=False, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        domain = self.domains.get(name)
        if name == "theta" and (domain is None or np.ndim(value)):
            # scikit-learn's vector of hyperparameters, and not Wave's parameter.
            super().__setattr__(name, value)
            return
        if domain is not None and type(value) not in _SCALARS:
            # A NumPy float32 would drag the formula's constants down to its own precision.
            value = as_parameter(value)
        if domain is not None and not domain.contains(value):
            kind = type(self).__name__
            raise ValueError(f"{kind}'s {name} must be {domain.description}, not {value!r}.")
        self.__dict__[name] = value.item() if isinstance(value, np.generic) else value

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        """Say what holds for every Gram matrix of this kernel.

        Parameters
        ----------
        n_features : int, optional
            Some kernels are valid only in few dimensions. None asks about any number.

        Returns
        -------
        {"positive", "conditional", "indefinite"}
            Positive semidefinite, that after centering, or neither for certain.
        """
        return "indefinite"

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """Compute the matrix of k(x, y) for x in `X` and y in `Y`.

        Parameters
        ----------
        X : samples
        Y : samples, optional
            `X` if None. The result is then exactly symmetric.
        eval_gradient : bool
            Also return the derivatives by the logarithms of the hyperparameters.

        Returns
        -------
        ndarray of shape (len(X), len(Y))
            float32 if all the input is, and else float64.
        ndarray of shape (len(X), len(Y), len(theta))
            Only with `eval_gradient`.
        """
        pair = self._pair(X, Y)
        if eval_gradient:
            return self._with_gradient(pair, np.dtype(result_type(pair.x, pair.y)))
        return self._entries(pair)

    def _entries(self, pair: Pair) -> Array:
        dtype = result_type(pair.x, pair.y)
        return sweeps.entries(pair.compile(self.formula(pair), self, dtype is np.float32), dtype)

    def diag(self, X: Any) -> Array:
        """Compute k(x, x) for each x in `X`, in linear time."""
        pair = self._pair(X, None)
        return sweeps.narrowed(self._diagonal(pair), result_type(pair.x))

    def is_stationary(self) -> bool:
        """Say whether k(x, y) depends on x - y alone."""
        return self.stationary

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, those of inner kernels too, as ``k1__gamma``."""
        params = {name: vars(self)[name] for name in self.__match_args__}
        for name, inner in list(params.items()) if deep else ():
            if isinstance(inner, sklearn_kernels.Kernel):
                params |= {f"{name}__{key}": value for key, value in inner.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, with those of inner kernels written as ``k1__gamma``."""
        # A new inner kernel must be in place before its own parameters are set.
        for key in sorted(params, key=len):
            super().set_params(**{key: params[key]})
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _same(vars(self)[name], vars(other)[name]) for name in self.__match_args__
        )

    def __repr__(self) -> str:
        shown = [
            f"{field.name}={vars(self)[field.name]!r}"
            for field in dataclasses.fields(self)
            if field.default is dataclasses.MISSING
            or not _same(vars(self)[field.name], field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    # Algebra. Its classes derive from this one, so they are imported on use.

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    def __add__(self, other: Any) -> "Kernel":
        return _combine("Sum", self, other)

    def __radd__(self, other: Any) -> "Kernel":
        return self if _same(other, 0) else _combine("Sum", other, self)

    def __mul__(self, other: Any) -> "Kernel":
        return _combine("Product", self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return _combine("Product", other, self)

    def __pow__(self, exponent: int) -> "Kernel":
        return _build("Exponentiation", self, exponent)

    def exp(self) -> "Kernel":
        """Return the kernel exp(k(x, y))."""
        return _build("Exp", self)

    def normalized(self) -> "Kernel":
        """Return the kernel k(x, y) / sqrt(k(x, x) k(y, y)), which is 0 where k(x, x) is."""
        return _build("Normalized", self)

    def weighted(self, f: "Callable[[Any], Any]") -> "Kernel":
        """Return the kernel f(x) k(x, y) f(y). `f` maps all samples to a number for each."""
        return _build("Weighted", self, f)

    def compose(self, phi: "Callable[[Any], Any]") -> "Kernel":
        """Return the kernel k(phi(x), phi(y)). `phi` maps all samples to as many new ones."""
        return _build("Composed", self, phi)

    def on(self, columns: Any) -> "Kernel":
        """Return this kernel on some columns: positions, names, a mask or a slice."""
        return _build("OnColumns", self, columns)

    def scaled(self, length_scale: Any) -> "Kernel":
        """Return the kernel k(x / l, y / l), with one length scale l or one for each feature."""
        return _build("Scaled", self, length_scale)

    # Other forms of the formula, which some kernels can write without overflow or cancellation.

    def formula_for_centering(self, pair: Pair) -> Expression:
        """Express k(x, y) + f(x) + f(y), for any f that suits: centering removes it."""
        return self.formula(pair)

    def normalized_formula(self, pair: Pair) -> Expression:
        """Express k(x, y) / sqrt(k(x, x) k(y, y))."""
        if self.unit_diagonal:
            return self.formula(pair)
        return self.formula(pair) * pair.outer_product(*self._normalizers(pair))

    def log_diagonal(self, own: Pair) -> Array:
        """Compute log k(x, x) for a collection paired with itself, if the kernel is positive."""
        return -2 * np.where((inverse := self._normalizers(own)[0]) > 0, logarithm(inverse), np.inf)

    def feature_distance_formula(self, pair: Pair) -> Expression:
        """Express k(x, x) + k(y, y) - 2 k(x, y). Override it where that need not cancel."""
        if self.unit_diagonal:
            return without_noise(2 - 2 * self.formula(pair), 2 * ROUNDING)
        left, right = pair.per_sample(
            (self._cache_key, "centering diagonal"),
            lambda own: sweeps.diagonal(own.compile(self.formula_for_centering(own), self)),
        )
        squares = pair.outer_sum(left, right) - 2 * self.formula_for_centering(pair)
        return without_noise(squares, pair.outer_sum(ROUNDING * abs(left), ROUNDING * abs(right)))

    def _diagonal_gap(self, pair: Pair) -> Expression:
        """k(x, x) - k(y, y)."""
        if self.unit_diagonal or self.is_stationary():
            return constant(0)
        left, right = self._diagonals(pair)
        return pair.outer_sum(left, -right)

    def _separation(self, pair: Pair) -> Separation:
        squared = self.feature_distance_formula(pair)
        if self.unit_diagonal:
            return Separation.at_level(squared)
        left, right = self._diagonals(pair)
        return Separation(squared, self._diagonal_gap(pair), pair.outer_sum(left / 2, right / 2))

    def _normalized_distance(self, pair: Pair) -> Expression:
        """`feature_distance_formula` of the normalised kernel."""
        if self.unit_diagonal:
            return self.feature_distance_formula(pair)
        normalized = self.normalized_formula
        ones = pair.per_sample(
            (self._cache_key, "normalised diagonal"),
            lambda own: sweeps.diagonal(own.compile(normalized(own), self)),
        )
        plain = without_noise(pair.outer_sum(*ones) - 2 * normalized(pair), 2 * ROUNDING)
        if self.definiteness() != "positive" or not self._has_moderate_diagonals(pair):
            return plain
        # Of the step from one sample to the other, normalising removes the change in length.
        inverses = self._normalizers(pair)
        lengths = [np.divide(1, side, out=np.ones(len(side)), where=side > 0) for side in inverses]
        scaling, squared = pair.outer_product(*inverses), self.feature_distance_formula(pair)
        stretch = self._diagonal_gap(pair) / pair.outer_sum(*lengths)
        near = without_noise(squared - stretch**2, ROUNDING * squared) * scaling
        return select(minimum(1 - squared * scaling, scaling), near, plain)

    def _has_moderate_diagonals(self, pair: Pair) -> bool:
        try:
            logs = self._log_diagonals(pair)
        except ValueError:  # they overflow, which the normalised kernel need not
            return False
        return are_moderate(logs, _SAFE_LOG)

    def _diagonals(self, pair: Pair) -> tuple[Array, Array]:
        return pair.per_sample((self._cache_key, "diagonal"), self._diagonal)

    def _log_diagonals(self, pair: Pair) -> tuple[Array, Array]:
        return pair.per_sample((self._cache_key, "log diagonal"), self.log_diagonal)

    def _explicit_features(self, pair: Pair) -> Features | None:
        """phi(x) for `pair.x`, such that k(x, y) = phi(x).phi(y) for each y of `pair.y`.

        Stored models hold a weight for each feature, so their order is part of the stored format.
        """
        return None

    @property
    def _centers_plainly(self) -> bool:
        """Whether the formula for centering is sure to be the plain one."""
        return type(self).formula_for_centering is Kernel.formula_for_centering

    @property
    def _cache_key(self) -> tuple[Any, ...]:
        """Stands for the kernel with its present parameters, in a cache."""
        values = vars(self).values()
        return type(self), *[v if type(v) in _SCALARS else _parameter_cache_key(v) for v in values]

    def _normalizers(self, pair: Pair) -> tuple[Array, Array]:
        return pair.per_sample(
            (self._cache_key, "inverse norms"),
            lambda own: sweeps.inverse_roots(self._diagonal(own), f"The diagonal of {self!r}"),
        )

    @property
    def _parts(self) -> dict[str, "Kernel"]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Kernel)}

    @property
    def _reads_objects(self) -> bool:
        """Whether a sample is a whole object, so that a list of tokens is no row of features."""
        return any(part._reads_objects for part in self._parts.values())

    @property
    def _reads_positions(self) -> bool:
        """Whether the order of a table's columns matters."""
        if parts := self._parts:
            return any(part._reads_positions for part in parts.values())
        return not self._reads_objects

    @property
    def _needs_labels(self) -> bool:
        """Whether it has parameters to learn from an estimator's classes."""
        return any(part._needs_labels for part in self._parts.values())

    def _learnt(self, own: Pair, labels: Array, weights: Array) -> Self:
        """A copy with those parameters, from a collection paired with itself."""
        parts = {name: part for name, part in self._parts.items() if part._needs_labels}
        learnt = {name: part._learnt(own, labels, weights) for name, part in parts.items()}
        return dataclasses.replace(self, **learnt)

    def _samples(self, data: Any, name: str) -> Samples:
        return Samples.check(data, name, self.requires_vector_input)

    def _collections(self, inputs: dict[str, Any]) -> list[Samples]:
        """Each input as samples that may be compared with the others."""
        collections = [self._samples(data, name) for name, data in inputs.items()]
        for first, second in itertools.combinations(collections, 2):
            self._require_comparable(first, second)
        return collections

    def _require_comparable(self, x: Samples, y: Samples) -> None:
        if self.requires_vector_input:
            _ = Pair(x, y).n_features
        if x.columns != y.columns and self._reads_positions:
            require_same_names(x, y)

    def _pair(self, X: Any, Y: Any) -> Pair:
        x = y = self._samples(X, "X")
        if Y is not None and Y is not X:
            self._require_comparable(x, y := self._samples(Y, "Y"))
        return Pair(x, y)

    def _diagonal(self, pair: Pair) -> Array:
        source: Source = pair.compile(self.formula(pair), self)
        return np.ones(source.n_rows) if self.unit_diagonal else sweeps.diagonal(source)


class Positive(Kernel):
    """A kernel whose Gram matrices are all positive semidefinite."""

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        return "positive"


def _has_built_in(cls: type, name: str) -> bool:
    return is_built_in(next(base for base in cls.__mro__ if name in vars(base)))


def are_moderate(logs: tuple[Array, Array], limit: float) -> bool:
    """Whether each logarithm is within the limit, or is that of 0."""
    return all(((abs(side) < limit) | (side == -np.inf)).all() for side in logs)


def logarithm(values: Any) -> Array:
    """It is -inf at 0, with no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))


def _parameter_cache_key(value: Any) -> Hashable:
    if type(value) is tuple and _SCALARS.issuperset(map(type, value)):
        return value
    return value._cache_key if isinstance(value, Kernel) else Identity(value)


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if sparse.issparse(a) or sparse.issparse(b):
        return bool(np.shape(a) == np.shape(b) and not (a != b).sum())
    if isinstance(a, np.ndarray | list | tuple) or isinstance(b, np.ndarray | list | tuple):
        return np.array_equal(a, b)
    return bool(np.all(a == b))


def _build(name: str, *arguments: Any) -> Kernel:
    from mercer import kernels

    kernel: Kernel = getattr(kernels, name)(*arguments)
    return kernel


def _combine(name: str, *operands: Any) -> Kernel:
    """One of scikit-learn's own kernels makes the result scikit-learn's too."""
    parts = [
        part if isinstance(part, sklearn_kernels.Kernel) else _build("Constant", part)
        for part in operands
    ]
    if all(isinstance(part, Kernel) for part in parts):
        joined: Any = _build(name, *parts)
        return cast(Kernel, joined._shallow())
    foreign: Kernel = getattr(sklearn_kernels, name)(*parts)
    return foreign
