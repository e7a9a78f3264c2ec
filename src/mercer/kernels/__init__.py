"""Kernel objects, which combine with ``+``, ``*`` and ``**``."""

from mercer.kernels import formulas
from mercer.kernels._algebra import Constant, Product, Sum
from mercer.kernels._base import Kernel
from mercer.kernels._bilinear import Bilinear
from mercer.kernels._categorical import Bayesian, Overlap
from mercer.kernels._compact import Circular, Spherical
from mercer.kernels._coordinatewise import Anova, BSpline, Spline, Wavelet

# Pickles of models look up the last three here.
from mercer.kernels._custom import Custom, Foreign, PerPair, Precomputed  # noqa: F401
from mercer.kernels._diffusion import Diffusion
from mercer.kernels._dot import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from mercer.kernels._growing import Log, Multiquadric, Power
from mercer.kernels._histogram import AdditiveChi2, Chi2, HistogramIntersection
from mercer.kernels._input_maps import Composed, OnColumns, Scaled
from mercer.kernels._oscillating import Bessel, Periodic, Wave
from mercer.kernels._radial import Exponential, Gaussian, Laplacian, Matern
from mercer.kernels._random_walk import RandomWalk
from mercer.kernels._rational import Cauchy, InverseMultiquadric, RationalQuadratic, StudentT
from mercer.kernels._strings import AllSubsequences, GapWeighted, Spectrum
from mercer.kernels._trees import AllSubtrees, CoRootedSubtrees
from mercer.kernels._weisfeiler_lehman import WeisfeilerLehman
from mercer.kernels._wrappers import Exp, Exponentiation, Normalized, Weighted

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
