"""The tasks of one product on a cluster.

The cut into blocks and the order of each sum depend on the problem alone, so a product has the
same bits on any number of workers. Each graph holds its own vectors, so Dask can redo any task.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
import uuid
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from distributed import Client, worker_client

from mercer._data.samples import Samples
from mercer._matrix.dask.replicas import replica
from mercer._matrix.dask.task import in_task, prepared
from mercer._matrix.gram import Form, Gram
from mercer._matrix.operator import Operator
from mercer._runtime.pools import dask_worker
from mercer._types import Array, Indices

_configuring = threading.Lock()  # Dask's settings belong to the whole process


@dataclasses.dataclass
class Band:
    """Some samples of one side, by their positions, with their parts of the vectors."""

    positions: Indices | range
    offsets: Array | None
    values: Array | None

    def of(self, samples: Samples) -> Samples:
        at = self.positions
        return samples.take(np.arange(at.start, at.stop) if isinstance(at, range) else at)


@dataclasses.dataclass
class Recipe:
    """All that a worker needs to make a block from two bands."""

    names: tuple[str, ...]
    form: Form
    transposed: bool
    y_only: bool  # both sides come from the second collection

    def block(self, rows: Band, cols: Band | None) -> Operator:
        """With no `cols`, the symmetric block of `rows`."""
        whole = replica(self.names)
        x = rows.of(whole.y if self.y_only else whole.x)
        y = x if cols is None else cols.of(whole.y)
        left, right = rows.offsets, (cols or rows).offsets
        offsets = None if left is None or right is None else (left, right)
        return prepared(Gram(whole.kernel, x, y), self.form, offsets)


# Tasks. Each returns its terms of the result: one, or one for the rows and one for the columns.


def one_sided(recipe: Recipe, rows: Band, cols: Band | None = None) -> list[Array]:
    values = (rows if recipe.transposed else cols or rows).values
    assert values is not None
    with in_task():
        return [recipe.block(rows, cols).multiply(values, recipe.transposed)]


def two_sided(recipe: Recipe, rows: Band, cols: Band) -> list[Array]:
    assert rows.values is not None
    assert cols.values is not None
    with in_task():
        return list(recipe.block(rows, cols).both_products(cols.values, rows.values))


def normal(recipe: Recipe, rows: Band, cols: Band) -> list[Array]:
    assert rows.values is not None
    assert cols.values is not None
    with in_task():
        return [recipe.block(rows, cols).normal_product(cols.values, rows.values)]


def _total(sides: list[int], *results: list[Array]) -> Array:
    return functools.reduce(np.add, map(list.__getitem__, results, sides))


def _thread_given_up() -> contextlib.AbstractContextManager[Any]:
    """A task that waits for others must free its thread, which they may need."""
    return contextlib.nullcontext() if dask_worker() is None else worker_client()


class Graph:
    """The tasks of one product."""

    def __init__(self, client: Client, recipe: Recipe) -> None:
        self._client, self._recipe = client, recipe
        self._token = uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._terms: dict[int, list[tuple[Any, int]]] = collections.defaultdict(list)

    def _add(self, kind: str, task: Any) -> Any:
        key = f"{kind}-{self._token}", len(self._tasks)
        self._tasks[key] = task
        return key

    def bands(
        self, samples: Samples, offsets: Array | None, values: Array | None, count: int
    ) -> list[Any]:
        positions = range(len(samples)) if samples.index is None else samples.index
        edges = np.unique(np.arange(count + 1) * len(samples) // count).tolist()
        keys = []
        for part in itertools.starmap(slice, itertools.pairwise(edges)):
            vectors = (None if vector is None else vector[part] for vector in (offsets, values))
            keys.append(self._add("band", Band(positions[part], *vectors)))
        return keys

    def block(self, task: Callable[..., list[Array]], bands: list[Any], *targets: int) -> None:
        """`targets` are the bands of the result that the task's terms add to."""
        key = self._add("kernel-product", (functools.partial(task, self._recipe), *bands))
        for side, target in enumerate(targets):
            self._terms[target].append((key, side))

    def compute(self) -> Array:
        totals = []
        for target in sorted(self._terms):
            keys, sides = zip(*self._terms[target], strict=True)
            totals.append(self._add("sum", (functools.partial(_total, list(sides)), *keys)))
        # Dask warns of data in a graph, but vectors that were scattered would die with a worker.
        with (
            _configuring,
            dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}),
        ):
            futures = self._client.get(self._tasks, totals, sync=False)
        with _thread_given_up():
            return np.concatenate(self._client.gather(futures))
