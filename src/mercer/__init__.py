"""Fast, accurate kernel methods on a CPU."""

from mercer import _migration, geometry, kernels, testing  # noqa: F401
from mercer._api.centering import center, normalize
from mercer._api.gram import gram
from mercer._api.operator import GramOperator
from mercer._runtime.config import config_context, get_config, set_config, show_config
from mercer._runtime.formats import _new  # noqa: F401
from mercer.estimators._discriminant import KernelDiscriminantAnalysis
from mercer.estimators._kmeans import KernelKMeans
from mercer.estimators._nystroem import Nystroem
from mercer.estimators._pca import KernelPCA
from mercer.estimators._perceptron import KernelPerceptron
from mercer.estimators._ridge import KernelRidge, KernelRidgeClassifier
from mercer.estimators._ridge_cv import KernelRidgeCV

__all__ = [
    "GramOperator",
    "KernelDiscriminantAnalysis",
    "KernelKMeans",
    "KernelPCA",
    "KernelPerceptron",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "Nystroem",
    "center",
    "config_context",
    "geometry",
    "get_config",
    "gram",
    "kernels",
    "normalize",
    "set_config",
    "show_config",
    "testing",
]
