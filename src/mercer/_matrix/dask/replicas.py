"""Keeps a kernel and its samples on every worker, along with what is prepared from them.

They travel as worker plugins. Dask would drop the idle replicas of scattered data between two
products, and a plugin also reaches each worker that joins later.
"""

import pickle
import threading
import uuid
import weakref
from typing import Any

import cloudpickle
from distributed import Client, WorkerPlugin, get_worker

from mercer._matrix.gram import Gram

_PARCEL_BYTES = 2**28  # one message to the scheduler holds at most 2 GB
_unpacking = threading.Lock()


class Parcel(WorkerPlugin):
    """A piece of a pickled matrix. The first piece keeps the matrix, once that is unpacked."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.matrix: Gram | None = None


class Replicas:
    """The client's handle. Samples leave on first use, and workers drop them when it is freed."""

    def __init__(self, client: Client, gram: Gram) -> None:
        self.client = client
        self.whole = Gram(gram.kernel, gram.x.root, gram.y.root)
        self._names: tuple[str, ...] = ()
        self._sending = threading.Lock()

    def names(self) -> tuple[str, ...]:
        """What a task passes to `replica`."""
        with self._sending:
            self._names = self._names or self._send()
        return self._names

    def _send(self) -> tuple[str, ...]:
        content = cloudpickle.dumps(self.whole, pickle.HIGHEST_PROTOCOL)
        names = []
        for start in range(0, len(content), _PARCEL_BYTES):
            names.append(name := f"mercer-{uuid.uuid4().hex}")
            weakref.finalize(self, _withdraw, self.client, name)
            self.client.register_plugin(Parcel(content[start : start + _PARCEL_BYTES]), name)
        return tuple(names)


def _withdraw(client: Any, name: str) -> None:
    # Garbage may be collected on any thread, the client's own too, so this must not wait.
    if client.status == "running":
        client.loop.add_callback(client.unregister_worker_plugin, name)


def replica(names: tuple[str, ...]) -> Gram:
    """On a worker: the matrix of the whole collections."""
    parcels: list[Any] = [get_worker().plugins[name] for name in names]
    with _unpacking:
        if parcels[0].matrix is None:
            parcels[0].matrix = pickle.loads(b"".join(parcel.content for parcel in parcels))
            for parcel in parcels:
                parcel.content = b""
    matrix: Gram = parcels[0].matrix
    return matrix
