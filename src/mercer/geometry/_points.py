"""Lengths, distances and spread of samples in feature space."""

import dataclasses
from typing import Any

import numpy as np

from mercer._data.samples import result_type
from mercer._matrix.distances import checked_distances, non_negative
from mercer._matrix.gram import KernelMatrix
from mercer._types import Array
from mercer.geometry._common import checked_samples, forms, in_precision_of
from mercer.kernels._names import as_kernel


def norms(X: Any, *, kernel: Any, **params: Any) -> Array:
    """Compute |phi(x)| = sqrt k(x, x) for each sample.

    Parameters
    ----------
    X : samples
    kernel : Kernel, str or callable
    **params
        Parameters for a name or a function.

    Returns
    -------
    ndarray of shape (len(X),)
    """
    kernel = as_kernel(kernel, params)
    x = kernel._samples(X, "X")
    matrix = KernelMatrix(kernel, x, x)
    squares = matrix.diagonal()
    return in_precision_of(np.sqrt(non_negative(squares, matrix, squares.max(initial=0))), x)


def distances(X: Any, Y: Any = None, *, kernel: Any, squared: bool = False, **params: Any) -> Array:
    """Compute |phi(x) - phi(y)| = sqrt(k(x, x) + k(y, y) - 2 k(x, y)) for all pairs.

    Parameters
    ----------
    X : samples
    Y : samples, optional
        `X` if None.
    kernel : Kernel, str or callable
    squared : bool
        Leave out the root.
    **params
        Parameters for a name or a function.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
    """
    kernel = as_kernel(kernel, params)
    pair = kernel._pair(X, Y)
    matrix = KernelMatrix(kernel, pair.x, pair.y).uncentered()
    return checked_distances(matrix, squared, result_type(pair.x, pair.y))


def total_variance(X: Any, *, kernel: Any, **params: Any) -> float:
    """Compute the mean squared distance to the centre of mass, trace(K) / n - 1'K1 / n^2.

    Parameters
    ----------
    X : samples
    kernel : Kernel, str or callable
    **params
        Parameters for a name or a function.

    Returns
    -------
    float
    """
    kernel = as_kernel(kernel, params)
    x = checked_samples(kernel, X, "X")
    matrix = KernelMatrix(kernel, x, x).uncentered()
    mean, diagonal = np.full((len(x), 1), 1 / len(x)), matrix.diagonal()
    variance = diagonal.mean() - forms(matrix, mean, mean)
    return float(non_negative(variance, matrix, np.abs(diagonal).mean())[0])


def centered_kernel(X: Any, Y: Any = None, *, about: Any, kernel: Any, **params: Any) -> Array:
    """Compute <phi(x) - m, phi(y) - m>, where m is the centre of mass of other samples z_i.

    That is k(x, y) - mean_i k(x, z_i) - mean_i k(y, z_i) + mean_ij k(z_i, z_j).

    Parameters
    ----------
    X : samples
    Y : samples, optional
        `X` if None.
    about : samples
        The z_i. Only the result is stored, however many they are.
    kernel : Kernel, str or callable
    **params
        Parameters for a name or a function.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
    """
    kernel = as_kernel(kernel, params)
    pair, z = kernel._pair(X, Y), checked_samples(kernel, about, "about")
    matrix = KernelMatrix(kernel, pair.x, pair.y).uncentered()
    mean = np.full((len(z), 1), 1 / len(z))
    half_norm = forms(dataclasses.replace(matrix, x=z, y=z), mean, mean) / 2
    left = dataclasses.replace(matrix, y=z) @ mean[:, 0] - half_norm
    right = left
    if not pair.symmetric:
        right = dataclasses.replace(matrix, x=pair.y, y=z) @ mean[:, 0] - half_norm
    entries = dataclasses.replace(matrix, offsets=(left, right)).toarray()
    return in_precision_of(entries, pair.x, pair.y, z)
