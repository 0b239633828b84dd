"""SVCCV against GridSearchCV, and leave_one_out against a fit for each row.

    python benchmarks/tuning.py DATA_FOLDER [--only svmguide1]

The folder holds svmguide1 and usps in LIBSVM's format, plain or compressed. Run it on an idle
machine. It prints Markdown, and exits with 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import sklearn.svm
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.preprocessing import minmax_scale

from dualsvm import SVC, SVCCV, leave_one_out
from dualsvm._kernels.columns import gather_columns, used_columns
from dualsvm._libsvm.data_file import read_libsvm_data

COSTS, FOLDS = [0.5, 2, 8, 32, 128], 5
GAMMAS = {"svmguide1": [0.5, 2, 8], "usps": [1 / 512, 1 / 128, 1 / 32]}
GRID_TARGET, SCORE_TOLERANCE, LEAVE_ONE_OUT_TARGET = 10, 0.002, 50


def load(folder, name):
    """Dense, with each column scaled to [-1, 1]."""
    paths = [path for path in sorted(folder.glob(f"{name}*")) if "test" not in path.name]
    if not paths:
        sys.exit(f"{folder} has no file whose name starts with {name}")
    data = read_libsvm_data(paths[0])
    X = gather_columns(data.features, used_columns(data.features)).toarray()
    return minmax_scale(X, (-1, 1)), data.labels


def timed(work):
    """The median seconds of up to five runs, as many as start within four seconds."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 4:
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def sample(X, y, count):
    rows = np.random.default_rng(0).permutation(len(y))[:count]
    return X[rows], y[rows]


def peers():
    found = {"scikit-learn": (sklearn.svm.SVC, np.float64)}
    with suppress(ImportError):
        from sklearnex.svm import SVC as IntelSVC

        found |= {"intelex, float64": (IntelSVC, np.float64)}
        found |= {"intelex, float32": (IntelSVC, np.float32)}
    return found


def grid_search(peer, X, y, grid, folds, refit=True):
    kind, precision = peers()[peer]
    search = GridSearchCV(kind(cache_size=4000), grid, cv=folds, n_jobs=-1, refit=refit)
    return search.fit(X.astype(precision, copy=False), y)


def faster_peer(X, y, gammas):
    """By two folds at the grid's middle C and every gamma. This also starts the workers."""
    grid, rows = {"C": [COSTS[len(COSTS) // 2]], "gamma": gammas}, np.arange(len(y))
    folds = [(rows[rows % FOLDS != fold], rows[fold::FOLDS]) for fold in range(2)]
    seconds = {}
    for peer in peers():
        grid_search(peer, *sample(X, y, 500), grid, 2)
        started = time.perf_counter()
        grid_search(peer, X, y, grid, folds, refit=False)
        seconds[peer] = time.perf_counter() - started
        print(f"trial of {peer}: {seconds[peer]:.2f} s", file=sys.stderr)
    return min(seconds, key=seconds.get)


def compare_grids(name, X, y):
    search, grid = SVCCV(Cs=COSTS, gammas=GAMMAS[name], cv=FOLDS), {"C": COSTS}
    search.fit(*sample(X, y, 1500))
    ours, _ = timed(lambda: search.fit(X, y))
    peer = faster_peer(X, y, GAMMAS[name])
    theirs, other = timed(lambda: grid_search(peer, X, y, grid | {"gamma": GAMMAS[name]}, FOLDS))
    apart = np.abs(search.cv_results_["mean_test_score"] - other.cv_results_["mean_test_score"])
    agreement = f"mean scores within {apart.max():.4f}"
    report(f"`SVCCV`, {name}", ours, f"`GridSearchCV`, {peer}", theirs, GRID_TARGET, agreement)
    return theirs >= GRID_TARGET * ours and apart.max() <= SCORE_TOLERANCE


def compare_leave_one_out(name, X, y):
    """Brute force gets our own SVC, which is the fastest, and every core."""
    estimator = SVC(C=2, gamma=2)
    leave_one_out(estimator, *sample(X, y, 1000))
    ours, predictions = timed(lambda: leave_one_out(estimator, X, y))
    cross_val_predict(estimator, X, y, cv=8, n_jobs=-1)
    theirs, expected = timed(
        lambda: cross_val_predict(estimator, X, y, cv=LeaveOneOut(), n_jobs=-1)
    )
    same = int((predictions == expected).sum())
    agreement, rival = f"{same:,} of {len(y):,} rows equal", "a `dualsvm.SVC` fit for each row"
    report(f"`leave_one_out`, {name}", ours, rival, theirs, LEAVE_ONE_OUT_TARGET, agreement)
    return theirs >= LEAVE_ONE_OUT_TARGET * ours and same == len(y)


def report(task, ours, rival, theirs, target, agreement):
    times = f"{ours:.3g} | {rival} | {theirs:.3g} | {theirs / ours:.1f}× | {target}×"
    print(f"| {task} | {times} | {agreement} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=GAMMAS)
    options = parser.parse_args()
    data = {name: load(options.folder, name) for name in GAMMAS if options.only in (None, name)}
    print("| Task | Seconds | Against, with `n_jobs=-1` | Seconds | Ratio | Target | Agreement |")
    print("|---|---|---|---|---|---|---|")
    met = [compare_grids(name, *examples) for name, examples in data.items()]
    if "svmguide1" in data:
        met.append(compare_leave_one_out("svmguide1", *data["svmguide1"]))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
