"""The backends that the suite runs on. The real GPU is skipped where there is none."""

import pytest
from numpy_card import NumpyCard

from dualsvm._backends.cuda import card as cards
from dualsvm._backends.cuda import rounds


def real_card():
    try:
        return cards.open_card()
    except cards.NoCardError as error:
        pytest.skip(str(error))


def open_card(name, monkeypatch):
    # Small blocks and eager shrinking make a few hundred rows take the paths of a million.
    monkeypatch.setattr(rounds, "_WORTH_SHRINKING", 0)
    if name == "cuda":
        return real_card()
    twin = NumpyCard()
    monkeypatch.setattr(rounds, "LARGEST_BLOCK", 128)
    monkeypatch.setattr(cards, "open_card", lambda data=None: twin)
    return twin


@pytest.fixture(params=["numpy", "cuda"])
def card(request, monkeypatch):
    """What device="cuda" opens."""
    return open_card(request.param, monkeypatch)


@pytest.fixture
def gpu():
    return real_card()


@pytest.fixture(params=["cpu", "numpy", "cuda"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    open_card(request.param, monkeypatch)
    return "cuda"


@pytest.fixture
def n_rows(request):
    """Enough for several blocks, and too many to be solved as a small problem."""
    return 3000 if "cuda" in request.node.callspec.params.values() else 600
