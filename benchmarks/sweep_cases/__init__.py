"""What the sweep times: each public function and method, beside what a user would write."""

from . import estimators, geometry, matrices
from .table import CASES

__all__ = ["CASES", "estimators", "geometry", "matrices"]
