"""Computations in a kernel's feature space, on samples of any kind.

`kernel` is a kernel object, one of scikit-learn's names or a function of two samples, and further
keywords are the parameters of a name or a function.
"""

from mercer.geometry._dependence import alignment, alignment_test, hsic, hsic_test
from mercer.geometry._discrepancy import mmd_test, squared_mmd
from mercer.geometry._permutations import PermutationTest
from mercer.geometry._points import centered_kernel, distances, norms, total_variance
from mercer.geometry._validity import Validity, explicit_features, validity
from mercer.geometry._vectors import DualVector, center_of_mass

__all__ = [
    "DualVector",
    "PermutationTest",
    "Validity",
    "alignment",
    "alignment_test",
    "center_of_mass",
    "centered_kernel",
    "distances",
    "explicit_features",
    "hsic",
    "hsic_test",
    "mmd_test",
    "norms",
    "squared_mmd",
    "total_variance",
    "validity",
]
