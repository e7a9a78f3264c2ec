import networkx as nx
import numpy as np
import pandas as pd
import pytest

from mercer._data.snapshot import snapshot


@pytest.mark.parametrize("kind", [tuple, list])
def test_deep_nesting(kind):
    bottom = nested = ["leaf"]
    for _ in range(100_000):
        nested = kind(["node", nested])
    copied = snapshot(nested)
    bottom[0] = "edited"
    for _ in range(100_000):
        assert type(copied) is kind
        copied = copied[1]
    assert copied == ["leaf"]


def test_shared_and_cyclic_parts():
    loop = []
    pair = (loop, loop)
    loop.append(pair)
    copied = snapshot(pair)
    assert copied[0] is copied[1] is not loop
    assert copied[0][0][0] is copied[0]


@pytest.mark.parametrize("wrap", [list, lambda x: np.fromiter(x, object), pd.Series])
@pytest.mark.parametrize("extra", [1, [1]])
def test_graphs_in_any_container(wrap, extra):
    def build():
        graph = nx.Graph([(2, 1, {"weight": 3}), (0, 0), (0, 2)], name="g")
        graph.add_node(5, label="a", extra=extra * 1)
        return graph

    graph = build()
    copied = snapshot(wrap([graph, nx.DiGraph([(0, 1)])]))
    graph.nodes[5]["extra"] *= 2
    graph.edges[1, 2]["weight"] = 4
    graph.remove_node(0)
    graph.name = "h"
    assert nx.utils.graphs_equal(copied[0], build())
    assert list(copied[0]) == list(build())
    assert copied[0][1][2] is copied[0][2][1]
    assert copied[1].is_directed()
