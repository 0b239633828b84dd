"""Cold starts, the predictor's start, and what `compress` costs and gains.

    python benchmarks/deployment.py [DATA_FOLDER] [--only cold-start predictor compress]

The folder holds a9a.libsvm and a9a.test.libsvm, compressed with xz or not. Without it, only
cold starts are measured. Run those in a fresh environment with the wheel installed, on Linux.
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
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file

import dualsvm

RUNS = 7
A9A = {"C": 1, "gamma": 0.05}
COLD_START_ROWS = (150, 5000)
CROSS_VALIDATION = """
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from {module} import SVC
X, y = make_classification({n_rows}, random_state=0)
print(cross_val_score(SVC(), X, y).mean())
"""
ONE_ROW = {
    "scikit-learn, unpickled": "import pickle; model = pickle.load(open('theirs.pickle', 'rb'))",
    "dualsvm.load": "import dualsvm; model = dualsvm.load('ours.dsvm')",
    "dualsvm.load_predictor": "import dualsvm; model = dualsvm.load_predictor('ours.dsvm')",
}
# The peak in getrusage starts from the parent's.
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


class Run(NamedTuple):
    seconds: float  # from the start of the process to its exit
    peak_mb: float
    printed: str


def run_program(source: str, folder: Path) -> Run:
    # pip compiles bytecode when it installs, so no user's process has to.
    variables = os.environ.copy()
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-c", f"{source}\n{PEAK}"]
    started = time.perf_counter()
    output = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    seconds = time.perf_counter() - started
    *printed, peak_kb = output.splitlines()
    return Run(seconds, int(peak_kb) / 1024, "\n".join(printed))


def median_runs(sources: list[str], folder: Path) -> list[Run]:
    """The programs run in turn. The first round only fills the system's file cache."""
    rounds = [[run_program(source, folder) for source in sources] for _ in range(1 + RUNS)]
    return [
        Run(
            seconds=statistics.median(run.seconds for run in runs),
            peak_mb=statistics.median(run.peak_mb for run in runs),
            printed=runs[0].printed,
        )
        for runs in zip(*rounds[1:], strict=True)
    ]


def a9a(data: Path, name: str = "a9a") -> tuple[Any, Any]:
    path = next(data.glob(f"{name}.libsvm*"))
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        return load_svmlight_file(file, n_features=123)


def cold_start(data: Path, folder: Path) -> None:
    print("| Rows | dualsvm | scikit-learn | Ratio | Peak memory | scikit-learn's | Accuracies |")
    print("|---|---|---|---|---|---|---|")
    for n_rows in COLD_START_ROWS:
        sources = [
            CROSS_VALIDATION.format(module=module, n_rows=n_rows)
            for module in ("dualsvm", "sklearn.svm")
        ]
        ours, theirs = median_runs(sources, folder)
        print(
            f"| {n_rows:,} | {ours.seconds:.2f} s | {theirs.seconds:.2f} s "
            f"| {ours.seconds / theirs.seconds:.2f} | {ours.peak_mb:.0f} MB "
            f"| {theirs.peak_mb:.0f} MB | {float(ours.printed):.4f}, {float(theirs.printed):.4f} |"
        )


def predictor(data: Path, folder: Path) -> None:
    X, y = a9a(data)
    model = dualsvm.SVC(**A9A).fit(X.toarray(), y)
    dualsvm.save(model, folder / "ours.dsvm")
    theirs = model.to_sklearn()
    (folder / "theirs.pickle").write_bytes(pickle.dumps(theirs))
    predicting = f"model.predict({X[:1].toarray().tolist()})"
    runs = median_runs([f"{loading}; {predicting}" for loading in ONE_ROW.values()], folder)
    for name, run in zip(ONE_ROW, runs, strict=True):
        print(f"one row, {name}: {run.seconds:.2f} s, {run.peak_mb:.0f} MB")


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
    "cold-start": cold_start,
    "predictor": predictor,
    "compress": compress,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only if arguments.data else ["cold-start"]:
            PARTS[part](arguments.data, Path(scratch))
