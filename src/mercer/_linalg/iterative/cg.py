"""Block preconditioned conjugate gradients (O'Leary, 1980)."""

from collections.abc import Callable

import numpy as np

from mercer._linalg.solver import BLOCK
from mercer._matrix.arrays import matmul
from mercer._types import Array

Map = Callable[[Array], Array]


class NotConvergedError(np.linalg.LinAlgError):
    pass


class ConjugateGradients:
    """Solves A X = B for a positive definite A, one product a `step`.

    The columns share one search space, which random columns fill up to `BLOCK`. New directions are
    made conjugate to as many old ones as `history` allows, so rounding, or a preconditioner in
    float32, does not slow convergence.
    """

    def __init__(self, multiply: Map, precondition: Map, targets: Array, history: int) -> None:
        self._multiply, self._precondition = multiply, precondition
        size, self._count = targets.shape
        extra = np.random.default_rng(0).standard_normal((size, -self._count % BLOCK))
        self._residuals = np.hstack([targets, extra])
        self._solution = np.zeros_like(self._residuals)
        width = self._residuals.shape[1]
        self._directions, self._images = np.zeros((2, max(history // width, 2) * width, size))
        self.n_steps = 0
        self._prepare()

    @property
    def solution(self) -> Array:
        return self._solution[:, : self._count]

    @property
    def residuals(self) -> Array:
        return self._residuals[:, : self._count]

    @property
    def energies(self) -> Array:
        """Estimates of each error's A-norm."""
        products = np.einsum("ij,ij->j", self.residuals, self._search[:, : self._count])
        return np.asarray(np.sqrt(np.abs(products)))

    def step(self) -> None:
        """Raises LinAlgError if A shows itself to be indefinite."""
        width = self._residuals.shape[1]
        directions, images = self._known()
        block = _orthonormal(self._search - matmul(directions.T, matmul(images, self._search)))
        images = self._multiply(block)
        energies, rotation = np.linalg.eigh(matmul(block.T, images))
        if len(energies) and energies[0] < -1e-9 * energies[-1]:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        useful = energies > 1e-15 * energies.max(initial=0)
        rotation = rotation[:, useful] / np.sqrt(energies[useful])
        block, images = matmul(block, rotation), matmul(images, rotation)
        first = self.n_steps * width % len(self._directions)
        for store, new in (self._directions, block), (self._images, images):
            store[first : first + width] = 0
            store[first : first + new.shape[1]] = new.T
        self.n_steps += 1
        self._advance()

    def _known(self) -> tuple[Array, Array]:
        count = min(self.n_steps * self._residuals.shape[1], len(self._directions))
        return self._directions[:count], self._images[:count]

    def _advance(self) -> None:
        # Along the old directions too: no later one could undo what rounding left in them.
        directions, images = self._known()
        lengths = matmul(directions, self._residuals)
        self._solution += matmul(directions.T, lengths)
        self._residuals -= matmul(images.T, lengths)
        self._prepare()

    def _prepare(self) -> None:
        norms = _norms(self._residuals)
        self._search = self._precondition(self._residuals / norms) * norms


def _norms(block: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->j", block, block))
    return np.where(norms > 0, norms, 1)


def _orthonormal(block: Array) -> Array:
    """Nearly orthonormal columns with the same span. Targets may well depend on each other."""
    block = block / _norms(block)
    squares, rotation = np.linalg.eigh(matmul(block.T, block))
    independent = squares > 1e-14 * squares[-1]
    return matmul(block, rotation[:, independent] / np.sqrt(squares[independent]))
