"""Type names shared by all layers."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.intp]

# "conditional" is positive semidefinite after centering. "indefinite" promises nothing.
Definiteness = Literal["positive", "conditional", "indefinite"]
