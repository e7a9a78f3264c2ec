"""Solvers that factor the whole matrix."""

import numpy as np

from mercer._linalg.dense.elimination import Elimination
from mercer._linalg.dense.symmetric import BYTES_PER_ENTRY, eigenpairs
from mercer._linalg.solver import Estimate, Solver, Tolerance, unreported
from mercer._matrix.arrays import matmul
from mercer._matrix.cholesky import Factor, factor_bytes
from mercer._matrix.operator import Operator
from mercer._matrix.scaled import scaled
from mercer._runtime.execution import Report
from mercer._runtime.memory import require_memory
from mercer._types import EPSILON, Array

# An eigenvalue of 0 comes out as up to so many roundings of the largest, or so many times the most
# negative one.
_EIGENVALUE_ROUNDINGS, _NEGATIVE_MARGIN = 3.5, 2.5


class CholeskySolver(Solver):
    """For a positive definite A."""

    name = "cholesky"

    def __init__(self, matrix: Operator, shift: Array, report: Report = unreported) -> None:
        super().__init__(matrix, shift)
        require_memory(
            factor_bytes(len(shift)),
            f"A Cholesky factor of {len(shift)} rows",
            'solver="cg" with alpha > 0 needs far less.',
        )
        self._factor = Factor(matrix, shift, report=report)

    @property
    def nbytes(self) -> float:
        return self._factor.nbytes

    def _solve(self, targets: Array, tolerance: Tolerance | None, report: Report) -> Array:
        return self._factor.solve(targets)

    def with_shift(self, shift: Array) -> Solver:
        return CholeskySolver(self.matrix, shift)

    def quadratic(self, columns: Array, ceilings: Array | None = None) -> Array:
        whitened = self._factor.forward(columns)
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))

    def log_determinant(self) -> Estimate:
        return Estimate(self._factor.log_determinant)


class _WeightedSolver(Solver):
    """Stores W^1/2 A W^1/2, in which a shift of alpha / weights is the same for every row."""

    name = "dense"

    def __init__(self, matrix: Operator, shift: Array, weights: Array) -> None:
        super().__init__(matrix, shift)
        self._weights, self._roots = weights, np.sqrt(weights)[:, None]

    @property
    def nbytes(self) -> float:
        return 8.0 * len(self.shift) ** 2

    def _array(self, bytes_per_entry: int) -> Array:
        size = len(self.shift)
        require_memory(
            bytes_per_entry * size * size,
            f"Solving a singular or indefinite system of {size} rows",
            "A larger alpha or a positive definite kernel needs far less.",
        )
        array = scaled(self.matrix, self._roots[:, 0]).toarray()
        array.flat[:: size + 1] += self.shift * self._weights
        return array

    def _unweighted(self, log_determinant: float) -> Estimate:
        return Estimate(log_determinant - float(np.log(self._weights).sum()))


class EliminationSolver(_WeightedSolver):
    """Gaussian elimination with partial pivoting, for an indefinite A."""

    def __init__(self, matrix: Operator, shift: Array, weights: Array) -> None:
        super().__init__(matrix, shift, weights)
        self._factors = Elimination(self._array(bytes_per_entry=16))

    def _solve(self, targets: Array, tolerance: Tolerance | None, report: Report) -> Array:
        return np.asarray(self._roots * self._factors.solve(self._roots * targets))

    def with_shift(self, shift: Array) -> Solver:
        return EliminationSolver(self.matrix, shift, self._weights)

    def log_determinant(self) -> Estimate:
        return self._unweighted(self._factors.log_determinant)


class SpectralSolver(_WeightedSolver):
    """Weighted least squares on the eigenvalues that stand above the rounding, for any A."""

    def __init__(self, matrix: Operator, shift: Array, weights: Array) -> None:
        super().__init__(matrix, shift, weights)
        self._values, self._vectors = eigenpairs(self._array(BYTES_PER_ENTRY))
        self.resolution = eigenvalue_noise(self._values)

    def _solve(self, targets: Array, tolerance: Tolerance | None, report: Report) -> Array:
        is_resolved = np.abs(self._values) > self.resolution
        inverses = np.divide(1, self._values, out=np.zeros(len(targets)), where=is_resolved)
        projections = matmul(self._vectors.T, self._roots * targets)
        return np.asarray(self._roots * matmul(self._vectors, inverses[:, None] * projections))

    def with_shift(self, shift: Array) -> Solver:
        return SpectralSolver(self.matrix, shift, self._weights)

    def log_determinant(self) -> Estimate:
        sizes = np.abs(self._values)
        is_singular = sizes.min() <= self.resolution
        return self._unweighted(-np.inf if is_singular else float(np.log(sizes).sum()))


def eigenvalue_noise(values: Array) -> float:
    """The size up to which a computed eigenvalue may really be 0."""
    rounding = EPSILON * np.abs(values).max()
    # Rounding spreads the zero eigenvalues to both sides, so the negative ones measure it.
    spread = -values[np.abs(values) <= len(values) * rounding].min(initial=0)
    return float(max(_NEGATIVE_MARGIN * spread, _EIGENVALUE_ROUNDINGS * rounding))
