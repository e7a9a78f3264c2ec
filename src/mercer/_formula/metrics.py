"""Chooses how to compute a metric: directly, through BLAS, or over sparse rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer._data.rows import Rows
from mercer._data.samples import Samples
from mercer._engine.simd import loops
from mercer._engine.simd.loops import Term
from mercer._engine.source import Source
from mercer._engine.sources.dense import Direct, Expanded, guard_ratio
from mercer._engine.sources.sparse import SparseMetric
from mercer._formula.expression import Expression, Input, suits_single
from mercer._runtime import rates
from mercer._runtime.sweeps import entries
from mercer._types import Array, Indices

_BLAS_FEATURES = {Term.SQUARED: rates.BLAS_DISTANCE_FEATURES, Term.DOT: rates.BLAS_DOT_FEATURES}
# Longer float32 sums could round past the contract.
MAX_SINGLE_FEATURES = 8192
# A sparse column goes to the dense loops when this share of its entries is filled.
DENSE_COLUMN_SHARE = 0.15
DENSE_COLUMN_ROWS = 256
DENSE_COLUMN_QUERIES = 8  # against fewer rows, the split costs more than it saves
_MAX_SUMMED_FEATURES = 2**20  # past this, the roundings of the loops' partial sums could pile up
_PROBE_ROWS = 64
_SORTED_AT_ONCE = 1 << 21


def metric(term: Term, x: Samples, y: Samples, scales: Array | None = None) -> Expression:
    """The sum of a term over the features. `scales` multiply the differences."""
    left, right = x.rows, y.rows
    needs_double = not (suits_single(left.magnitude) and suits_single(right.magnitude)) or (
        scales is not None and not (suits_single(scales.min()) and suits_single(scales.max()))
    )
    if left.is_sparse or right.is_sparse:
        return _sparse_metric(term, x, y, scales, needs_double)
    if left.values.shape[1] > _MAX_SUMMED_FEATURES:
        return _by_halves(term, x, y, scales)
    needs_double = needs_double or left.values.shape[1] > MAX_SINGLE_FEATURES
    return Expression(Input(lambda size: _dense_source(term, x, y, scales, size), needs_double))


def _by_halves(term: Term, x: Samples, y: Samples, scales: Array | None) -> Expression:
    def half(part: slice) -> Expression:
        def cut(root: Samples) -> Samples:
            return Samples.check(root.rows.take_columns(part), root.name, as_vectors=True)

        left, right = (side.derive(("half", part.start), cut) for side in (x, y))
        return metric(term, left, right, None if scales is None else scales[part])

    middle = x.rows.values.shape[1] // 2
    return half(slice(middle)) + half(slice(middle, None))


def _dense_source(term: Term, x: Samples, y: Samples, scales: Array | None, size: int) -> Source:
    left, right = x.rows.dense(size), y.rows.dense(size)
    if x is not y and left is right:
        right = right.view()
    narrow = None if scales is None else np.ascontiguousarray(scales, left.dtype)
    if (
        left.size * len(right) < rates.BLAS_MULTIPLICATIONS
        or term not in _BLAS_FEATURES
        or left.shape[1] < _BLAS_FEATURES[term][loops.isa]
        or min(len(left), len(right)) < 16
    ):
        return Direct(term, left, right, narrow)
    if term == Term.DOT:
        return Expanded(term, left, right)
    # A short side repays shifting the rows no better than few features repay the guard.
    is_thin = min(len(left), len(right)) < _BLAS_FEATURES[term][loops.isa]
    if is_thin or len(left) * len(right) < rates.BLAS_DISTANCE_PAIRS:
        return Direct(term, left, right, narrow)
    key = "centre", size, None if scales is None else scales.tobytes()
    centre = y.shared(key, lambda root: _expansion_centre(root.rows, scales, size))
    if centre is None:
        return Direct(term, left, right, narrow)
    return Expanded(term, left, right, narrow, centre)


def _expansion_centre(rows: Rows, scales: Array | None, size: int) -> Array | None:
    """A centre that outliers do not move. None if too many distances would cancel about it."""
    random = np.random.default_rng(0)
    count, features = rows.values.shape
    probe = rows.values[random.choice(count, min(count, _PROBE_ROWS), replace=False)].astype(float)
    distances = entries(Direct(Term.SQUARED, probe, probe, scales))
    if not np.isfinite(distances).all():
        return None
    central = probe[np.argsort(np.median(distances, axis=1))[: max(1, 3 * len(probe) // 4)]]
    # The jitter keeps equal columns from rounding all the same way in a long sum.
    centre = central.mean(axis=0) + random.uniform(-0.05, 0.05, features) * central.std(axis=0)
    norms = entries(Direct(Term.SQUARED, probe, centre[None], scales))
    cancelled = np.count_nonzero(distances <= guard_ratio(size) * (norms + norms.T)) - len(probe)
    return None if cancelled > 0.15 * distances.size else centre.astype(f"f{size}")


@dataclasses.dataclass(frozen=True)
class _Split:
    """Sparse rows as their well-filled columns, dense, and the rest."""

    head: Samples
    tail: Samples

    @classmethod
    def of(cls, samples: Samples, columns: Indices) -> "_Split":
        head, tail = samples.rows.csr.split(columns)
        return cls(Samples.check(head, samples.name, True), Samples.check(tail, samples.name, True))

    def take(self, index: Indices) -> "_Split":
        return _Split(self.head.take(index), self.tail.take(index))


def _sparse_metric(
    term: Term, x: Samples, y: Samples, scales: Array | None, needs_double: bool
) -> Expression:
    dense_part: Any = 0
    is_wide = min(len(x), len(y)) >= DENSE_COLUMN_QUERIES
    if is_wide and len(columns := y.shared("dense columns", _dense_columns)):
        key = "split", columns.tobytes()
        left, right = (side.derive(key, lambda root: _Split.of(root, columns)) for side in (x, y))
        dense_part = metric(
            term, left.head, right.head, None if scales is None else scales[columns]
        )
        x, y = left.tail, right.tail

    def source(size: int) -> Source:
        key = "own sums", term, None if scales is None else scales.tobytes()
        sums = None
        if term not in (Term.DOT, Term.MIN):
            sums = [
                s.derive(key, lambda root: root.rows.csr.own_sums(term, scales)) for s in (x, y)
            ]
        return SparseMetric(term, x.rows.csr, y.rows.csr, size, scales, sums)

    total: Expression = Expression(Input(source, needs_double)) + dense_part
    return total


def _dense_columns(samples: Samples) -> Indices:
    if len(samples) < DENSE_COLUMN_ROWS:
        return np.empty(0, np.intp)
    matrix, step = samples.rows.values, len(samples) // DENSE_COLUMN_ROWS
    if not samples.rows.is_sparse:
        filled = np.count_nonzero(probe := matrix[::step], axis=0)
        return np.flatnonzero(filled > DENSE_COLUMN_SHARE * len(probe))
    spans = zip(matrix.indptr[:-1:step].tolist(), matrix.indptr[1::step].tolist(), strict=True)
    rows = [matrix.indices[start:stop] for start, stop in spans]
    found = []
    for entries_in_range in _by_column_ranges(rows):
        columns, counts = np.unique(entries_in_range, return_counts=True)
        found.append(columns[counts > DENSE_COLUMN_SHARE * len(rows)])
    return np.concatenate(found, dtype=np.intp)


def _by_column_ranges(rows: list[Array]) -> Iterator[Array]:
    """The columns of sorted rows, in rising ranges small enough to sort between Ctrl-Cs."""
    parts = 1 + sum(map(len, rows)) // _SORTED_AT_ONCE
    if parts == 1:
        yield np.concatenate(rows)
        return
    sample = np.sort(np.concatenate([row[::parts] for row in rows]))
    bounds = sample[np.arange(1, parts) * len(sample) // parts]
    pieces = [np.split(row, row.searchsorted(bounds)) for row in rows]
    yield from map(np.concatenate, zip(*pieces, strict=True))
