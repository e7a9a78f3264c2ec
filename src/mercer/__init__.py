"""Fast, accurate kernel methods on a CPU."""

from mercer import kernels
from mercer._centering import center, normalize
from mercer._config import config_context, get_config, set_config, show_config
from mercer._gram import gram
from mercer._operator import GramOperator
from mercer._exports_learning import *  # noqa: F403

__all__ = [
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
