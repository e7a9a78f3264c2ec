"""Opens the pickles of earlier releases. Nothing else knows how those were laid out.

Format 1 (releases 0.1 and 0.2) differs in three ways. `GramOperator` and the classes of `geometry`
name private modules. And models with an intercept or a centre hold a constant that goes with that
release's formula for centering, which `_centering_formula` therefore keeps. And two kinds of input
were read differently, so their kernels are rewritten to give the same values.
"""

import copy
import dataclasses
import functools
import sys
import types
from typing import Any, NamedTuple

import numpy as np

from mercer import _matrix, geometry, kernels
from mercer._api.operator import GramOperator
from mercer._data.samples import Samples
from mercer._data.tables import as_list
from mercer._formula.expression import Expression, constant
from mercer._formula.pair import Pair
from mercer._matrix.gram import Gram
from mercer._matrix.tiled import Tiled
from mercer._models.kmeans.centres import anchor_terms, first_members
from mercer._models.pca.fit import dual_axes
from mercer._runtime.formats import UPGRADES, State, is_built_in
from mercer._types import Array
from mercer.estimators._discriminant import KernelDiscriminantAnalysis
from mercer.estimators._kmeans import KernelKMeans
from mercer.estimators._pca import KernelPCA
from mercer.estimators._ridge import RidgeModel
from mercer.kernels._algebra.arithmetic import Binary
from mercer.kernels._algebra.input_maps import InputMap
from mercer.kernels._custom import Precomputed
from mercer.kernels._structured.trees import TreeKernel

_ROOT_LABEL = b""  # which no tree of text has


class _StoredSamples(NamedTuple):
    data: Any
    name: str


class _StoredMatrix(NamedTuple):
    kernel: kernels.Kernel
    x: _StoredSamples
    y: _StoredSamples
    single: bool
    for_centering: bool
    offsets: Any


def _from_format_1(kind: type, state: State) -> State:
    if issubclass(kind, GramOperator):
        matrix: _StoredMatrix = state["_matrix"]
        return {
            "kernel": matrix.kernel,
            "X": matrix.x.data,
            "Y": None if matrix.x is matrix.y else matrix.y.data,
            "is_centered": matrix.offsets is not None,
            "is_transposed": state["_is_transposed"],
        }
    if issubclass(kind, geometry.DualVector):
        return {"kernel": state["kernel"], "terms": [(x.data, coef) for x, coef in state["_terms"]]}
    if issubclass(kind, kernels.Gaussian) and (state["gamma"], state["sigma"]) != (None, None):
        return state | {"relative_gamma": 1.0}  # it was ignored beside them
    if issubclass(kind, InputMap | Binary):
        _keep_frames_for_weights(kind, state)
    if "kernel_" in state:
        _keep_unlabelled_roots(state)
        for base, upgrade in _FITTED_MODELS.items():
            if issubclass(kind, base):
                upgrade(state)
    return state


def _keep_frames_for_weights(kind: type, state: State) -> None:
    """Beside or under a kernel that takes any samples, `weighted` gave its function those."""

    def rewritten(kernel: kernels.Kernel) -> kernels.Kernel:
        if not kernel.requires_vector_input:  # it has been through this already
            return kernel
        kernel.__dict__.update({name: rewritten(part) for name, part in kernel._parts.items()})
        if isinstance(kernel, kernels.Weighted):
            return kernel.kernel * kernels.Constant(1.0, "fixed").weighted(kernel.f)
        return kernel

    whole: kernels.Kernel = object.__new__(kind)
    whole.__dict__.update(state)
    if not whole.requires_vector_input:
        state.update(
            {
                name: rewritten(copy.deepcopy(part))
                for name, part in whole._parts.items()
                if _holds(part, kernels.Weighted)
            }
        )


def _holds(kernel: kernels.Kernel, kind: type) -> bool:
    return isinstance(kernel, kind) or any(_holds(part, kind) for part in kernel._parts.values())


def _keep_unlabelled_roots(state: State) -> None:
    """A model that was trained on nested trees with such roots goes on counting them."""

    def rewritten(kernel: kernels.Kernel, pair: Pair) -> kernels.Kernel:
        if isinstance(kernel, TreeKernel):
            return kernel.compose(label_roots) if any(map(_is_wrapped, as_list(pair.x))) else kernel
        pair = kernel._map(pair) if isinstance(kernel, InputMap) else pair
        return dataclasses.replace(
            kernel,
            **{
                name: rewritten(part, pair)
                for name, part in kernel._parts.items()
                if _holds(part, TreeKernel)
            },
        )

    kept = state.keys() & {"X_fit_", "support_vectors_", "components_"}
    if kept and _holds(state["kernel_"], TreeKernel):
        samples = Samples(state[kept.pop()], "the training data")
        state["kernel_"] = rewritten(state["kernel_"], Pair(samples, samples))


def _is_wrapped(tree: Any) -> bool:
    if not isinstance(tree, list | tuple):
        return False
    label, *children = [tree.label(), *tree] if hasattr(tree, "label") else tree
    return isinstance(label, str) and not label and len(children) == 1


def label_roots(trees: Any) -> list[Any]:
    """Upgraded models name this function in their pickles, so it must stay here."""
    trees = as_list(Samples(trees, "X"))
    return [(_ROOT_LABEL, tree[-1]) if _is_wrapped(tree) else tree for tree in trees]


def _ridge(state: State) -> None:
    coef, offset = state["dual_coef_"], state.pop("_offset")
    state["_has_intercept"] = offset is not None
    if offset is None:
        state["_expansion"] = _plain(np.ravel(state["intercept_"]))
    else:
        state["_expansion"] = _anchored(
            state, "X_fit_", coef.reshape(len(coef), -1), np.ravel(offset)
        )


def _discriminant(state: State) -> None:
    state["_expansion"] = _anchored(state, "X_fit_", state["dual_coef_"], state.pop("_offset"))


def _pca(state: State) -> None:
    coef = dual_axes(state["eigenvalues_"], state["eigenvectors_"])
    state["_expansion"] = _anchored(state, "X_fit_", coef, -state.pop("_means") @ coef)
    offset = state.pop("_inverse_offset", None)
    if "dual_coef_" in state:
        state["_inverse_expansion"] = _anchored(
            state, "X_transformed_fit_", state["dual_coef_"], offset
        )


def _kmeans(state: State) -> None:
    state["_squares"], state["_anchors"] = state.pop("_center_norms"), None
    if not isinstance(state["kernel_"], Precomputed):
        coef = state["dual_coef_"]
        state["_anchors"] = anchors = first_members(coef)
        matrix = _old_matrix(_gram(state, "X_fit_"))
        state["_squares"] = state["_squares"] + anchor_terms(matrix, coef, anchors)


_FITTED_MODELS = {
    RidgeModel: _ridge,
    KernelDiscriminantAnalysis: _discriminant,
    KernelPCA: _pca,
    KernelKMeans: _kmeans,
}


def _plain(offset: Array) -> State:
    return {"offset": offset, "anchor": None, "weights": None}


def _anchored(state: State, samples: str, coef: Array, offset: Array) -> State:
    """An expansion by its values at one sample, from the constant of the old formula."""
    if isinstance(state["kernel_"], Precomputed):
        return _plain(offset)
    gram = _gram(state, samples)
    anchor = gram.typical_samples()[:1]
    values = _old_matrix(gram).block(anchor, None).multiply(coef)[0] + offset
    return _plain(values) | {"anchor": int(anchor[0])}


def _gram(state: State, samples: str) -> Gram:
    return Gram(state["kernel_"], Samples(state[samples], "the training data"))


def _old_matrix(gram: Gram) -> Tiled:
    return Tiled(gram.kernel, functools.partial(_centering_formula, gram.kernel), gram.x, gram.y)


def _centering_formula(kernel: kernels.Kernel, pair: Pair) -> Expression:
    """`formula_for_centering` as format 1 had it. A user's own is taken to be unchanged."""
    owner = next(base for base in type(kernel).__mro__ if "formula_for_centering" in vars(base))
    if not is_built_in(owner):
        return kernel.formula_for_centering(pair)
    match kernel:
        case kernels.Linear():
            return -0.5 * pair.squared_distance()
        case kernels.Polynomial(degree=1):
            gamma = 1 / pair.n_features if kernel.gamma is None else kernel.gamma
            return -0.5 * pair.squared_distance(gamma)
        case kernels.Bilinear():
            return -0.5 * kernel._squared_distance(pair)
        case kernels.Constant():
            return constant(0)
        case kernels.Sum():
            return _centering_formula(kernel.k1, pair) + _centering_formula(kernel.k2, pair)
        case (
            kernels.Product(k1=kernels.Constant(c=c), k2=other)
            | kernels.Product(k1=other, k2=kernels.Constant(c=c))
        ):
            return c * _centering_formula(other, pair)
        case InputMap():
            return _centering_formula(kernel.kernel, kernel._map(pair))
    return kernel.formula(pair)


def _provide(module: str, **members: Any) -> None:
    """Lets `pickle` find names in a module that is gone."""
    sys.modules[module] = types.ModuleType(module)
    vars(sys.modules[module]).update(members)


UPGRADES[1] = _from_format_1
_provide("mercer._operator", GramOperator=GramOperator)
_provide("mercer._samples", Samples=_StoredSamples)
_provide("mercer.geometry._spectrum", Validity=geometry.Validity)
vars(_matrix)["KernelMatrix"] = _StoredMatrix
