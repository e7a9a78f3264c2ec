"""Checked targets and labels, and the coding of classes."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel

from mercer._data.containers import as_targets, gathered, require_unmasked
from mercer._data.floats import as_floats
from mercer._types import Array, Indices


def checked_targets(y: Any, count: int) -> Array:
    _require_y(y)
    options = {"accept_sparse": False, "ensure_2d": False, "ensure_all_finite": True}
    targets: Array = as_floats(gathered(y), "y", **options).astype(float, copy=False)
    _require_length(targets, count)
    return targets


def checked_labels(y: Any, count: int) -> Array:
    _require_y(y)
    labels: Array = as_targets(y)
    if not _are_plain_labels(labels):
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels := column_or_1d(labels, warn=True))
    _require_length(labels, count)
    return labels


def checked_indicators(y: Any, count: int) -> Array | None:
    """A column of 0 and 1 for each label, if a sample may have several. Else None."""
    _require_y(y)
    table = as_targets(y.toarray() if sparse.issparse(y) else y)
    if table.ndim != 2 or table.shape[1] < 2 or not is_multilabel(table):
        return None
    _require_length(table, count)
    if not np.isin(table, (-1, 1) if table.min() < 0 else (0, 1)).all():
        raise ValueError(
            f"A y of several columns must hold 0 and 1, or -1 and 1, not {np.unique(table)}."
        )
    return np.asarray(table > 0, int)


def _are_plain_labels(y: Any) -> bool:
    """Whole numbers and text pass scikit-learn's checks, which take longer than a small fit."""
    if type(y) is not np.ndarray or y.ndim != 1:
        return False
    if y.dtype.kind == "f":
        return bool(np.isfinite(y).all() and (y == y.round()).all())
    return y.dtype.kind in "biuU"


def _require_y(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    require_unmasked(y, "y")


def _require_length(y: Array, count: int) -> None:
    if not y.ndim:
        raise ValueError(f"y must have a value for each of the {count} samples, not be one number.")
    if len(y) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count} and {len(y)}.")


def one_against_rest(codes: Indices, n_classes: int) -> Array:
    """Columns of +1 and -1: one for each class, or only for the second of two."""
    if n_classes < 2:
        raise ValueError("A classifier needs at least 2 classes, but y has only 1 class.")
    return np.where(codes[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def best_class(scores: Array, classes: Array) -> Array:
    best: Array = classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
    return best
