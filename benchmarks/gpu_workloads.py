"""What gpu.py times. Generated data of the same shape stand in for each public data set."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from workloads import GENERATED, KERNEL, Workload, generated, load

import dualsvm

Data = tuple[Any, Any]

GRID = {"Cs": [0.5, 2, 8, 32, 128], "gammas": [1 / 512, 1 / 128, 1 / 32], "cv": 5}
WORKLOADS = {name: KERNEL[name] for name in ("mnist", "a9a", "banking", "classes-1000")} | {
    "usps-search": Workload("usps", GRID, "range", "SVCCV"),
    "generated-1m": GENERATED,
    "generated-10m": GENERATED,
}
NAMES = list(WORKLOADS)
DEFAULT = [name for name in NAMES if name != "generated-10m"]  # That one needs minutes and 4 GB.
TINY_ROWS = 700
TINY_FEATURES = 24
TINY_CLASSES = 6


def embedded(n_rows: int, width: int, n_classes: int, depth: int, spread: float) -> Data:
    """Normal classes in `depth` dimensions, turned into `width` features of about unit variance."""
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    hidden = spread * random.standard_normal((n_classes, depth))[y]
    hidden += random.standard_normal((n_rows, depth))
    return hidden @ random.standard_normal((depth, width)) / np.sqrt(depth * (1 + spread**2)), y


def images(n_rows: int, width: int) -> Data:
    """Ten classes of 8-bit pixels, a fifth of which are lit."""
    X, y = embedded(n_rows, width, 10, 16, 0.9)
    return np.round(255 * np.clip(2 * (X - 0.85), 0, 1)) / 255, y


def indicators() -> Data:
    """Fourteen one-hot attributes and noisy labels, a quarter of them positive."""
    random = np.random.default_rng(0)
    X = np.zeros((32_561, 123))
    for columns in np.array_split(np.arange(123), 14):
        shares = random.dirichlet(np.full(len(columns), 0.3))
        X[np.arange(len(X)), random.choice(columns, len(X), p=shares)] = 1
    score = X @ random.standard_normal(123)
    score = score / score.std() + 0.8 * random.standard_normal(len(X))
    return X, score > np.quantile(score, 0.76)


def sentences() -> Data:
    X, y = embedded(10_003, 384, 77, 48, 0.7)
    return normalize(X), y


def digits() -> Data:
    X, y = images(7291, 256)
    return 2 * X - 1, y


STAND_INS: dict[str, Callable[[], Data]] = {
    "mnist": lambda: images(60_000, 780),
    "a9a": indicators,
    "banking": sentences,
    "usps-search": digits,
}


def data_for(name: str, folder: Path | None, is_tiny: bool) -> tuple[str, Any, Any]:
    """A title that says whether they stand in, then X and y."""
    if name in STAND_INS and folder is None:
        title = f"a stand-in for {name}"
        X, y = STAND_INS[name]()
    elif WORKLOADS[name] is GENERATED:
        millions = int(name.removeprefix("generated-").removesuffix("m"))
        title = name
        X, y = generated(TINY_ROWS if is_tiny else millions * 10**6)
    else:
        title = name
        X, y = load(WORKLOADS[name], folder or Path())
    if is_tiny:
        X = X[:TINY_ROWS, :TINY_FEATURES].copy()
        y = y[:TINY_ROWS] % TINY_CLASSES
    return f"{title}, {X.shape[0]:,} × {X.shape[1]}", X, y


def model_for(name: str, is_tiny: bool, **settings: Any) -> Any:
    workload = WORKLOADS[name]
    if is_tiny and workload.estimator == "SVCCV":
        settings |= {"Cs": GRID["Cs"][:2], "gammas": GRID["gammas"][:1], "cv": 2}
    return getattr(dualsvm, workload.estimator)(**workload.parameters | settings)
