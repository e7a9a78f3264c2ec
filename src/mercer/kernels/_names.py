"""Turns whatever may stand for a kernel into a kernel object."""

import functools
from typing import Any

from sklearn.gaussian_process import kernels as sklearn_kernels

from mercer._data.containers import as_parameter
from mercer.kernels._base import Kernel
from mercer.kernels._custom import Custom, Foreign, PerPair
from mercer.kernels._vectors.dot import Cosine, Linear, Polynomial, Sigmoid
from mercer.kernels._vectors.histogram import AdditiveChi2, Chi2
from mercer.kernels._vectors.radial import Gaussian, Laplacian

# scikit-learn's names, and the parameters that it passes to each.
NAMED: dict[str, tuple[type[Kernel], tuple[str, ...]]] = {
    "additive_chi2": (AdditiveChi2, ()),
    "chi2": (Chi2, ("gamma",)),
    "cosine": (Cosine, ()),
    "laplacian": (Laplacian, ("gamma",)),
    "linear": (Linear, ()),
    "poly": (Polynomial, ("degree", "gamma", "coef0")),
    "polynomial": (Polynomial, ("degree", "gamma", "coef0")),
    "rbf": (Gaussian, ("gamma",)),
    "sigmoid": (Sigmoid, ("gamma", "coef0")),
}


@functools.lru_cache(maxsize=64, typed=True)
def _checked_parameters(name: str, **given: float) -> dict[str, Any]:
    """Checking them anew would take a fifth of a small call."""
    return dict(vars(NAMED[name][0](**given)))


def as_kernel(kernel: Any, params: dict[str, Any]) -> Kernel:
    """`params` go with a name or a function of two samples. None leaves a name's default."""
    if isinstance(kernel, str):
        if kernel not in NAMED:
            raise ValueError(f"kernel is {kernel!r}, but the names are {', '.join(NAMED)}.")
        kind, accepted = NAMED[kernel]
        if unknown := params.keys() - accepted:
            raise TypeError(
                f"The {kernel!r} kernel takes no parameter {', '.join(sorted(unknown))}."
            )
        given = {name: as_parameter(value) for name, value in params.items() if value is not None}
        if not all(isinstance(value, float | int) for value in given.values()):
            return kind(**given)
        made = object.__new__(kind)
        made.__dict__.update(_checked_parameters(kernel, **given))
        return made
    if isinstance(kernel, sklearn_kernels.Kernel):
        if params:
            raise TypeError(f"A kernel object holds its own parameters: set {list(params)} on it.")
        if isinstance(kernel, Kernel):
            return kernel
        return Custom(Foreign(kernel), vectors=bool(kernel.requires_vector_input))
    if isinstance(kernel, type) or not callable(kernel):
        raise TypeError(f"kernel must be a kernel object, a name or a function, not {kernel!r}.")
    return Custom(PerPair(kernel, params), vectors=False)
