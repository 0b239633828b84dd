"""dualsvm.model_selection against scikit-learn's and intelex's searches and permutation tests.

    python benchmarks/many_fits.py DATA_FOLDER [--quick] [--only grid nested permutations linear]

The folder holds svmguide1, spam and usps in LIBSVM's format, and banking77.csv. Run it on an idle
machine. It prints Markdown, and exits with 1 if a target is missed or the scores disagree.

Both sides get `n_jobs=-1`, and the peer is the faster of scikit-learn and intelex, if that is
installed. With `--quick` our side still does the whole job, but the peer does a part of it, and
its time is scaled up. Such times are marked with ≈.
"""

import argparse
import statistics
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import sklearn.svm
from sklearn import model_selection as theirs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, scale
from workloads import Workload, load

import dualsvm
from dualsvm import model_selection as ours

GRID_DATA = ("svmguide1", "spam", "usps")
COSTS = [0.25, 1, 4, 16, 64, 256]
GAMMAS = [1 / 16, 1 / 4, 1, 4]  # These are divided by the number of features.
LINEAR_COSTS = [0.01, 0.03, 0.1, 0.3, 1, 3, 10]
N_FOLDS = 5
NESTED_ROWS = 500
N_PERMUTATIONS = 1000
QUICK_PEER_SECONDS = 3  # The peer does as many permutations as take about this long.
SCORE_TOLERANCE = 0.005


class Row(NamedTuple):
    job: str
    seconds: float
    peer: str
    peer_seconds: float
    is_scaled: bool
    difference: float  # The largest, between our mean scores and the peer's.

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def timed(work):
    """The median seconds of up to five runs, as many as start within two seconds."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 2:
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def kernel_peers():
    found = {"scikit-learn": sklearn.svm.SVC}
    with suppress(ImportError):
        from sklearnex.svm import SVC

        found["intelex"] = SVC
    return found


def start_workers():
    """joblib's processes and their imports are not part of any time."""
    X = np.random.default_rng(0).normal(size=(100, 4))
    for kind in kernel_peers().values():
        theirs.cross_val_score(behind_scaler(kind()), X, np.arange(100) % 2, cv=20, n_jobs=-1)
    ours.cross_val_score(behind_scaler(dualsvm.SVC()), X, np.arange(100) % 2)


def behind_scaler(svm):
    return Pipeline([("scaler", StandardScaler()), ("svm", svm)])


def grid_for(X):
    return {"svm__C": COSTS, "svm__gamma": [gamma / X.shape[1] for gamma in GAMMAS]}


def fastest(job, seconds, attempts, is_scaled):
    """`attempts` has each peer's seconds, and how far its scores are from ours."""
    peer = min(attempts, key=lambda name: attempts[name][0])
    peer_seconds, difference = attempts[peer]
    return Row(job, seconds, peer, peer_seconds, is_scaled, difference)


def peer_search(model, grid, X, y, our_search, quick_points):
    """With `quick_points`, the peer fits only those on the first fold, and does not refit.

    Its time is then that of its fits and scores, scaled up and spread perfectly over the cores.
    """
    results = our_search.cv_results_
    if quick_points is None:
        seconds, search = timed(lambda: theirs.GridSearchCV(model, grid, n_jobs=-1).fit(X, y))
        differences = search.cv_results_["mean_test_score"] - results["mean_test_score"]
        return seconds, np.abs(differences).max()
    points = [results["params"][index] for index in quick_points]
    grids = [{name: [value] for name, value in point.items()} for point in points]
    first_fold = [next(theirs.StratifiedKFold(N_FOLDS).split(X, y))]
    search = theirs.GridSearchCV(model, grids, cv=first_fold, refit=False, n_jobs=-1).fit(X, y)
    each = (search.cv_results_["mean_fit_time"] + search.cv_results_["mean_score_time"]).mean()
    differences = search.cv_results_["mean_test_score"] - results["split0_test_score"][quick_points]
    return each * N_FOLDS * len(results["params"]) / joblib.cpu_count(), np.abs(differences).max()


def compare_grid(name, X, y, quick):
    grid = grid_for(X)
    search = ours.GridSearchCV(behind_scaler(dualsvm.SVC()), grid, n_jobs=-1)
    seconds, _ = timed(lambda: search.fit(X, y))
    quick_points = None
    if quick and X.size > 1_000_000:
        # One point at each gamma, with C from the middle of its range outwards.
        quick_points = [len(GAMMAS) * cost + gamma for gamma, cost in enumerate([4, 3, 2, 1])]
    elif quick and X.size > 100_000:
        quick_points = list(range(len(COSTS) * len(GAMMAS)))
    attempts = {
        peer: peer_search(behind_scaler(kind(cache_size=2000)), grid, X, y, search, quick_points)
        for peer, kind in kernel_peers().items()
    }
    return fastest(f"Grid of 24 points, {name}", seconds, attempts, quick_points is not None)


def compare_nested(name, X, y, quick):
    rows = np.random.default_rng(0).permutation(len(y))[:NESTED_ROWS]
    X = X[rows]
    y = y[rows]
    folds = list(theirs.StratifiedKFold(N_FOLDS).split(X, y))

    def nested(module, kind, folds):
        search = module.GridSearchCV(behind_scaler(kind()), grid_for(X), n_jobs=-1)
        return module.cross_val_score(search, X, y, cv=folds)

    seconds, scores = timed(lambda: nested(ours, dualsvm.SVC, folds))
    n_folds = 1 if quick else N_FOLDS
    attempts = {}
    for peer, kind in kernel_peers().items():
        peer_seconds, peer_scores = timed(lambda kind=kind: nested(theirs, kind, folds[:n_folds]))
        difference = abs(peer_scores.mean() - scores[:n_folds].mean())
        attempts[peer] = (peer_seconds * N_FOLDS / n_folds, difference)
    return fastest(f"Nested 5 × 5, {NESTED_ROWS} rows of {name}", seconds, attempts, quick)


def peer_permutations(model, X, y, our_score, quick):
    """The true labels are scored before the workers start, so they are timed apart."""

    def test(count):
        started = time.perf_counter()
        score = theirs.permutation_test_score(model, X, y, n_permutations=count, n_jobs=-1)[0]
        return time.perf_counter() - started, abs(score - our_score)

    if not quick:
        return test(N_PERMUTATIONS)
    alone, _ = timed(lambda: theirs.cross_val_score(model, X, y))
    count = joblib.cpu_count() * max(1, round(QUICK_PEER_SECONDS / alone))
    seconds, difference = test(count)
    return alone + (seconds - alone) * N_PERMUTATIONS / count, difference


def compare_permutations(n_rows, n_features, kernel, quick):
    """Two rows: against the same model, and against a peer that is handed the Gram matrix."""
    generator = np.random.default_rng(1)
    y = generator.permutation(n_rows) % 2
    X = generator.normal(size=(n_rows, n_features)) + y[:, None] * 3 / np.sqrt(n_features)

    def model_of(kind):
        return kind(kernel="linear") if kernel == "linear" else behind_scaler(kind())

    model = model_of(dualsvm.SVC)
    seconds, (score, _, _) = timed(
        lambda: ours.permutation_test_score(model, X, y, n_permutations=N_PERMUTATIONS, n_jobs=-1)
    )
    job = f"1,000 permutations, {n_rows:,} × {n_features:,} {kernel}"
    attempts = {
        peer: peer_permutations(model_of(kind), X, y, score, quick)
        for peer, kind in kernel_peers().items()
    }
    yield fastest(job, seconds, attempts, quick)
    gram = linear_kernel(X) if kernel == "linear" else rbf_kernel(scale(X))
    given = sklearn.svm.SVC(kernel="precomputed")  # intelex hands this kernel to scikit-learn.
    peer_seconds, difference = peer_permutations(given, gram, y, score, quick)
    # Our scaler learns from each fold, and the Gram matrix from all rows, so the scores differ.
    difference = difference if kernel == "linear" else 0.0
    yield Row(job, seconds, "scikit-learn, given the Gram matrix", peer_seconds, quick, difference)


def compare_linear(folder, quick):
    table = pd.read_csv(next(folder.glob("banking77.csv*")))
    X = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit_transform(table["text"])
    y = table["category"].to_numpy(str)
    grid = {"C": LINEAR_COSTS}
    search = ours.GridSearchCV(dualsvm.LinearSVC(), grid, n_jobs=-1)
    seconds, _ = timed(lambda: search.fit(X, y))
    quick_points = list(range(len(LINEAR_COSTS))) if quick else None
    attempt = peer_search(sklearn.svm.LinearSVC(), grid, X, y, search, quick_points)
    return fastest("Seven values of C, banking-words", seconds, {"scikit-learn": attempt}, quick)


def report(row, target=None):
    """Returns whether the row is as it should be."""
    peer_seconds = f"{'≈ ' if row.is_scaled else ''}{row.peer_seconds:.3g}"
    cells = [row.job, f"{row.seconds:.3g}", row.peer, peer_seconds, f"{row.ratio:.1f}×"]
    cells += [f"{target}×" if target else "", f"{row.difference:.4f}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return row.difference <= SCORE_TOLERANCE and row.ratio >= (target or 0)


def report_with_mean(rows, target):
    ratios = []
    do_agree = True
    for row in rows:
        do_agree &= report(row)
        ratios.append(row.ratio)
    mean = statistics.geometric_mean(ratios)
    print(f"| Their geometric mean | | | | {mean:.1f}× | {target}× | |", flush=True)
    return do_agree and mean >= target


def main():
    jobs = ["grid", "nested", "permutations", "linear"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options = parser.parse_args()
    quick = options.quick
    warnings.filterwarnings("ignore", module="sklearn")
    data = {}
    if {"grid", "nested"} & set(options.only):
        data = {name: load(Workload(name, {}, "none"), options.folder) for name in GRID_DATA}
    start_workers()

    print("| Job | Seconds | Peer | Its seconds | Ratio | Target | Scores differ by |")
    print("|---|---|---|---|---|---|---|")
    are_met = []
    if "grid" in options.only:
        rows = (compare_grid(name, X, y, quick) for name, (X, y) in data.items())
        are_met.append(report_with_mean(rows, target=8))
    if "nested" in options.only:
        rows = (compare_nested(name, X, y, quick) for name, (X, y) in data.items())
        are_met.append(report_with_mean(rows, target=15))
    if "permutations" in options.only:
        are_met += map(report, compare_permutations(200, 20_000, "linear", quick), [300, 20])
        are_met += map(report, compare_permutations(1000, 200, "rbf", quick), [30, 8])
    if "linear" in options.only:
        are_met.append(report(compare_linear(options.folder, quick), target=10))
    if quick:
        print("\n≈ The peer did a part of the job, and its time was scaled up.")
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
