import time

import pytest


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
