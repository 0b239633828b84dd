"""The backends that the suite runs on."""

from contextlib import ExitStack

import pytest
from cards import open_card

from dualsvm import SVC
from dualsvm._backends.choice import open_backend
from dualsvm._backends.cuda import rounds


def shrunken_card(name, monkeypatch, config):
    """Small blocks and eager shrinking make a few hundred rows take the paths of a million."""
    monkeypatch.setattr(rounds, "_WORTH_SHRINKING", 0)
    if name == "emulated":
        monkeypatch.setattr(rounds, "LARGEST_BLOCK", 128)
    return open_card(name, monkeypatch, config)


@pytest.fixture(params=["emulated", "real"])
def card(request, monkeypatch):
    return shrunken_card(request.param, monkeypatch, request.config)


@pytest.fixture(params=["cpu", "emulated", "real"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    shrunken_card(request.param, monkeypatch, request.config)
    return "cuda"


@pytest.fixture(params=["cpu", "emulated", "real", "cluster"])
def opened(request, monkeypatch):
    """A function from rows, and a kernel if there is one yet, to a backend that holds them."""
    is_on_card = request.param in ("emulated", "real")
    if is_on_card:
        shrunken_card(request.param, monkeypatch, request.config)
    if request.param == "cluster":
        request.getfixturevalue("client")

    def open_on(X, kernel=None, memory=1 << 30):
        if request.param == "cluster":
            (X,) = held.enter_context(dealt(X))
        backend = open_backend(X, "cuda" if is_on_card else "cpu", 2, memory)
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
    """Enough for several blocks, and too many to be solved as a small problem."""
    has_large_blocks = {"real", "cluster"} & set(map(str, request.node.callspec.params.values()))
    return 3000 if has_large_blocks else 600
