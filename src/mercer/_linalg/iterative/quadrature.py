"""A log-determinant from products alone, by stochastic Lanczos quadrature.

See Ubaru, Chen and Saad (2017), and for its form on conjugate gradients, Gardner et al. (2018).
With a preconditioner P, log det A = log det P + tr log(P^-1/2 A P^-1/2). Probes z from N(0, P)
estimate that trace without bias, and the coefficients of conjugate gradients on z give the
tridiagonal matrix of Lanczos's method.
"""

import numpy as np
from scipy import linalg

from mercer._linalg.iterative.cg import Map, NotConvergedError
from mercer._linalg.precondition.base import Preconditioner
from mercer._linalg.solver import Estimate
from mercer._types import Array

_PROBES = 32
_SQUARED_RESIDUAL = 1e-8  # as a share of the first. The quadrature's error falls as quickly
_MAX_STEPS = 2000


def log_determinant(multiply: Map, preconditioner: Preconditioner) -> Estimate:
    """The probes are the same in every call."""
    residuals = preconditioner.sample(np.random.default_rng(0), _PROBES)
    directions = preconditioner.solve(residuals)
    squares = first_squares = _dots(residuals, directions)
    lengths, ratios = np.zeros((2, _MAX_STEPS, _PROBES))
    n_steps, active = np.zeros(_PROBES, np.intp), np.arange(_PROBES)
    for step in range(_MAX_STEPS):
        images = multiply(directions)
        if not ((curvatures := _dots(directions, images)) > 0).all():
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        lengths[step, active] = squares / curvatures
        residuals = residuals - lengths[step, active] * images
        search = preconditioner.solve(residuals)
        ratios[step, active] = (new_squares := _dots(residuals, search)) / squares
        n_steps[active] += 1
        goes_on = new_squares > _SQUARED_RESIDUAL * first_squares[active]
        directions = (search + ratios[step, active] * directions)[:, goes_on]
        residuals, squares, active = residuals[:, goes_on], new_squares[goes_on], active[goes_on]
        if not len(active):
            break
    else:
        raise NotConvergedError(f"The log-determinant has not converged in {_MAX_STEPS} steps.")
    means = [_mean_logarithm(lengths[:m, k], ratios[: m - 1, k]) for k, m in enumerate(n_steps)]
    # A whitened probe's direction is uniform, so its length is replaced by the expected one.
    traces = len(residuals) * np.array(means)
    error = float(traces.std(ddof=1) / np.sqrt(_PROBES))
    return Estimate(preconditioner.log_determinant() + float(traces.mean()), error)


def _dots(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _mean_logarithm(lengths: Array, ratios: Array) -> float:
    """The first entry of log T, for the tridiagonal T that these coefficients stand for."""
    diagonal = 1 / lengths + np.append(0, ratios / lengths[:-1])
    values, vectors = linalg.eigh_tridiagonal(diagonal, np.sqrt(ratios) / lengths[:-1])
    return float(vectors[0] ** 2 @ np.log(values))
