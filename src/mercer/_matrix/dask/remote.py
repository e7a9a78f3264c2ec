"""A kernel matrix whose products are Dask graphs.

The cut into blocks and the order of each sum depend on the problem alone, so a product has the
same bits on any number of workers. Each graph holds its own vectors, so Dask can redo any task.
"""

import collections
import dataclasses
import functools
import itertools
import math
import uuid
from collections.abc import Callable
from typing import Any, ClassVar, Self

import dask
import numpy as np
from distributed import default_client

from mercer._data.samples import Samples
from mercer._matrix.dask.residents import Residents, resident
from mercer._matrix.dask.task import in_task
from mercer._matrix.gram import KernelMatrix
from mercer._types import Array, Indices

_LEAST_SECONDS = 0.02  # a product cheaper than this is done before a graph could come back
_BANDS = 4  # across a symmetric product of one second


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
    single: bool
    for_centering: bool
    transposed: bool
    y_only: bool  # both sides come from the second collection

    def block(self, rows: Band, cols: Band | None) -> KernelMatrix:
        """With no `cols`, the symmetric block of `rows`."""
        whole = resident(self.names)
        x = rows.of(whole.y if self.y_only else whole.x)
        y = x if cols is None else cols.of(whole.y)
        left, right = rows.offsets, (cols or rows).offsets
        offsets = None if left is None or right is None else (left, right)
        return KernelMatrix(whole.kernel, x, y, self.single, self.for_centering, offsets)


# Tasks. Each returns its terms of the result: one, or one for the rows and one for the columns.


def _one_sided(recipe: Recipe, rows: Band, cols: Band | None = None) -> list[Array]:
    values = (rows if recipe.transposed else cols or rows).values
    assert values is not None
    with in_task(block := recipe.block(rows, cols)):
        return [block.transposed_product(values) if recipe.transposed else block @ values]


def _two_sided(recipe: Recipe, rows: Band, cols: Band) -> list[Array]:
    assert rows.values is not None
    assert cols.values is not None
    with in_task(block := recipe.block(rows, cols)):
        return list(block.both_products(cols.values, rows.values))


def _normal(recipe: Recipe, rows: Band, cols: Band) -> list[Array]:
    assert rows.values is not None
    assert cols.values is not None
    with in_task(block := recipe.block(rows, cols)):
        return [block.normal_product(cols.values, rows.values)]


def _total(sides: list[int], *results: list[Array]) -> Array:
    return functools.reduce(np.add, map(list.__getitem__, results, sides))


class Graph:
    """The tasks of one product."""

    def __init__(self, residents: Residents, recipe: Recipe) -> None:
        self._client, self._recipe = residents.client, recipe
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
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
            futures = self._client.get(self._tasks, totals, sync=False)
        return np.concatenate(self._client.gather(futures))


@dataclasses.dataclass(frozen=True, eq=False)
class ClusterMatrix(KernelMatrix):
    """Entries and diagonals come from the client's copy of the samples."""

    residents: Residents = dataclasses.field(kw_only=True)

    is_local: ClassVar[bool] = False

    def __reduce__(self) -> tuple[Any, ...]:
        fields = dataclasses.fields(KernelMatrix)
        return KernelMatrix, tuple(getattr(self, field.name) for field in fields)

    def stored(self, max_bytes: float, side: int = 0) -> Self:
        return self

    @property
    def _is_worth_sending(self) -> bool:
        whole = self.residents.whole
        is_resident = self.kernel is whole.kernel and self.y.root is whole.y
        is_resident &= self.x.root is whole.x or self.symmetric
        return is_resident and self._swept is not None and self.product_seconds > _LEAST_SECONDS

    @property
    def _n_bands(self) -> int:
        """More bands keep more workers busy, and move more vectors."""
        return max(2, math.ceil(_BANDS * self.product_seconds ** (1 / 3)))

    @property
    def _n_blocks(self) -> int:
        return math.comb(self._n_bands + 1, 2)

    def _graph(self, transposed: bool = False) -> Graph:
        y_only = self.x.root is not self.residents.whole.x
        names = self.residents.names()
        return Graph(
            self.residents, Recipe(names, self.single, self.for_centering, transposed, y_only)
        )

    def _product(self, columns: Array, transposed: bool) -> Array:
        if not self._is_worth_sending:
            return super()._product(columns, transposed)
        left, right = self.offsets or (None, None)
        graph = self._graph(transposed and not self.symmetric)
        if self.symmetric:
            bands = graph.bands(self.x, left, columns, self._n_bands)
            for i, j in itertools.combinations(range(len(bands)), 2):
                graph.block(_two_sided, [bands[i], bands[j]], i, j)
            for i, band in enumerate(bands):
                graph.block(_one_sided, [band], i)
            return graph.compute()

        # Square blocks move the fewest vectors.
        count = self._n_blocks
        across = min(count, max(1, round(math.sqrt(count * len(self.y) / len(self.x)))))
        rows = graph.bands(self.x, left, columns if transposed else None, -(-count // across))
        cols = graph.bands(self.y, right, None if transposed else columns, across)
        for i, j in np.ndindex(len(rows), len(cols)):
            graph.block(_one_sided, [rows[i], cols[j]], j if transposed else i)
        return graph.compute()

    def normal_product(self, columns: Array, weights: Array) -> Array:
        if not self._is_worth_sending:
            return super().normal_product(columns, weights)
        left, right = self.offsets or (None, None)
        graph = self._graph()
        cols = graph.bands(self.y, right, columns, 1)
        for band in graph.bands(self.x, left, weights, self._n_blocks):
            graph.block(_normal, [band, *cols], 0)
        return graph.compute()


def on_current_cluster(matrix: KernelMatrix) -> KernelMatrix:
    try:
        client = default_client()
    except ValueError:  # there is none
        return matrix
    return ClusterMatrix(*matrix.__reduce__()[1], residents=Residents(client, matrix))
