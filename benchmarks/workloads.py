"""The workloads, read from a folder of LIBSVM files (NAME.libsvm, compressed with xz or not)."""

import lzma
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file, make_classification, make_moons
from sklearn.preprocessing import minmax_scale, normalize, scale


@dataclass(frozen=True)
class Workload:
    file: str
    parameters: dict[str, Any]
    preparation: str = "none"
    estimator: str = "SVC"

    @property
    def is_linear(self) -> bool:
        return self.parameters.get("kernel") == "linear"


KERNEL = {
    "a9a": Workload("a9a", {"C": 1, "gamma": 0.05}),
    "w8a": Workload("w8a", {"C": 5, "gamma": 0.05}),
    "ijcnn1": Workload("ijcnn1*", {"C": 32, "gamma": 2}),
    "cod-rna": Workload("cod-rna", {"C": 10, "gamma": 0.125}),
    "letter": Workload("letter", {"C": 16, "gamma": 4}, "range"),
    "mnist": Workload("mnist", {"C": 10, "gamma": 0.02}, "pixels"),
    "news20": Workload("news20", {"C": 4, "gamma": 0.5}, "unit rows"),
    "cadata": Workload("cadata", {"C": 10, "gamma": 0.5, "epsilon": 0.1}, "standard", "SVR"),
    "banking": Workload("banking77-minilm", {"C": 10, "gamma": 1}, "dense unit rows"),
    "classes-1000": Workload("classes-1000", {"C": 10, "gamma": 1 / 256}),
    "mnist-dense": Workload("mnist", {"C": 10, "gamma": 0.02}, "rotated"),
    "abalone": Workload("abalone", {"C": 100, "gamma": 0.5, "epsilon": 0.05}, "standard", "SVR"),
    "moons": Workload("moons", {"C": 10, "gamma": 2}),
}
EVERYDAY = {
    "narrow": Workload("spam", {"C": 100, "gamma": 2}, "standard columns"),
    "poly-usps": Workload(
        "usps", {"kernel": "poly", "degree": 3, "C": 10, "gamma": 1 / 128, "coef0": 1}
    ),
    "phishing": Workload("phishing", {"C": 8, "gamma": 8}),
    "cpusmall": Workload("cpusmall", {"C": 100, "gamma": 0.1, "epsilon": 0.05}, "standard", "SVR"),
    "voxels": Workload("voxels", {"kernel": "linear", "C": 1}),
    "genes": Workload("genes", {"C": 10, "gamma": 1 / 5000}),
}
PROBABILITY = {
    "spam-probability": Workload("spam", {"C": 10, "probability": True}, "standard columns"),
    "soils-probability": Workload("soils", {"C": 10, "probability": True}),
    "usps-probability": Workload("usps", {"C": 10, "probability": True}),
    "phishing-probability": Workload("phishing", {"C": 8, "probability": True}),
    "letter-probability": Workload("letter", {"C": 16, "gamma": 4, "probability": True}, "range"),
}
WORKLOADS = KERNEL | EVERYDAY | PROBABILITY
WORKLOADS |= {
    "linear-cod-rna": Workload("cod-rna", {"kernel": "linear", "C": 100}),
    "linear-spam-raw": Workload("spam", {"kernel": "linear", "C": 1}),
    "linear-mnist": Workload("mnist", {"kernel": "linear", "C": 0.1}, "pixels"),
    "linear-news20": Workload("news20", {"kernel": "linear", "C": 1}, "unit rows"),
    "heart": Workload("heart_scale", {"C": 1, "gamma": 1 / 13}),
    "faces-60": Workload("faces-60", {"kernel": "linear"}),
    "faces-200": Workload("faces-200", {}),
    "faces-60-probability": Workload("faces-60", {"kernel": "linear", "probability": True}),
    "faces-200-probability": Workload("faces-200", {"probability": True}),
}
GENERATED = Workload("", {"C": 1, "gamma": 0.01})


def generated(n_rows: int) -> tuple[Any, Any]:
    """Two overlapping normal classes in 50 dimensions; about a tenth become support vectors."""
    random = np.random.default_rng(0)
    y = random.choice([-1.0, 1.0], n_rows)
    X = random.standard_normal((n_rows, 50))
    X[:, 0] += 1.75 * y
    return X, y


def moons(n_rows: int) -> tuple[Any, Any]:
    return make_moons(n_rows, noise=0.3, random_state=0)


def clouds(n_rows: int, n_classes: int, centre: float, noise: float) -> tuple[Any, Any]:
    """Each class is normal around its own centre, in 128 dimensions."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    centres = centre * random.standard_normal((n_classes, 128))
    return centres[y] + noise * random.standard_normal((n_rows, 128)), y


def faces(n_classes: int, each: int) -> tuple[Any, Any]:
    X, y = clouds(n_classes * each, n_classes, 1, 0.7)
    return normalize(X), y


def wide(n_rows: int, n_features: int) -> tuple[Any, Any]:
    """Thirty hidden factors and noise. Every second row is shifted a little in every feature."""
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % 2
    X = random.standard_normal((n_rows, 30)) @ random.standard_normal((30, n_features)) / 8
    X += random.standard_normal(X.shape)
    X += y[:, None] * 4 / n_features**0.5
    return X, y


def soils() -> tuple[Any, Any]:
    """Six overlapping classes of 36 correlated features, the shape of a small satellite survey."""
    return make_classification(
        4435, 36, n_informative=10, n_redundant=20, n_classes=6, class_sep=1.5, random_state=0
    )


MADE = {
    "voxels": lambda: wide(400, 50_000),
    "genes": lambda: wide(2000, 5000),
    "soils": soils,
    "classes-1000": lambda: clouds(10_000, 1000, 0.6, 1),
    "moons": lambda: moons(200_000),
    "faces-60": lambda: faces(60, 10),
    "faces-200": lambda: faces(200, 3),
}
OF_ANY_SIZE = {"any generated": (GENERATED, generated), "any moons": (KERNEL["moons"], moons)}


def prepared_file(workload: Workload, folder: Path, scratch: Path) -> Path:
    """A pickle of (X, y), so that each timed process starts with the data and nothing else."""
    scratch = Path(os.environ.get("BENCHMARK_SCRATCH", scratch))  # to keep them between runs
    path = scratch / f"{workload.file.rstrip('*')} {workload.preparation}.pickle"
    if not path.exists():
        with path.open("wb") as file:
            pickle.dump(load(workload, folder), file, protocol=5)
    return path


def load(workload: Workload, folder: Path) -> tuple[Any, Any]:
    if workload.file in MADE:
        return MADE[workload.file]()
    found = sorted(folder.glob(f"{workload.file}.libsvm*"))
    if not found:
        raise SystemExit(
            f"{folder} has no {workload.file}.libsvm. Name other workloads with --only."
        )
    with (lzma.open if found[0].suffix == ".xz" else open)(found[0], "rb") as file:
        X, y = load_svmlight_file(file)
    if workload.preparation == "unit rows":
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return normalize(X), y
    X = X.toarray()
    if workload.preparation == "dense unit rows":
        return normalize(X), y
    if workload.preparation == "rotated":
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((X.shape[1],) * 2))[0]
        return X[:20_000] / 255 @ rotation, y[:20_000] % 2
    if workload.preparation == "pixels, odd against even":
        return X / 255, y % 2
    if workload.preparation == "pixels, 3 against 8":
        is_kept = np.isin(y, (3, 8))
        return X[is_kept] / 255, y[is_kept]
    if workload.preparation == "standard":
        return scale(X), scale(y)
    if workload.preparation == "standard columns":
        return scale(X), y
    if workload.preparation == "range":
        return minmax_scale(X, (-1, 1)), y
    return X / 255 if workload.preparation == "pixels" else X, y
