"""dualsvm against itself: threads, a memory cap, many classes, growth and a grid search.

python benchmarks/resources.py DATA_FOLDER [--only threads growth]
"""

import argparse
import pickle
import statistics
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from measure import measure, timed
from peers import print_header, print_row
from workloads import EVERYDAY, KERNEL, WORKLOADS, prepared_file

Locate = Callable[[str], Path]
CAP = 200


def threads(locate: Locate) -> None:
    """Also the memory cap, which shares the two-thread baseline."""
    names = "One thread", "Two threads", "Ratio", "Serial share", "Memory added"
    print_header("Workload", *names, f"Time at {CAP} MB", f"Memory added at {CAP} MB")
    ratios = []
    for name in KERNEL | EVERYDAY:
        one, two, capped = (
            measure("dualsvm", name, locate(name), extra=extra, fit_only=True, budget=2)
            for extra in ({"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 2, "cache_size": CAP})
        )
        times = [f"{found['fit']:.2f} s" for found in (one, two, capped)]
        added = [f"{found['peak'] - found['before']:.0f} MB" for found in (two, capped)]
        ratio = one["fit"] / two["fit"]
        if one["fit"] > 0.5:
            ratios.append(ratio)
        serial = f"{two['serial'] / one['fit']:.0%}"
        print_row(name, *times[:2], f"{ratio:.2f}", serial, added[0], times[2], added[1])
    mean = statistics.geometric_mean(ratios)
    print(f"\nTwo threads against one, where one takes over half a second: {mean:.2f}×.")


def many_classes(locate: Locate) -> None:
    import sklearn.svm

    import dualsvm

    X, y = pickle.loads(locate("classes-1000").read_bytes())
    model = dualsvm.SVC(**KERNEL["classes-1000"].parameters, cache_size=CAP, probability=True)
    model.fit(X[y < 60], y[y < 60]).predict_proba(X[:99])
    print_header(f"1,000 classes at {CAP} MB", "Peak allocated", "Of which kept")
    for name, action in {
        "`fit`": lambda: model.set_params(probability=False).fit(X, y),
        "`predict`, 200 rows": lambda: model.predict(X[:200]),
        "`fit` with probabilities": lambda: model.set_params(probability=True).fit(X, y),
        "`predict_proba`, 50 rows": lambda: model.predict_proba(X[:50]),
    }.items():
        tracemalloc.start()
        action()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print_row(name, f"{peak / 2**20:.0f} MB", f"{kept / 2**20:.0f} MB")
    print_header("Stored model", "dualsvm's pickle", "scikit-learn's")
    for name in "banking", "faces-60", "faces-200":
        X, y = pickle.loads(locate(name).read_bytes())
        models = (each.SVC(**WORKLOADS[name].parameters) for each in (dualsvm, sklearn.svm))
        print_row(name, *(f"{len(pickle.dumps(m.fit(X, y))) / 2**20:.1f} MB" for m in models))


def growth(_: Locate) -> None:
    print_header("Data", "Rows", "Support vectors", "Time", "Per row × vector", "Memory added")
    cases = [("generated", 100_000), ("generated", 1_000_000), ("moons", 1_000_000)]
    for name, n_rows in cases:
        found = measure("dualsvm", f"any {name}", n_rows, fit_only=True, budget=3)
        assert found["status"] == "optimal"
        each = f"{found['fit'] / n_rows / found['vectors'] * 1e9:.2f} ns"
        added = f"{found['peak'] - found['before']:.0f} MB"
        counts = f"{n_rows:,}", f"{found['vectors']:,}"
        print_row(name, *counts, f"{found['fit']:.3g} s", each, added)


def grid_search(locate: Locate) -> None:
    from sklearn.model_selection import GridSearchCV

    from dualsvm import SVC

    X, y = pickle.loads(locate("ijcnn1").read_bytes())
    times: dict[int | None, list[float]] = {None: [], 1: []}
    for n_jobs in [1] + [None, 1] * 3:  # the first run starts the workers
        search = GridSearchCV(
            SVC(gamma=2, n_jobs=n_jobs), {"C": [1, 8]}, cv=3, n_jobs=-1, refit=False
        )
        times[n_jobs].append(timed(lambda search=search: search.fit(X, y), budget=0))
    default, single = (sorted(each[-3:])[1] for each in times.values())
    print(
        f"\nIn GridSearchCV(n_jobs=-1): {default:.2f} s by default, {single:.2f} s with n_jobs=1."
    )


def main() -> None:
    parts = {part.__name__: part for part in (threads, many_classes, growth, grid_search)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the data sets are, as NAME.libsvm[.xz]")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.only:
            parts[part](
                lambda name: prepared_file(WORKLOADS[name], arguments.folder, Path(scratch))
            )


if __name__ == "__main__":
    main()
