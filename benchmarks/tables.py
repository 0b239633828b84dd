"""Shapley values against shap, a table of text from end to end, and the rate of false alarms.

    python benchmarks/tables.py DATA_FOLDER [--only shapley|text|anomalies]

The folder holds banking77.csv and spam in LIBSVM's format, plain or compressed. It needs the shap
package and an idle machine. It prints Markdown, and exits with 1 if a target is missed.
"""

import argparse
import json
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
from dualsvm._io.libsvm_data import read_libsvm_data
from dualsvm._tables.commands.app import app

SHAPLEY_RATIO, TEXT_ACCURACY, TEXT_SECONDS = 50, 0.87, 15
EXPLAINED_ROWS, BACKGROUND_ROWS, SPLITS = 5, 100, 10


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
    rows, background = X[order[:EXPLAINED_ROWS]], X[order[-BACKGROUND_ROWS:]]
    ours, theirs = dualsvm.SVC().fit(X, y), sklearn.svm.SVC().fit(X, y)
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


def text(folder):
    """The whole command, in a process of its own. The first run fills the compiler's cache."""
    command = ["dualsvm", "fit", find(folder, "banking77.csv"), "--target", "category", "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    seconds = timed(lambda: subprocess.run(command, capture_output=True, check=True), 30, most=3)
    accuracy = found["scores"]["accuracy"]
    print("| Rows | Classes | Cross-validated accuracy | Seconds |\n|---|---|---|---|")
    print(f"| {found['rows']:,} | {len(found['classes'])} | {accuracy:.1%} | {seconds:.1f} |")
    return accuracy >= TEXT_ACCURACY and seconds < TEXT_SECONDS


def anomalies(folder):
    """Fit to a random half of the mail that is not spam, and flag the other half and the spam."""
    data = read_libsvm_data(find(folder, "spam"))
    frame = pd.DataFrame(data.features.toarray()).add_prefix("x")
    normal, spam = (frame[(data.labels > 0) == wanted] for wanted in (False, True))
    print(
        "| Asked for | Fresh normal rows flagged | Range | Standard error of one | Spam flagged |"
    )
    print("|---|---|---|---|---|")
    met = []
    for rate in (0.01, 0.02, 0.05, 0.1):
        alarms, caught = np.array([flagged(normal, spam, rate, seed) for seed in range(SPLITS)]).T
        error = np.sqrt(rate * (1 - rate) * 4 / len(normal))  # of the threshold and of the count
        spread = f"{alarms.min():.1%} to {alarms.max():.1%}"
        print(
            f"| {rate:.0%} | {alarms.mean():.1%} | {spread} | {error:.1%} | {caught.mean():.0%} |"
        )
        met.append(abs(alarms.mean() - rate) <= 3 * error / np.sqrt(SPLITS))
    return all(met)


def flagged(normal, spam, rate, seed):
    seen = normal.sample(frac=0.5, random_state=seed)
    with tempfile.TemporaryDirectory() as scratch:
        table, saved = Path(scratch, "normal.csv"), Path(scratch, "model.dsvm")
        seen.to_csv(table, index=False)
        words = ["fit", table, "--task", "anomaly", "--false-alarms", rate, "-o", saved]
        CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        model = dualsvm.load(saved)
    return [np.mean(model.predict(rows) == "anomaly") for rows in (normal.drop(seen.index), spam)]


def main():
    parts = {part.__name__: part for part in (shapley, text, anomalies)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    met = [part(options.folder) for name, part in parts.items() if options.only in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
