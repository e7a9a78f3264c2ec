"""The compiled steps of a symmetric eigendecomposition, on ordinary float64 arrays."""

from typing import NamedTuple

from mercer._engine.jobs import tridiagonal
from mercer._engine.source import Stored
from mercer._runtime import sweeps
from mercer._runtime.execution import run, serial_blas
from mercer._types import Array


class SecularRoots(NamedTuple):
    """Each root is its nearest pole plus an offset, so that its gap to every pole is accurate."""

    nearest: Array
    offsets: Array


def secular_roots(poles: Array, z: Array, rho: float) -> SecularRoots:
    """The eigenvalues of diag(poles) + rho z z', for 3 or more rising poles and a unit z."""
    job = run(tridiagonal.Secular(poles, z, rho))
    return SecularRoots(job.nearest, job.offsets)


def lapack_tridiagonal_eigenpairs(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    """The rising eigenvalues, and the vectors as rows. Ctrl-C waits for the one call."""
    with serial_blas:
        return tridiagonal.lapack_eigenpairs(diagonal, off_diagonal)


def reduce_rows(array: Array, count: int) -> Array:
    """Make that many rows of a symmetric array tridiagonal, and return their off-diagonal."""
    with serial_blas.lifted():
        return tridiagonal.reduce_rows(array, count)


def symmetric_product(array: Array, columns: Array) -> Array:
    """``array @ columns``, from the upper triangle of the array."""
    return sweeps.product(Stored(array, 8, True), columns)
