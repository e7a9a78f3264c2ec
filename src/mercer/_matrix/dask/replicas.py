"""Keeps a kernel and its samples on every worker, along with what is prepared from them."""

import pickle
import threading

import cloudpickle
from distributed import Client, get_client, get_worker

from mercer._matrix.dask.parcels import Parcel, Shipment
from mercer._matrix.gram import Gram

_unpacking = threading.Lock()


class Replicas:
    """The client's handle. Samples leave on first use, and workers drop them when it is freed."""

    def __init__(self, client: Client, gram: Gram) -> None:
        self._client = client
        self.whole = Gram(gram.kernel, gram.x.root, gram.y.root)
        self._shipment: Shipment | None = None
        self._sending = threading.Lock()

    @property
    def client(self) -> Client | None:
        """Its own until that is closed, and from then on the current one."""
        return self._client if _is_open(self._client) else current_client()

    def names(self, client: Client) -> tuple[str, ...]:
        """What a task of that client passes to `replica`."""
        with self._sending:
            if self._shipment is None or not self._shipment.is_held_for(client):
                content = cloudpickle.dumps(self.whole, pickle.HIGHEST_PROTOCOL)
                self._client, self._shipment = client, Shipment(client, content)
            return self._shipment.names


def current_client() -> Client | None:
    """Inside a task, that is its worker's."""
    try:
        client = get_client()
    except ValueError:  # there is none
        return None
    return client if _is_open(client) else None


def _is_open(client: Client) -> bool:
    return client.status not in ("closing", "closed")


def replica(names: tuple[str, ...]) -> Gram:
    """On a worker: the matrix of the whole collections."""
    parcels: list[Parcel] = [get_worker().plugins[name] for name in names]
    with _unpacking:
        if parcels[0].unpacked is None:
            parcels[0].unpacked = pickle.loads(b"".join(parcel.content for parcel in parcels))
            for parcel in parcels:
                parcel.content = b""
    matrix: Gram = parcels[0].unpacked
    return matrix
