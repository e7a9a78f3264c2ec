"""A matrix whose products run on a Dask cluster."""

import functools
import itertools
import math

import numpy as np
from distributed import Client

from mercer._engine.source import Source
from mercer._formula.expression import Expression
from mercer._matrix.dask.graph import Graph, Recipe, normal, one_sided, two_sided
from mercer._matrix.dask.replicas import Replicas, current_client
from mercer._matrix.gram import Form, Gram, Offsets
from mercer._matrix.operator import Cost, Operator, take
from mercer._types import Array, Indices

_LEAST_SECONDS = 0.02  # a product cheaper than this is done before a graph could come back
_BANDS = 4  # across a symmetric product of one second


class DaskCluster(Replicas):
    def place(self, local: Operator, gram: Gram, form: Form, offsets: Offsets | None) -> Operator:
        is_replicated = gram.kernel is self.whole.kernel and gram.y.root is self.whole.y
        is_replicated &= gram.x.root is self.whole.x or gram.symmetric
        return Remote(self, local, gram, form, offsets) if is_replicated else local


class Remote(Operator):
    """Workers build blocks of ``gram.formula_operator(form, offsets)``, which is `local`."""

    def __init__(
        self, replicas: Replicas, local: Operator, gram: Gram, form: Form, offsets: Offsets | None
    ) -> None:
        self._replicas, self._local, self._gram = replicas, local, gram
        self._form, self._offsets = form, offsets
        self.shape, self.symmetric, self.kernel = local.shape, local.symmetric, local.kernel

    @property
    def expression(self) -> Expression:
        return self._local.expression

    @functools.cached_property
    def source(self) -> Source:
        return self._local.source

    @property
    def cost(self) -> Cost:
        return self._local.cost._replace(is_local=self._replicas.client is None)

    def block(self, rows: Indices | None, cols: Indices | None) -> Operator:
        offsets = self._offsets and (take(self._offsets[0], rows), take(self._offsets[1], cols))
        local, gram = self._local.block(rows, cols), self._gram.block(rows, cols)
        return Remote(self._replicas, local, gram, self._form, offsets)

    def transposed(self) -> Operator:
        return self._local.transposed()

    def multiply(self, columns: Array, transposed: bool = False) -> Array:
        if (client := self._destination()) is None:
            return self._local.multiply(columns, transposed)
        x, y, (left, right) = self._gram.x, self._gram.y, self._offsets or (None, None)
        graph = self._graph(client, transposed and not self.symmetric)
        if self.symmetric:
            bands = graph.bands(x, left, columns, self._n_bands)
            for i, j in itertools.combinations(range(len(bands)), 2):
                graph.block(two_sided, [bands[i], bands[j]], i, j)
            for i, band in enumerate(bands):
                graph.block(one_sided, [band], i)
            return graph.compute()

        # Square blocks move the fewest vectors.
        count = self._n_blocks
        across = min(count, max(1, round(math.sqrt(count * len(y) / len(x)))))
        rows = graph.bands(x, left, columns if transposed else None, -(-count // across))
        cols = graph.bands(y, right, None if transposed else columns, across)
        for i, j in np.ndindex(len(rows), len(cols)):
            graph.block(one_sided, [rows[i], cols[j]], j if transposed else i)
        return graph.compute()

    def normal_product(self, columns: Array, weights: Array) -> Array:
        if (client := self._destination()) is None:
            return self._local.normal_product(columns, weights)
        left, right = self._offsets or (None, None)
        graph = self._graph(client)
        cols = graph.bands(self._gram.y, right, columns, 1)
        for band in graph.bands(self._gram.x, left, weights, self._n_blocks):
            graph.block(normal, [band, *cols], 0)
        return graph.compute()

    def _destination(self) -> Client | None:
        """None if a product is to run here."""
        return self._replicas.client if self._local.cost.sweep > _LEAST_SECONDS else None

    @property
    def _n_bands(self) -> int:
        """More bands keep more workers busy, and move more vectors."""
        return max(2, math.ceil(_BANDS * self.cost.sweep ** (1 / 3)))

    @property
    def _n_blocks(self) -> int:
        return math.comb(self._n_bands + 1, 2)

    def _graph(self, client: Client, transposed: bool = False) -> Graph:
        y_only = self._gram.x.root is not self._replicas.whole.x
        return Graph(client, Recipe(self._replicas.names(client), self._form, transposed, y_only))


def on_current_cluster(gram: Gram) -> Gram:
    if (client := current_client()) is None:
        return gram
    return Gram(gram.kernel, gram.x, gram.y, DaskCluster(client, gram))
