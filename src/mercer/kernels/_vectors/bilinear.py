"""The dot product under a matrix."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from mercer._data.floats import as_floats
from mercer._data.rows import Rows
from mercer._data.samples import Identity
from mercer._formula import features
from mercer._formula.expression import Expression
from mercer._formula.features import Features
from mercer._formula.pair import Pair
from mercer._runtime.execution import serial_blas
from mercer._types import Array
from mercer.kernels._base import Positive
from mercer.kernels._domains import Domain
from mercer.kernels._vectors.dot import Linear, cosine


def _factor(A: Any) -> Array | None:
    """R with R'R = A. None unless A is symmetric and positive semidefinite within its rounding."""
    A = as_floats(A.toarray() if sparse.issparse(A) else A, "A", ensure_all_finite=True)
    if A.shape[0] != A.shape[1]:
        return None
    units = _units(A.diagonal())
    balanced = A / units / units[:, None]
    with serial_blas:
        upper, pivots, rank, _ = dpstrf((balanced + balanced.T) / 2)
        factor = np.zeros((max(rank, 1), len(A)))
        factor[:rank, pivots - 1] = np.triu(upper[:rank])
        residual = abs(factor.T @ factor - balanced).max()
    return factor * units if residual <= (1e-5 if A.itemsize == 4 else 1e-10) else None


def _units(diagonal: Array) -> Array:
    """Powers of two that bring A's diagonal near 1, so that the features' units do not matter."""
    return np.asarray(np.ldexp(1.0, np.frexp(diagonal)[1] // 2))


def _unique_root(factor: Array, A: Any) -> Array:
    """The symmetric root, in those units. Stored weights must not depend on a choice of pivots."""
    units = _units(np.asarray(A.diagonal() if sparse.issparse(A) else np.diag(A), float))
    with serial_blas:
        _, values, axes = np.linalg.svd(factor / units, full_matrices=False)
        return np.asarray(axes.T * values @ axes * units)


def _less(rows: Rows, origin: Array) -> Array:
    return np.asarray(rows.values - origin + (0 if rows.remainders is None else rows.remainders))


class Bilinear(Positive):
    """k(x, y) = x'Ay.

    Parameters
    ----------
    A : array-like of shape (n_features, n_features)
        Symmetric and positive semidefinite.
    """

    A: Any

    domains = {
        "A": Domain(
            "a symmetric, positive semidefinite matrix",
            lambda A: len(np.shape(A)) == 2 and _factor(A) is not None,
        )
    }

    def formula(self, pair: Pair) -> Expression:
        return self._whitened(pair).dot()

    def formula_for_centering(self, pair: Pair) -> Expression:
        return -0.5 * self._squared_distance(pair)

    def _squared_distance(self, pair: Pair) -> Expression:
        """(x - y)' A (x - y)."""
        pair = pair.with_scales_applied()
        rows = pair.y.root.rows
        if not (rows.is_sparse or pair.x.rows.is_sparse) and len(rows.values):
            # An offset goes before the product can round the differences away.
            origin = rows.dense(8)[0]
            _ = pair.n_features
            pair = pair.mapped(("less", origin.tobytes()), lambda s: _less(s.rows, origin))
        return self._whitened(pair).squared_distance().in_double()

    def normalized_formula(self, pair: Pair) -> Expression:
        return cosine(self._whitened(pair))

    def _explicit_features(self, pair: Pair) -> Features | None:
        factor = self._root(pair)
        root = pair.y.shared((Identity(self.A), "unique"), lambda _: _unique_root(factor, self.A))
        return features.Mixed(features.coordinates(pair), root.T)

    def _root(self, pair: Pair) -> Array:
        if pair.n_features != (size := np.shape(self.A)[0]):
            raise ValueError(f"{pair.x.name} has {pair.n_features} features, but A has {size}.")
        root = pair.y.shared((Identity(self.A), "factor"), lambda _: _factor(self.A))
        if root is None:
            raise ValueError("Bilinear's A has been changed, and is no longer valid.")
        return root

    def _whitened(self, pair: Pair) -> Pair:
        root = self._root(pair)
        return pair.mapped((Identity(self.A), "whitened"), lambda s: Linear()(s.rows.values, root))
