"""The Gram matrix as a lazy Dask array."""

import copy
import math
import uuid
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes
from scipy import sparse

from mercer._api import centering
from mercer._data.containers import as_array
from mercer._data.floats import float_type
from mercer._data.tables import as_cells
from mercer._matrix.centering import centered_diagonals, mean_offsets
from mercer._matrix.dask import is_dask
from mercer._matrix.dask.task import in_task, prepared
from mercer._matrix.gram import Form, Gram
from mercer._types import Array
from mercer.kernels._base import Kernel
from mercer.kernels._door import admit, has_gamma_rule


def lazy_gram(
    kernel: Any, params: dict[str, Any], X: Any, Y: Any, center: bool, normalize: bool
) -> Any:
    """As `gram`. Only a rule for gamma reads the samples at once."""
    symmetric = Y is None or Y is X
    read = {"X": X} if symmetric else {"Y": Y}
    kernel = copy.deepcopy(admit(kernel, params, read if has_gamma_rule(kernel, params) else {})[0])
    if normalize and not center:
        kernel = kernel.normalized()
    is_table = (X if is_dask(X) else Y).ndim == 2
    x = _in_bands(kernel, X, "X", is_table)
    y = x if symmetric else _in_bands(kernel, Y, "Y", is_table)
    if kernel.requires_vector_input and x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} features, but Y has {y.shape[1]}.")
    dtype = np.result_type(float_type(x), float_type(y))
    rows, cols = (list(dask.core.flatten(side.__dask_keys__())) for side in (x, y))
    if not (len(x) and len(y)):
        return da.empty((len(x), len(y)), dtype=dtype)

    token = uuid.uuid4().hex
    name, whole, y_means = (f"{kind}-{token}" for kind in ("gram", "gram-samples", "gram-means"))
    tasks: dict[Any, Any] = {}
    edges = np.cumsum((0, *y.chunks[0])).tolist()
    if center:
        means = {band: (f"gram-band-means-{token}", i) for i, band in enumerate(rows + cols)}
        tasks |= {means[band]: (_means, whole, band) for band in rows}
        for j, band in enumerate(cols):
            tasks[means[band]] = partial(_own_means, slice(*edges[j : j + 2])), whole
        tasks[whole] = partial(_whole, kernel), cols
        tasks[y_means] = np.concatenate, [means[band] for band in cols]
    for i, j in np.ndindex(len(rows), len(cols)):
        on_diagonal = symmetric and i == j
        if symmetric and i > j:
            tasks[name, i, j] = np.transpose, (name, j, i)
        elif center:
            block = partial(
                _centered_block, dtype, normalize, slice(*edges[j : j + 2]), on_diagonal
            )
            tasks[name, i, j] = block, whole, y_means, rows[i], means[rows[i]]
        else:
            tasks[name, i, j] = partial(_plain_block, kernel, on_diagonal), rows[i], cols[j]
    graph = HighLevelGraph.from_collections(name, tasks, [x, y])
    return da.Array(graph, name, (x.chunks[0], y.chunks[0]), meta=np.empty((0, 0), dtype))


def _in_bands(kernel: Kernel, data: Any, name: str, is_table: bool) -> Any:
    """Chunks of whole samples: all of one length, as Zarr needs, and short enough for a block."""
    if not is_dask(data):
        data = kernel._samples(data, name).copy().data
        if isinstance(data, list) and is_table and not kernel._reads_objects:
            data = as_cells(data)
        elif isinstance(data, list):
            data = np.fromiter(data, object, len(data))
        elif not sparse.issparse(data):
            data = as_array(data)
        data = da.from_array(data, chunks=-1, asarray=False, name=False)
    if data.ndim != 2 and (kernel.requires_vector_input or not data.ndim):
        raise ValueError(f"{name} must be a 2D array of rows, but its shape is {data.shape}.")
    if math.isnan(data.size):
        data = data.copy().compute_chunk_sizes()
    longest = math.isqrt(parse_bytes(dask.config.get("array.chunk-size")) // 8)
    return data.rechunk((min(longest, max(1, *data.chunks[0])), *[-1] * (data.ndim - 1)))


def _plain_block(kernel: Kernel, on_diagonal: bool, x: Any, y: Any) -> Any:
    with in_task():
        # Equal chunks may be one object, which a kernel would take for the same samples.
        return kernel(x, None if on_diagonal else y.copy() if y is x else y)


# Centering. A kernel's formula for it may depend on all of Y, so each task has all of Y at hand.


def _whole(kernel: Kernel, bands: list[Any]) -> Gram:
    joined = sparse.vstack(bands) if sparse.issparse(bands[0]) else np.concatenate(bands)
    return Gram(kernel, kernel._samples(joined, "Y"))


def _against(whole: Gram, band: Any) -> Gram:
    return whole.between(whole.kernel._samples(band, "X"), whole.y)


def _means(whole: Gram, band: Any) -> Array:
    return _row_means(_against(whole, band))


def _own_means(rows: slice, whole: Gram) -> Array:
    return _row_means(whole.block(np.arange(rows.start, rows.stop), None))


def _row_means(gram: Gram) -> Array:
    with in_task():
        return prepared(gram, Form.FOR_CENTERING) @ np.full(len(gram.y), 1 / len(gram.y))


def _centered_block(
    dtype: Any,
    normalize: bool,
    cols: slice,
    on_diagonal: bool,
    whole: Gram,
    y_means: Array,
    band: Any,
    means: Array,
) -> Array:
    y_offsets, half_norm = mean_offsets(y_means)
    y, right = whole.y.take(np.arange(cols.start, cols.stop)), y_offsets[cols]
    block = whole.between(y if on_diagonal else _against(whole, band).x, y)
    offsets = right if on_diagonal else means - half_norm, right
    with in_task():
        values = prepared(block, Form.FOR_CENTERING, offsets).toarray(dtype)
        if normalize:
            diagonals = centered_diagonals(block, offsets, np.abs(y_offsets).max())
            centering.normalize(values, out=values, diagonals=diagonals)
    return values
