"""The backends that the suite runs on."""

import pytest
from cards import open_card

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


@pytest.fixture
def n_rows(request):
    """Enough for several blocks, and too many to be solved as a small problem."""
    return 3000 if "real" in request.node.callspec.params.values() else 600
