"""Tables with no options, Shapley values against shap, and the rate of false alarms.

    python benchmarks/tables.py DATA_FOLDER [--only defaults|shapley|anomalies] [--against SRC]

The folder holds the tables that `TABLES` names, and spam in LIBSVM's format, plain or compressed.
SRC is the `src` folder of another checkout, whose scores and times must be matched. The script
needs the shap package and an idle machine. It prints Markdown, and exits with 1 if a target is
missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.svm
from measure import timed
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from typer.testing import CliRunner

import dualsvm
from dualsvm._libsvm.data_file import read_libsvm_data
from dualsvm._tables.commands.app import app

SHAPLEY_RATIO = 50
EXPLAINED_ROWS = 5
BACKGROUND_ROWS = 100
SPLITS = 10

TABLES = {
    "penguins.csv": "species",
    "titanic.csv": "survived",
    "bank.csv": "y",
    "winequality-red.csv": "quality",
    "winequality-white.csv": "quality",
    "banking77.csv": "category",
}
TEXT_ACCURACY = 0.87
TEXT_SECONDS = 15
MOST_SLOWDOWN = 2

# This runs the command of whichever checkout is first on the path. The second place is 0.1.0's.
COMMAND = """
try:
    from dualsvm._tables.commands.app import app
except ImportError:
    from dualsvm._cli.tables.app import app
app()
"""


def find(folder, name):
    paths = sorted(folder.glob(f"{name}*"))
    if not paths:
        sys.exit(f"{folder} has no file whose name starts with {name}")
    return paths[0]


def shapley(folder):
    """shap has its default number of samples, and no selection of features."""
    import shap

    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X)
    order = np.random.default_rng(0).permutation(len(y))
    rows = X[order[:EXPLAINED_ROWS]]
    background = X[order[-BACKGROUND_ROWS:]]
    ours = dualsvm.SVC().fit(X, y)
    theirs = sklearn.svm.SVC().fit(X, y)
    exact = ours.shapley_values(rows, background)
    seconds = timed(lambda: ours.shapley_values(rows, background), budget=2)
    explainer = shap.KernelExplainer(theirs.decision_function, background)
    started = time.perf_counter()
    sampled = explainer.shap_values(rows, l1_reg=False, silent=True)
    peer = time.perf_counter() - started
    print("| Rows | `shapley_values` | `KernelExplainer` | Ratio | Largest difference |")
    print("|---|---|---|---|---|")
    apart = np.abs(exact - sampled).max()
    print(f"| {len(rows)} | {seconds:.3f} s | {peer:.1f} s | {peer / seconds:.0f}× | {apart:.4f} |")
    return peer >= SHAPLEY_RATIO * seconds


def fit_with_defaults(path, target, source):
    """The whole command's results and seconds. An untimed run first warms every cache."""
    command = [sys.executable, "-c", COMMAND, "fit", path, "--target", target, "--json"]
    environment = os.environ | {"PYTHONPATH": str(source)}

    def run():
        return subprocess.run(command, env=environment, capture_output=True, check=True)

    found = json.loads(run().stdout)
    return found, timed(run, budget=30, most=3)


def standard_error(found):
    """Of the balanced accuracy, which is the mean of the classes' recalls."""
    confusion = np.array(found["confusion"])
    counts = confusion.sum(axis=1)
    recalls = confusion.diagonal() / counts
    return np.sqrt(np.sum(recalls * (1 - recalls) / counts)) / len(counts)


def defaults(folder, against):
    """A score may trail the other checkout's by two standard errors, and take twice the time."""
    own_source = Path(dualsvm.__file__).parents[1]
    print("| Table | Balanced accuracy | Accuracy | Seconds | The other's three | Met |")
    print("|---|---|---|---|---|---|")
    met = []
    for name, target in TABLES.items():
        path = find(folder, name)
        found, seconds = fit_with_defaults(path, target, own_source)
        score = found["scores"]["balanced_accuracy"]
        accuracy = found["scores"]["accuracy"]
        is_met = name != "banking77.csv" or (accuracy >= TEXT_ACCURACY and seconds < TEXT_SECONDS)
        others = ""
        if against is not None:
            other, other_seconds = fit_with_defaults(path, target, against)
            other_score = other["scores"]["balanced_accuracy"]
            others = f"{other_score:.3f}, {other['scores']['accuracy']:.3f}, {other_seconds:.1f}"
            is_as_good = score >= other_score - 2 * standard_error(found)
            is_met = is_met and is_as_good and seconds <= MOST_SLOWDOWN * other_seconds
        verdict = "yes" if is_met else "NO"
        print(f"| {name} | {score:.3f} | {accuracy:.3f} | {seconds:.1f} | {others} | {verdict} |")
        met.append(is_met)
    return all(met)


def anomalies(folder):
    """Fit to a random half of the mail that is not spam, and flag the other half and the spam."""
    data = read_libsvm_data(find(folder, "spam"))
    frame = pd.DataFrame(data.features.toarray()).add_prefix("x")
    normal = frame[data.labels <= 0]
    spam = frame[data.labels > 0]
    print(
        "| Asked for | Fresh normal rows flagged | Range | Standard error of one | Spam flagged |"
    )
    print("|---|---|---|---|---|")
    met = []
    for rate in (0.01, 0.02, 0.05, 0.1):
        alarms, caught = np.array([flagged(normal, spam, rate, seed) for seed in range(SPLITS)]).T
        # The threshold and the count each rest on half of the rows, and their errors add up.
        error = np.sqrt(rate * (1 - rate) * 4 / len(normal))
        spread = f"{alarms.min():.1%} to {alarms.max():.1%}"
        print(
            f"| {rate:.0%} | {alarms.mean():.1%} | {spread} | {error:.1%} | {caught.mean():.0%} |"
        )
        met.append(abs(alarms.mean() - rate) <= 3 * error / np.sqrt(SPLITS))
    return all(met)


def flagged(normal, spam, rate, seed):
    seen = normal.sample(frac=0.5, random_state=seed)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "normal.csv")
        saved = Path(scratch, "model.dsvm")
        seen.to_csv(table, index=False)
        words = ["fit", table, "--task", "anomaly", "--false-alarms", rate, "-o", saved]
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        model = dualsvm.load(saved)
    return [np.mean(model.predict(rows) == "anomaly") for rows in (normal.drop(seen.index), spam)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["defaults", "shapley", "anomalies"])
    parser.add_argument("--against", type=Path, metavar="SRC")
    options = parser.parse_args()
    parts = {
        "defaults": lambda: defaults(options.folder, options.against),
        "shapley": lambda: shapley(options.folder),
        "anomalies": lambda: anomalies(options.folder),
    }
    met = [part() for name, part in parts.items() if options.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
