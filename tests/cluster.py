"""A Dask cluster on this machine, for tests and benchmarks."""

import contextlib

import distributed


@contextlib.contextmanager
def local_client(**options):
    """Of two workers with one thread each. It is current only inside its `as_current()`."""
    # Even with no dashboard the scheduler serves HTTP, and two clusters cannot share a port.
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    options = {"n_workers": 2, "threads_per_worker": 1, "scheduler_kwargs": scheduler} | options
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
