"""Features and weights as arrays of `decimal` numbers, for sums that cancel past float64."""

import contextlib
import decimal
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mercer._formula.features import Features
from mercer._matrix.features import FeatureMatrix
from mercer._types import Array

NUMBER_BYTES = 200  # of a number with 100 digits, and its place in an array
SPARE_DIGITS = 40  # beyond those that a problem's condition can take
_BAND_MULTIPLICATIONS = 200_000  # NumPy hears no Ctrl-C inside one operation
_HARMLESS_CANCELLATION = 100  # the size of a sum's terms over its own


def digits(count: int) -> contextlib.AbstractContextManager[Any]:
    """A context with this precision, whatever the program's own settings."""
    return decimal.localcontext(
        decimal.Context(
            count, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[]
        )
    )


def decimals(values: Any) -> Array:
    """A dense array of the same values, in the precision of the context."""
    values = values.toarray() if sparse.issparse(values) else values
    convert = np.frompyfunc(decimal.getcontext().create_decimal_from_float, 1, 1)
    return np.asarray(convert(np.asarray(values, float)))


def bands(count: int, row_multiplications: float) -> Iterator[slice]:
    step = max(1, int(_BAND_MULTIPLICATIONS / max(row_multiplications, 1)))
    return (slice(first, first + step) for first in range(0, count, step))


def _digits_beyond(weights: Array) -> contextlib.AbstractContextManager[Any]:
    return digits(SPARE_DIGITS + max(len(weight.as_tuple().digits) for weight in weights.flat))


def mixed(weights: Array, mixing: Array) -> Array:
    """Weights @ mixing, with all the digits of the weights."""
    with _digits_beyond(weights):
        return np.asarray(weights @ decimals(mixing))


def mend_products(
    values: Array, features: Features, weights: Array, origin: Features | None, offset: Any
) -> None:
    """Compute (features - origin) weights + offset anew, in the rows where `values` cancelled."""
    sizes, magnitudes = np.empty(values.shape), np.abs(weights.astype(float))
    with np.errstate(over="ignore", invalid="ignore"):
        for band, rows in FeatureMatrix(features).bands():
            sizes[band] = abs(rows) @ magnitudes
        if origin is not None:
            sizes += abs(origin.rows(slice(None))) @ magnitudes
    cancelled = np.flatnonzero((sizes / _HARMLESS_CANCELLATION > np.abs(values)).any(axis=1))
    with _digits_beyond(weights):
        constant = decimals(np.atleast_1d(offset))
        if origin is not None:
            constant = constant - origin.rows(slice(None), decimals) @ weights
        for band in bands(len(cancelled), weights.size):
            values[cancelled[band]] = features.rows(cancelled[band], decimals) @ weights + constant
