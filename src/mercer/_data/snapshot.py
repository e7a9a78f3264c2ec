"""A deep copy that has no limit on nesting, and is quick on networkx graphs."""

import copy
import sys
from collections.abc import Iterable
from operator import is_
from typing import Any

import numpy as np

from mercer._data.adjacency import copy_tables
from mercer._data.containers import is_tensor

_IMMUTABLE: frozenset[type] = frozenset(
    {str, bytes, int, float, bool, type(None), object, np.str_, np.int32, np.int64, np.float64}
)


def snapshot(data: Any) -> Any:
    """A copy that no later edit of `data` reaches."""
    copies: dict[int, Any] = {}
    # Each container comes up twice: first to queue its items, then to be built from their copies.
    pending: list[tuple[Any, list[Any] | None]] = [(data, None)]
    while pending:
        value, items = pending.pop()
        if items is not None:
            _assemble(value, [copies.get(id(item), item) for item in items], copies)
        elif id(value) in copies:
            continue
        elif _holds_objects(value):
            items = list(value.flat if isinstance(value, np.ndarray) else value)
            if type(value) is not tuple:
                copies[id(value)] = value.copy()
            if not _all_immutable(items):
                pending.append((value, items))
                pending += [(item, None) for item in items if type(item) not in _IMMUTABLE]
        else:
            copies[id(value)] = _copy_whole(value)
    return copies.get(id(data), data)


def _copy_whole(value: Any) -> Any:
    if is_tensor(value):  # a deep copy would take all the storage that it is a view of
        return value.detach().clone()
    return _copy_graph(value) if is_networkx(value) else copy.deepcopy(value)


def is_networkx(value: Any) -> bool:
    """Whoever has such a graph has imported networkx, so we need not."""
    return isinstance(value, getattr(sys.modules.get("networkx"), "Graph", ()))


def _copy_graph(graph: Any) -> Any:
    """Both `copy.deepcopy` and `Graph.copy` take longer than the kernels on these graphs."""
    if hasattr(graph, "_graph"):  # a view, which holds all of its parent
        graph = graph.copy()
    if type(graph) is not sys.modules["networkx"].Graph or type(graph._adj) is not dict:
        return copy.deepcopy(graph)
    twin = type(graph)()
    twin.graph.update(graph.graph and copy.deepcopy(graph.graph))
    twin._node, twin._adj = copy_tables(graph._node, graph._adj, _IMMUTABLE)
    return twin


def _holds_objects(value: Any) -> bool:
    """Whether it is a tuple, a list, or an array or pandas Series of objects."""
    if type(value) in (tuple, list):
        return True
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind == "O"


def _all_immutable(values: Iterable[Any]) -> bool:
    return _IMMUTABLE.issuperset(map(type, values))


def _assemble(original: Any, items: list[Any], copies: dict[int, Any]) -> None:
    if type(original) is tuple:
        copies[id(original)] = original if all(map(is_, items, original)) else tuple(items)
    elif type(original) is list:
        copies[id(original)][:] = items
    else:
        copies[id(original)][:] = np.fromiter(items, object, len(items)).reshape(original.shape)
