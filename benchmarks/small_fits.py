"""Fits of 20 to 500 rows, and RFE, as ratios of scikit-learn's time to ours. It takes a minute.

python benchmarks/small_fits.py [--cpu-time] [--models rbf linear]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from peers import print_header, print_row
from sklearn.base import clone
from sklearn.feature_selection import RFE
from sklearn.preprocessing import normalize

import dualsvm

Clock = Callable[[], float]


class Task(NamedTuple):
    estimator: str
    kernel: str
    n_classes: int  # It is 0 for regression.


TASKS = {
    "rbf": Task("SVC", "rbf", n_classes=2),
    "linear": Task("SVC", "linear", n_classes=2),
    "classes": Task("SVC", "rbf", n_classes=5),
    "regression": Task("SVR", "rbf", n_classes=0),
}
ROWS = 20, 50, 100, 200, 500
FEATURES = 4, 30, 200, 2000
SECONDS_PER_CELL = 0.25


def data_for(n_rows: int, n_features: int, n_classes: int) -> tuple[Any, Any]:
    """Overlapping normal classes, or a noisy curve along one direction."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features))
    centres = normalize(random.normal(size=(max(1, n_classes), n_features)))
    if n_classes == 0:
        return X, np.sin(X @ centres[0]) + 0.2 * random.normal(size=n_rows)
    y = np.arange(n_rows) % n_classes
    return X + 2 * centres[y], y


def median_seconds(models: list[Any], X: Any, y: Any, clock: Clock) -> list[float]:
    """Each model's time to fit. They take turns, so that a busy spell slows them all alike."""
    times: list[list[float]] = [[] for _ in models]
    deadline = clock() + SECONDS_PER_CELL
    while not times[0] or clock() < deadline:
        for model, own_times in zip(models, times, strict=True):
            for _ in range(3):  # A loop of fits, as users run them, keeps the code in cache.
                began = clock()
                model.fit(X, y)
                own_times.append(clock() - began)
                if own_times[-1] > SECONDS_PER_CELL / 10:
                    break
    return [statistics.median(own_times) for own_times in times]


def fit_ratio(task: Task, n_rows: int, n_features: int, clock: Clock) -> float:
    X, y = data_for(n_rows, n_features, task.n_classes)
    ours = getattr(dualsvm, task.estimator)(kernel=task.kernel)
    theirs = getattr(sklearn.svm, task.estimator)(kernel=task.kernel)
    assert clone(ours).fit(X, y).certificate_.status == "optimal"
    our_seconds, their_seconds = median_seconds([ours, theirs], X, y, clock)
    return their_seconds / our_seconds


def rfe_ratio(clock: Clock) -> float:
    X, y = data_for(96, 1000, n_classes=2)
    selectors = [RFE(library.SVC(kernel="linear"), step=1) for library in (dualsvm, sklearn.svm)]
    our_seconds, their_seconds = median_seconds(selectors, X, y, clock)
    return their_seconds / our_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    print_header("Model", "Features", *(f"{n_rows} rows" for n_rows in ROWS))
    all_ratios = []
    for name in arguments.models:
        for n_features in FEATURES:
            ratios = [fit_ratio(TASKS[name], n_rows, n_features, clock) for n_rows in ROWS]
            print_row(name, f"{n_features:,}", *(f"{ratio:.2f}" for ratio in ratios))
            all_ratios += ratios
    mean = statistics.geometric_mean(all_ratios)
    print(f"\nGeometric mean {mean:.2f}, least {min(all_ratios):.2f}")
    print(f"RFE with a linear SVC on 96 × 1,000, step 1: {rfe_ratio(clock):.2f}")


if __name__ == "__main__":
    main()
