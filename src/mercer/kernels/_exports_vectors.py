from mercer.kernels import formulas
from mercer.kernels._bilinear import Bilinear
from mercer.kernels._categorical import Bayesian, Overlap
from mercer.kernels._compact import Circular, Spherical
from mercer.kernels._coordinatewise import Anova, BSpline, Spline, Wavelet
from mercer.kernels._dot import Tanimoto
from mercer.kernels._growing import Log, Multiquadric, Power
from mercer.kernels._histogram import HistogramIntersection
from mercer.kernels._oscillating import Bessel, Periodic, Wave
from mercer.kernels._rational import Cauchy, InverseMultiquadric, RationalQuadratic, StudentT

__all__ = [
    "Anova",
    "BSpline",
    "Bayesian",
    "Bessel",
    "Bilinear",
    "Cauchy",
    "Circular",
    "HistogramIntersection",
    "InverseMultiquadric",
    "Log",
    "Multiquadric",
    "Overlap",
    "Periodic",
    "Power",
    "RationalQuadratic",
    "Spherical",
    "Spline",
    "StudentT",
    "Tanimoto",
    "Wave",
    "Wavelet",
    "formulas",
]
