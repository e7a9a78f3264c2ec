"""Types shared by all layers."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.intp]

EPSILON = float(np.finfo(float).eps)  # the gap between 1 and the next float64

# "conditional" is positive semidefinite after centering. "indefinite" promises nothing.
Definiteness = Literal["positive", "conditional", "indefinite"]
