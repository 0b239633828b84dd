"""dualsvm against itself: threads, a memory cap, growth, a grid search, and compile time.

python benchmarks/resources.py DATA_FOLDER [--only threads growth]
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import measure, timed
from peers import print_header, print_row
from workloads import KERNEL, WORKLOADS, prepared_file

Locate = Callable[[str], Path]
CAP = 200

FIRST_FIT = """
import pickle, sys, time
from dualsvm import SVC
X, y = pickle.load(open(sys.argv[1], "rb"))
times = []
for _ in range(2):
    started = time.perf_counter()
    SVC(gamma=0.05).fit(X, y)
    times.append(time.perf_counter() - started)
print(times[0] - times[1])
"""


def threads(locate: Locate) -> None:
    """Also the memory cap, which shares the two-thread baseline."""
    names = "One thread", "Two threads", "Ratio", "Memory added"
    print_header("Workload", *names, f"Time at {CAP} MB", f"Memory added at {CAP} MB")
    for name in KERNEL:
        one, two, capped = (
            measure("dualsvm", name, locate(name), extra=extra, fit_only=True, budget=5)
            for extra in ({"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 2, "cache_size": CAP})
        )
        times = [f"{found['fit']:.2f} s" for found in (one, two, capped)]
        added = [f"{found['peak'] - found['before']:.0f} MB" for found in (two, capped)]
        print_row(name, *times[:2], f"{one['fit'] / two['fit']:.2f}", added[0], times[2], added[1])


def growth(_: Locate) -> None:
    print_header("Rows", "Support vectors", "Time", "Per row × vector", f"Memory added at {CAP} MB")
    for rows in (50_000, 150_000, 500_000):
        found = measure(
            "dualsvm", "generated", rows, extra={"cache_size": CAP}, fit_only=True, budget=3
        )
        each = f"{found['fit'] / rows / found['vectors'] * 1e9:.2f} ns"
        added = f"{found['peak'] - found['before']:.0f} MB"
        print_row(f"{rows:,}", f"{found['vectors']:,}", f"{found['fit']:.3g} s", each, added)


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


def compiling(locate: Locate) -> None:
    print_header("First fit", "Compiling", "Loading the cache in a later process")
    for name in ("heart", "a9a"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FIT, str(locate(name))]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            seconds = [float(subprocess.check_output(command, env=environment)) for _ in range(2)]
        print_row(name, *(f"{each:.1f} s" for each in seconds))


def main() -> None:
    parts = {part.__name__: part for part in (threads, growth, grid_search, compiling)}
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
