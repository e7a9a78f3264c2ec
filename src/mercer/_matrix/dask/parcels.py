"""Gets bytes to every worker of a cluster, and takes them away again.

They travel as worker plugins. Dask would drop the idle replicas of scattered data between two
products, and a plugin also reaches each worker that joins later.
"""

import uuid
import weakref
from typing import Any

from distributed import Client, SchedulerPlugin, WorkerPlugin

from mercer._runtime.pools import dask_limit

_PARCEL_BYTES = 2**28  # one message to the scheduler holds at most 2 GB
_UNPACKING_COPIES = 3  # the parcels, the bytes that they join to, and what those hold
_LOST_WORKERS = 3  # that one parcel outlasts, as a task does by Dask's default


class Parcel(WorkerPlugin):
    """A piece of a pickle. The first piece keeps the object, once that is unpacked."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.unpacked: Any = None


class Shipment:
    """Workers hold its parcels until it is freed, or its client leaves."""

    def __init__(self, client: Client, content: bytes) -> None:
        _require_room(client, _UNPACKING_COPIES * len(content))
        self._client, self._connection = client, client.scheduler_comm
        client.register_plugin(_collector(), "mercer-collector")
        self._withdrawals: dict[str, weakref.finalize[..., Shipment]] = {}
        self.names: tuple[str, ...] = ()
        try:
            starts = range(0, len(content), _PARCEL_BYTES)
            self.names = tuple(self._send(content[at : at + _PARCEL_BYTES]) for at in starts)
        finally:
            for name in self._withdrawals.keys() - self.names:
                self._withdrawals[name]()

    def is_held_for(self, client: Client) -> bool:
        """A client that has lost its connection and made another has left, to the scheduler."""
        return client.scheduler_comm is self._connection

    def _send(self, content: bytes, tries_left: int = _LOST_WORKERS) -> str:
        # Each try has its own name, or one that is still on its way could replace a later one.
        name = f"mercer-{self._client.id}-{uuid.uuid4().hex}"
        self._withdrawals[name] = weakref.finalize(self, _withdraw, self._client, name)
        try:
            self._client.register_plugin(Parcel(content), name)
        except OSError:  # a worker died, and the scheduler did not wait for the others
            if not tries_left:
                raise
            return self._send(content, tries_left - 1)
        return name


def _require_room(client: Client, size: int) -> None:
    """Dask cannot spill a plugin. It would end the worker, and then each one that replaced it."""
    for address, worker in client.scheduler_info(n_workers=-1)["workers"].items():
        metrics = worker["metrics"]
        spillable = metrics["managed_bytes"] - metrics["spilled_bytes"]["memory"]
        room = max(dask_limit(worker["memory_limit"]) - max(metrics["memory"] - spillable, 0), 0)
        if size > room:
            raise MemoryError(
                f"Each Dask worker needs {size / 1e9:.3g} GB to receive the samples, but the "
                f"memory_limit of {address} leaves {room / 1e9:.3g} GB. Raise that limit, or "
                "start fewer workers with more threads each."
            )


def _withdraw(client: Any, name: str) -> None:
    # Garbage may be collected on any thread, the client's own too, so this must not wait.
    if client.status == "running":
        client.loop.add_callback(client.unregister_worker_plugin, name)


def _collector() -> SchedulerPlugin:
    # A local class is pickled with its code, so the scheduler needs no mercer.
    class Collector(SchedulerPlugin):
        """Withdraws the parcels of a client that has left."""

        idempotent = True

        def remove_client(self, scheduler: Any, client: str) -> None:
            for name in scheduler.worker_plugins:
                if name.startswith(f"mercer-{client}-"):
                    scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)

    return Collector()
