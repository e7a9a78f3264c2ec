"""Lengths, distances and spread of samples in feature space."""

from typing import Any

import numpy as np

from mercer._data.samples import result_type
from mercer._matrix.centering import Center
from mercer._matrix.distances import checked_distances, non_negative
from mercer._matrix.gram import Form, Gram
from mercer._matrix.offset import Offset
from mercer._types import Array
from mercer.geometry._common import centering_form, in_precision_of
from mercer.kernels._door import admit, admit_pair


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
    kernel, (x,) = admit(kernel, params, {"X": X})
    gram = Gram(kernel, x)
    squares = gram.tiles().diagonal()
    return in_precision_of(
        np.sqrt(non_negative(squares, gram, Form.PLAIN, squares.max(initial=0))), x
    )


def distances(X: Any, Y: Any = None, *, kernel: Any, squared: bool = False, **params: Any) -> Array:
    """Compute |phi(x) - phi(y)| = sqrt(k(x, x) + k(y, y) - 2 k(x, y)) for all pairs.

    The kernels on vectors do without that difference, so close samples keep their accuracy.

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
    kernel, x, y = admit_pair(kernel, params, X, Y)
    return checked_distances(Gram(kernel, x, y), squared, result_type(x, y))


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
    kernel, (x,) = admit(kernel, params, {"X": X}, at_least=1)
    gram = Gram(kernel, x)
    matrix = gram.operator(centering_form(kernel, [x]))
    mean, diagonal = np.full((len(x), 1), 1 / len(x)), matrix.diagonal()
    variance = diagonal.mean() - matrix.forms(mean, mean)
    return float(non_negative(variance, gram, Form.FOR_CENTERING, np.abs(diagonal).mean())[0])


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
    sides = {"X": X} if Y is None or Y is X else {"X": X, "Y": Y}
    kernel, (*pair, z) = admit(kernel, params, sides | {"about": about})
    z.require_count(1)
    gram = Gram(kernel, pair[0], pair[-1])
    offsets = Center(Gram(kernel, z)).pair_offsets(gram)
    entries = Offset(gram.tiles(Form.FOR_CENTERING), *offsets).toarray()
    return in_precision_of(entries, *pair, z)
