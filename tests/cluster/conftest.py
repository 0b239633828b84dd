import time

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, which their nannies restart."""
    quiet = {
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": 100,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster, direct_to_workers=True) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def leftovers(client):
    """A function that lists the cluster's tasks, data and busy threads, once they have settled."""

    def on_worker(dask_worker):
        held = dask_worker.state.tasks, dask_worker.state.actors, dask_worker.data
        return [key for each in held for key in each] + list(dask_worker.active_threads.values())

    def list_them():
        deadline = time.monotonic() + 30
        while True:
            found = [*client.cluster.scheduler.tasks, *client.futures]
            found += [key for keys in client.run(on_worker).values() for key in keys]
            if not found or time.monotonic() > deadline:
                return found
            time.sleep(0.05)

    return list_them
