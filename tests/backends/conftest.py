"""The backends that the suite runs on."""

from contextlib import ExitStack

import pytest
from devices import open_device

from dualsvm import SVC
from dualsvm._backends.choice import open_backend
from dualsvm._backends.cuda import rounds
from dualsvm._backends.protocol import Workload


def shrunken_device(name, monkeypatch, config):
    """Small working sets and eager shrinking send a few hundred rows the way of a million."""
    monkeypatch.setattr(rounds, "_WORTH_SHRINKING", 0)
    if name == "emulated":
        monkeypatch.setattr(rounds, "LARGEST_WORKING_SET", 128)
    return open_device(name, monkeypatch, config)


@pytest.fixture(params=["emulated", "real"])
def gpu(request, monkeypatch):
    return shrunken_device(request.param, monkeypatch, request.config)


@pytest.fixture(params=["cpu", "emulated", "real"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    shrunken_device(request.param, monkeypatch, request.config)
    return "cuda"


@pytest.fixture(params=["cpu", "emulated", "real", "cluster"])
def opened(request, monkeypatch):
    """A function from rows, and a kernel if there is one yet, to a backend that holds them."""
    is_on_device = request.param in ("emulated", "real")
    if is_on_device:
        shrunken_device(request.param, monkeypatch, request.config)
    if request.param == "cluster":
        request.getfixturevalue("client")

    def open_on(X, kernel=None, memory=1 << 30):
        if request.param == "cluster":
            X, _, _ = held.enter_context(dealt(X))
        backend = open_backend(X, "cuda" if is_on_device else "cpu", 2, memory, Workload())
        if kernel is not None:
            backend.use(kernel, False)
        return backend

    with ExitStack() as held:
        yield open_on


def dealt(X):
    import dask.array as da

    from dualsvm._estimators.on_dask import on_cluster

    return on_cluster(SVC(device="cpu"), da.from_array(X, (X.shape[0] // 3, -1), asarray=False))


@pytest.fixture
def n_rows(request):
    """Enough for several working sets, and too many to be solved as a small problem."""
    has_large_sets = {"real", "cluster"} & set(map(str, request.node.callspec.params.values()))
    return 3000 if has_large_sets else 600
