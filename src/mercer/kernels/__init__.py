"""Kernel objects, which combine with ``+``, ``*`` and ``**``."""

from mercer.kernels import formulas
from mercer.kernels._algebra.arithmetic import Constant, Product, Sum
from mercer.kernels._algebra.input_maps import Composed, OnColumns, Scaled
from mercer.kernels._algebra.wrappers import Exp, Exponentiation, Normalized, Weighted
from mercer.kernels._base import Kernel

# Pickles of models look up the last three here.
from mercer.kernels._custom import Custom, Foreign, PerPair, Precomputed  # noqa: F401
from mercer.kernels._structured.diffusion import Diffusion
from mercer.kernels._structured.random_walk import RandomWalk
from mercer.kernels._structured.strings import AllSubsequences, GapWeighted, Spectrum
from mercer.kernels._structured.trees import AllSubtrees, CoRootedSubtrees
from mercer.kernels._structured.weisfeiler_lehman import WeisfeilerLehman
from mercer.kernels._vectors.bilinear import Bilinear
from mercer.kernels._vectors.categorical import Bayesian, Overlap
from mercer.kernels._vectors.compact import Circular, Spherical
from mercer.kernels._vectors.coordinatewise import Anova, BSpline, Spline, Wavelet
from mercer.kernels._vectors.dot import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from mercer.kernels._vectors.growing import Log, Multiquadric, Power
from mercer.kernels._vectors.histogram import AdditiveChi2, Chi2, HistogramIntersection
from mercer.kernels._vectors.oscillating import Bessel, Periodic, Wave
from mercer.kernels._vectors.radial import Exponential, Gaussian, Laplacian, Matern
from mercer.kernels._vectors.rational import (
    Cauchy,
    InverseMultiquadric,
    RationalQuadratic,
    StudentT,
)

__all__ = [
    "AdditiveChi2",
    "AllSubsequences",
    "AllSubtrees",
    "Anova",
    "BSpline",
    "Bayesian",
    "Bessel",
    "Bilinear",
    "Cauchy",
    "Chi2",
    "Circular",
    "CoRootedSubtrees",
    "Composed",
    "Constant",
    "Cosine",
    "Custom",
    "Diffusion",
    "Exp",
    "Exponential",
    "Exponentiation",
    "GapWeighted",
    "Gaussian",
    "HistogramIntersection",
    "InverseMultiquadric",
    "Kernel",
    "Laplacian",
    "Linear",
    "Log",
    "Matern",
    "Multiquadric",
    "Normalized",
    "OnColumns",
    "Overlap",
    "Periodic",
    "Polynomial",
    "Power",
    "Product",
    "RandomWalk",
    "RationalQuadratic",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Spherical",
    "Spline",
    "StudentT",
    "Sum",
    "Tanimoto",
    "Wave",
    "Wavelet",
    "Weighted",
    "WeisfeilerLehman",
    "formulas",
]
