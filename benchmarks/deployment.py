"""Cold starts, the predictor's start, and what `compress` costs and gains.

    python benchmarks/deployment.py DATA_FOLDER [--only iris large compile predictor compress]

The folder holds a9a.libsvm and a9a.test.libsvm, compressed with xz or not.
"""

import argparse
import lzma
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

import dualsvm

RUNS = 3
A9A = {"C": 1, "gamma": 0.05}
IRIS = """
from sklearn.datasets import load_iris
from {} import SVC
X, y = load_iris(return_X_y=True)
SVC().fit(X, y).predict(X)
"""
TWO_FITS = f"""
import pickle, time
from dualsvm import SVC
X, y = pickle.load(open("rows.pickle", "rb"))
for _ in range(2):
    started = time.perf_counter()
    SVC(**{A9A}).fit(X, y)
    print(time.perf_counter() - started)
"""
ONE_ROW = {
    "scikit-learn, unpickled": "import pickle; model = pickle.load(open('theirs.pickle', 'rb'))",
    "dualsvm.load": "import dualsvm; model = dualsvm.load('ours.dsvm')",
    "dualsvm.load_predictor": "import dualsvm; model = dualsvm.load_predictor('ours.dsvm')",
}
# The peak in getrusage starts from the parent's.
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def process(source: str, folder: Path, cache: str | None = None) -> tuple[float, list[str]]:
    """Its seconds from start to exit, and what it printed."""
    variables = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", source], cwd=folder, env=variables)
    return time.perf_counter() - started, printed.decode().split()


def a9a(data: Path, name: str = "a9a") -> tuple[Any, Any]:
    path = next(data.glob(f"{name}.libsvm*"))
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        return load_svmlight_file(file, n_features=123)


def iris(data: Path, folder: Path) -> None:
    times = [
        [
            process(IRIS.format(module), folder, tempfile.mkdtemp(dir=folder))[0]
            for module in ("sklearn.svm", "dualsvm")
        ]
        for _ in range(RUNS)
    ]
    theirs, ours = np.median(times, axis=0)
    print(f"iris, empty cache: {ours:.2f} s; scikit-learn {theirs:.2f} s; {ours / theirs:.2f}×")


def large(data: Path, folder: Path) -> None:
    (folder / "rows.pickle").write_bytes(pickle.dumps(a9a(data)))
    cache = tempfile.mkdtemp(dir=folder)
    for what in ("compiling", "loading the cache"):
        first, second = map(float, process(TWO_FITS, folder, cache)[1])
        print(f"a9a, {what}: {first - second:.1f} s, beside a fit of {second:.1f} s")


def compile_all(data: Path, folder: Path) -> None:
    cache = tempfile.mkdtemp(dir=folder)
    seconds, _ = process(
        "from dualsvm._tables.commands.app import app; app(['compile'])", folder, cache
    )
    size = sum(path.stat().st_size for path in Path(cache).rglob("*.nbc"))
    print(f"dualsvm compile: {seconds:.0f} s, {size / 2**20:.0f} MB")


def predictor(data: Path, folder: Path) -> None:
    X, y = a9a(data)
    model = dualsvm.SVC(**A9A).fit(X.toarray(), y)
    dualsvm.save(model, folder / "ours.dsvm")
    theirs = model.to_sklearn()
    (folder / "theirs.pickle").write_bytes(pickle.dumps(theirs))
    predicting = f"model.predict({X[:1].toarray().tolist()})"
    runs = [
        [process(f"{loading}; {predicting}; {PEAK}", folder) for loading in ONE_ROW.values()]
        for _ in range(RUNS)
    ]
    for name, own in zip(ONE_ROW, zip(*runs, strict=True), strict=True):
        seconds, peak = statistics.median(each[0] for each in own), int(own[0][1][0]) / 1024
        print(f"one row, {name}: {seconds:.2f} s, {peak:.0f} MB")


def compress(data: Path, folder: Path) -> None:
    (X, y), (X_test, y_test) = a9a(data), a9a(data, "a9a.test")
    model = dualsvm.SVC(**A9A).fit(X, y)
    started = time.perf_counter()
    models = model, dualsvm.compress(model, 500, X)
    print(f"compress: {time.perf_counter() - started:.1f} s, agreement {models[1].agreement_:.4f}")

    def seconds(each: Any) -> float:
        started = time.perf_counter()
        each.predict(X_test)
        return time.perf_counter() - started

    times = np.median([list(map(seconds, models)) for _ in range(15)], axis=0)
    for each, own in zip(models, times, strict=True):
        print(
            f"{len(each.support_):,} vectors: accuracy {each.score(X_test, y_test):.2%}, "
            f"{1000 * own:.1f} ms, {times[0] / own:.1f}×"
        )


PARTS = {
    "iris": iris,
    "large": large,
    "compile": compile_all,
    "predictor": predictor,
    "compress": compress,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only:
            PARTS[part](arguments.data, Path(scratch))
