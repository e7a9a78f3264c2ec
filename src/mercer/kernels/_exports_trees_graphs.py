"""The public kernels on trees and graphs."""

from mercer.kernels._diffusion import Diffusion
from mercer.kernels._random_walk import RandomWalk
from mercer.kernels._trees import AllSubtrees, CoRootedSubtrees
from mercer.kernels._weisfeiler_lehman import WeisfeilerLehman

__all__ = ["AllSubtrees", "CoRootedSubtrees", "Diffusion", "RandomWalk", "WeisfeilerLehman"]
