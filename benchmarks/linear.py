"""LinearSVC and LinearSVR beside scikit-learn and multi-core LIBLINEAR.

python benchmarks/linear.py DATA_FOLDER [--only news20 mnist] [--parts fits growth]
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from measure import timed
from peers import print_header, print_row
from sklearn import datasets, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import scale
from workloads import Workload, generated, prepared_file

import dualsvm

SMOOTH = {
    "news20": Workload("news20", {"C": 1}, "unit rows", "LinearSVC"),
    "banking-words": Workload("banking77", {"C": 1}, "words", "LinearSVC"),
    "banking": Workload("banking77-minilm", {"C": 1}, "dense unit rows", "LinearSVC"),
    "mnist": Workload("mnist", {"C": 0.1}, "pixels", "LinearSVC"),
    "mnist-parity": Workload("mnist", {"C": 1}, "pixels, odd against even", "LinearSVC"),
    "mnist-3-8": Workload("mnist", {"C": 1}, "pixels, 3 against 8", "LinearSVC"),
}
KINKED = {
    "news20-l1": Workload("news20", {"C": 1, "penalty": "l1"}, "unit rows", "LinearSVC"),
    "usps-l1": Workload("usps", {"C": 0.1, "penalty": "l1"}, "none", "LinearSVC"),
    "a9a-hinge": Workload("a9a", {"C": 10, "loss": "hinge"}, "none", "LinearSVC"),
    "spam-raw": Workload("spam", {"C": 1, "loss": "hinge"}, "none", "LinearSVC"),
    "cadata": Workload("cadata", {"C": 10, "epsilon": 0.1}, "standard", "LinearSVR"),
}
LINEAR = SMOOTH | KINKED
NEAR = 0.01  # a peer counts only if its objective is this close to the optimum


def data_of(workload: Workload, folder: Path) -> tuple[Any, Any]:
    if workload.preparation != "words":
        with tempfile.TemporaryDirectory() as scratch:
            return pickle.loads(prepared_file(workload, folder, Path(scratch)).read_bytes())
    table = pd.read_csv(next(folder.glob(f"{workload.file}.csv*")))
    X = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit_transform(table.iloc[:, 0])
    return X.sorted_indices(), table.iloc[:, 1].factorize(sort=True)[0]


def libraries_for(workload: Workload) -> list[str]:
    """LIBLINEAR's are named by their option -s."""
    settings = workload.parameters
    solvers = [13] if "epsilon" in settings else [5] if "penalty" in settings else [1, 2]
    return ["dualsvm", "scikit-learn", *map(str, [3] if "loss" in settings else solvers)]


def objective(workload: Workload, X: Any, y: Any, w: Any) -> float:
    """`w` has a column for each function, and the intercepts in its last row."""
    settings, f = workload.parameters, X @ w[:-1] + w[-1]
    if "epsilon" in settings:
        loss = (np.abs(y - f[:, 0]) - settings["epsilon"]).clip(0)
    else:
        signs = 2.0 * (y[:, None] == np.unique(y)[-w.shape[1] :]) - 1
        loss = (1 - signs * f).clip(0) ** (1 if "loss" in settings else 2)
    penalty = np.abs(w).sum() if "penalty" in settings else np.square(w).sum() / 2
    return float(penalty + settings["C"] * loss.sum())


def by_liblinear(solver: str, workload: Workload, X: Any, y: Any) -> tuple[float, Any]:
    from liblinear import liblinearutil as peer

    settings, models = workload.parameters, []
    threads = "" if solver == "13" else f"-m {len(os.sched_getaffinity(0))}"
    options = f"-q -B 1 -s {solver} -c {settings['C']} -p {settings.get('epsilon', 0.1)} {threads}"
    problem = peer.problem(y, sp.csr_matrix(X), bias=1)
    seconds = timed(lambda: models.append(peer.train(problem, peer.parameter(options))), budget=3)
    labels = [0, 0] if solver == "13" else models[0].get_labels()
    count = len(labels) if len(labels) > 2 else 1
    w = np.ctypeslib.as_array(models[0].w, (X.shape[1] + 1, count)).copy()
    return seconds, w[:, np.argsort(labels)] if count > 1 else -w if labels[0] < labels[1] else w


def fit_here(library: str, name: str, path: str) -> None:
    warnings.simplefilter("ignore")
    workload, (X, y), found = LINEAR[name], pickle.loads(Path(path).read_bytes()), {}
    if library.isdecimal():
        seconds, w = by_liblinear(library, workload, X, y)
    else:
        kind = getattr(dualsvm if library == "dualsvm" else svm, workload.estimator)
        model = kind(**workload.parameters)
        if library == "dualsvm":  # to load its compiled code
            told = model.fit(X, y).certificate_
            found = {"status": told.status, "dual": told.dual}
        seconds = timed(lambda: model.fit(X, y), budget=3)
        w = np.vstack([np.atleast_2d(model.coef_).T, model.intercept_])
    print(json.dumps({"fit": seconds, "primal": objective(workload, X, y, w), **found}))


def fit_apart(library: str, name: str, path: Path) -> dict[str, Any]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [sys.executable, __file__, "--one", library, name, str(path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{library} failed on {name}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def print_fits(folder: Path, names: list[str]) -> None:
    print_header("Workload", "dualsvm", "scikit-learn", "LIBLINEAR", "Speed-up")
    ratios = {}
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "data"
            path.write_bytes(pickle.dumps(data_of(LINEAR[name], folder), protocol=5))
            found = [fit_apart(library, name, path) for library in libraries_for(LINEAR[name])]
        for each in found:
            each["excess"] = each["primal"] / found[0]["dual"] - 1
        ours, sklearn, *solvers = found
        liblinear = min(solvers, key=lambda each: (each["excess"] > NEAR, each["fit"]))
        near = [each["fit"] for each in (sklearn, liblinear) if each["excess"] <= NEAR]
        ratios[name] = min(near, default=max(sklearn["fit"], liblinear["fit"])) / ours["fit"]
        cells = [
            f"{each['fit']:.3g} s ({each['excess']:.0e})" for each in (ours, sklearn, liblinear)
        ]
        print_row(name, f"{cells[0]}, {ours['status']}", *cells[1:], f"{ratios[name]:.1f}×")
        sys.stdout.flush()
    for group in SMOOTH, KINKED:
        if own := [name for name in group if name in ratios]:
            mean = statistics.geometric_mean(ratios[name] for name in own)
            print(f"\n{', '.join(own)}: {mean:.1f}× in the geometric mean.")


def words(n_rows: int) -> tuple[Any, Any]:
    """Unit rows of 40 words out of 50,000, by Zipf's law. A third belong to one of 10 classes."""
    random, y = np.random.default_rng(0), np.arange(n_rows) % 10
    columns = (50_000 ** random.random((n_rows, 40))).astype(np.int32)
    columns[:, ::3] = (columns[:, ::3] + 97 * y[:, None]) % 50_000
    parts = np.full(columns.size, 40**-0.5), columns.ravel(), 40 * np.arange(n_rows + 1, dtype="i")
    X = sp.csr_array(parts, shape=(n_rows, 50_000))
    X.sum_duplicates()
    return X, np.where(random.random(n_rows) < 0.05, random.permutation(y), y)


def print_growth() -> None:
    print_header("Data", "Loss", "Rows", "Seconds", "Ratio", "Data, MB", "Added at the peak, MB")
    for make, fewest in (generated, 100_000), (words, 20_000):
        for loss in "squared_hinge", "hinge":
            times = []
            for n_rows in fewest, 10 * fewest:
                (X, y), model = make(n_rows), dualsvm.LinearSVC(loss=loss)
                tracemalloc.start()
                model.fit(X, y)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                times.append(timed(lambda X=X, y=y, model=model: model.fit(X, y), budget=1.5))
                size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
                figures = times[-1], times[-1] / times[0], size / 2**20, peak / 2**20
                print_row(make.__name__, loss, f"{n_rows:,}", *(f"{each:.3g}" for each in figures))


def print_tiny() -> None:
    print_header("Data", "Fit, ms", "scikit-learn", "One row, ms", "scikit-learn")
    cases = [(name, "LinearSVC") for name in ("iris", "wine", "breast_cancer")]
    for name, kind in [*cases, ("diabetes", "LinearSVR")]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        X, y = scale(X), scale(y) if kind == "LinearSVR" else y
        models = [getattr(library, kind)().fit(X, y) for library in (dualsvm, svm)]
        fits = [timed(lambda m=m, X=X, y=y: m.fit(X, y), 0.4, 300) for m in models]
        rows = [timed(lambda m=m, X=X: m.predict(X[:1]), 0.1, 300) for m in models]
        print_row(name, *(f"{seconds * 1e3:.2g}" for seconds in (*fits, *rows)))


def print_linear_kernel(folder: Path) -> None:
    """SVC on news20, odd classes against even."""
    print_header("C", 'SVC(kernel="linear"), seconds')
    X, y = data_of(LINEAR["news20"], folder)
    for C in 1, 10, 100:
        model = dualsvm.SVC(kernel="linear", C=C).fit(X, y % 2)
        print_row(C, f"{timed(lambda model=model: model.fit(X, y % 2), budget=1.5):.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the data sets are")
    parser.add_argument("--only", nargs="+", choices=LINEAR, default=list(LINEAR))
    parts = ["fits", "growth", "tiny", "kernel"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if "fits" in arguments.parts:
        print_fits(arguments.folder, arguments.only)
    if "growth" in arguments.parts:
        print_growth()
    if "tiny" in arguments.parts:
        print_tiny()
    if "kernel" in arguments.parts:
        print_linear_kernel(arguments.folder)


if __name__ == "__main__":
    fit_here(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main()
