"""What device="cuda" opens in a test: a real GPU or the emulated one. Either may be missing."""

import inspect
import platform
import shutil
import sys
from functools import cache

import pytest
from emulator.cupy import emulated_cupy

import dualsvm
from dualsvm._backends.cuda import card as cards


def open_card(name, monkeypatch, config, architecture=90):
    if name == "emulated":
        if not shutil.which("g++") or (sys.platform, platform.machine()) != ("linux", "x86_64"):
            pytest.skip("the emulated GPU needs g++ on x86-64 Linux")
        folder = config.cache.mkdir("emulator")
        monkeypatch.setitem(sys.modules, "cupy", emulated_cupy(architecture, folder))
    monkeypatch.setattr(cards, "_card", cache(cards._card.__wrapped__))
    try:
        card = cards.open_card()
    except cards.NoCardError as error:
        pytest.skip(str(error))
    # A later GPU also runs the code that is written for earlier ones.
    card.architecture = (
        card.architecture if architecture >= 90 else min(card.architecture, architecture)
    )
    return card


def make_cuda_the_default(monkeypatch):
    for name in dualsvm.__all__:
        kind = getattr(dualsvm, name)
        if inspect.isclass(kind) and "device" in inspect.signature(kind).parameters:
            monkeypatch.setitem(kind.__init__.__kwdefaults__, "device", "cuda")
