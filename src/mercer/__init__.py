"""Fast, accurate kernel methods on a CPU."""

from mercer import kernels
from mercer._centering import center, normalize
from mercer._config import config_context, get_config, set_config, show_config
from mercer._gram import gram
from mercer._operator import GramOperator
from mercer._exports_learning import *  # noqa: F403
from mercer.estimators._nystroem import Nystroem
from mercer.estimators._pca import KernelPCA
from mercer.estimators._perceptron import KernelPerceptron
from mercer.estimators._ridge import KernelRidge, KernelRidgeClassifier
from mercer.estimators._ridge_cv import KernelRidgeCV

__all__ = [
    "KernelPCA",
    "KernelPerceptron",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "Nystroem",
    "GramOperator",
    "center",
    "config_context",
    "get_config",
    "gram",
    "kernels",
    "normalize",
    "set_config",
    "show_config",
]
