"""Kernel objects, which combine with ``+``, ``*`` and ``**``."""

# Pickles of models look these up here.
from mercer.kernels._algebra import (
    Constant,
    Exp,
    Exponentiation,
    Normalized,
    Product,
    Sum,
    Weighted,
)
from mercer.kernels._base import Kernel
from mercer.kernels._custom import Custom, Foreign, PerPair, Precomputed  # noqa: F401
from mercer.kernels._dot import Cosine, Linear, Polynomial, Sigmoid
from mercer.kernels._histogram import AdditiveChi2, Chi2
from mercer.kernels._input_maps import Composed, OnColumns, Scaled
from mercer.kernels._radial import Exponential, Gaussian, Laplacian, Matern
from mercer.kernels._exports_strings import *  # noqa: F403
from mercer.kernels._exports_trees_graphs import *  # noqa: F403
from mercer.kernels._exports_vectors import *  # noqa: F403

__all__ = [
    "AdditiveChi2",
    "Chi2",
    "Composed",
    "Constant",
    "Cosine",
    "Custom",
    "Exp",
    "Exponential",
    "Exponentiation",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Normalized",
    "OnColumns",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "Weighted",
]
