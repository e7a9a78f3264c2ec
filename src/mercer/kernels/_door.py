"""The one way in for a public function's kernel and samples."""

from collections.abc import Sequence
from typing import Any

from mercer._data.samples import Samples
from mercer.kernels._base import Kernel
from mercer.kernels._gamma import gamma_by_rule
from mercer.kernels._names import as_kernel


def admit(
    kernel: Any,
    params: dict[str, Any],
    inputs: dict[str, Any],
    *,
    at_least: int = 0,
    pooled: bool = False,
) -> tuple[Kernel, Sequence[Samples]]:
    """The kernel object, and each of the `inputs` as samples that may be compared with the others.

    A rule for gamma reads the last of them, which stands for the training samples, or all of them
    if they are `pooled`.
    """
    rule = params.get("gamma") if has_gamma_rule(kernel, params) else None
    made = as_kernel(kernel, params if rule is None else params | {"gamma": None})
    collections = made._collections(inputs)
    for samples in collections if at_least else ():
        samples.require_count(at_least)
    if rule is not None:
        made.set_params(gamma=gamma_by_rule(rule, made, collections[0 if pooled else -1 :]))
    return made, collections


def admit_pair(
    kernel: Any, params: dict[str, Any], X: Any, Y: Any
) -> tuple[Kernel, Samples, Samples]:
    """As `admit`. If `Y` is None or `X` itself, the two collections are one object."""
    made, sides = admit(kernel, params, {"X": X} if Y is None or Y is X else {"X": X, "Y": Y})
    return made, sides[0], sides[-1]


def has_gamma_rule(kernel: Any, params: dict[str, Any]) -> bool:
    return isinstance(kernel, str) and isinstance(params.get("gamma"), str)
