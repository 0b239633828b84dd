"""What each shortcut gains: python benchmarks/shortcuts.py [NAME ...] [--folder DATA]

Each is timed against a plan without it, on data made to suit it. With a folder of LIBSVM files it
is also timed on the workloads that reach it. The two plans alternate, and the least time counts.
Times are CPU seconds on one thread. Only "nearby blocks" uses all cores and the wall clock, so it
needs an idle machine, and runs only when it is named.

It prints Markdown, and exits with 1 if a fit is not optimal. A shortcut that gains under 20%
everywhere is not worth its code.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, faces, generated, load, moons, wide

import dualsvm
from dualsvm import SVC, SVCCV, SVR, LinearSVC
from dualsvm._plan import NEVER, forced_plan

SECONDS = 2.0  # A comparison is repeated until it has taken so long,
MOST_REPEATS = 5  # or has run so many times.
THREADED = ("nearby blocks",)

Data = tuple[Any, Any]


class Case(NamedTuple):
    title: str
    model: Any
    make_data: Callable[[], Data]


@dataclass(frozen=True)
class Shortcut:
    without: dict[str, Any]  # The fields of a plan that switch it off.
    cases: list[Case]
    workloads: tuple[str, ...] = ()


def clouds(n_rows: int, n_features: int, n_classes: int = 2, apart: float = 3.0) -> Data:
    """Normal classes whose centres are about `apart` from each other."""
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    centres = random.standard_normal((n_classes, n_features))
    centres = normalize(centres - centres.mean(axis=0)) * apart / 2
    return centres[y] + random.standard_normal((n_rows, n_features)), y


def low_rank(n_rows: int, n_features: int, n_classes: int, apart: float) -> Data:
    """Clouds in ten dimensions, turned into many features. Few rows become support vectors."""
    X, y = clouds(n_rows, 10, n_classes, apart)
    return X @ np.random.default_rng(1).standard_normal((10, n_features)), y


def text(n_rows: int, n_features: int, n_classes: int = 2) -> Data:
    """Unit rows of some 60 words, labelled by a linear rule."""
    random = np.random.default_rng(0)
    X = sp.random_array((n_rows, n_features), density=60 / n_features, format="csr", rng=random)
    return normalize(X), (X @ random.standard_normal((n_features, n_classes))).argmax(axis=1)


def curve(n_rows: int) -> Data:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 5))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * random.standard_normal(n_rows)


def many_targets(n_rows: int, n_features: int, n_targets: int) -> Data:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_features))
    return X, np.tanh(X @ random.standard_normal((n_features, n_targets)) / n_features**0.5)


def case(model: Any, make: Callable[..., Data], *arguments: Any) -> Case:
    title = f"`{model!r}` on {make.__name__}({', '.join(map(str, arguments))})"
    return Case(" ".join(title.split()), model, lambda: make(*arguments))


UNCACHED = {"cache": "nothing", "product_cache": False, "blas_products": False, "batching": True}
SEARCH = SVCCV(Cs=[1, 10], gammas=[0.0003, 0.001, 0.003, 0.01], cv=3)
SHORTCUTS = {
    "float32 rounds": Shortcut({"float32_rounds": False}, [case(SVC(C=10), clouds, 6000, 30)]),
    "whole matrix": Shortcut(
        UNCACHED,
        [
            case(SVC(C=10), clouds, 2000, 500),
            case(SVC(C=10, probability=True), clouds, 2000, 40),
        ],
        ("narrow",),
    ),
    "small working sets": Shortcut({"working_set_follows_steps": False}, [], ("narrow",)),
    "shared rows": Shortcut(UNCACHED, [case(SEARCH, clouds, 3000, 200)]),
    "rounded rows": Shortcut(UNCACHED, [case(SVR(), many_targets, 4000, 100, 10)]),
    "product cache": Shortcut({"product_cache": False}, [case(SEARCH, clouds, 3000, 1000)]),
    "class blocks": Shortcut(UNCACHED, [case(SVC(C=10), clouds, 4000, 100, 40, 6)]),
    "leaving class blocks": Shortcut(
        {"class_blocks_from": 0}, [case(SVC(C=10), low_rank, 7000, 256, 10, 10)], ("poly-usps",)
    ),
    "recent rows": Shortcut(UNCACHED, [case(SVC(C=10), clouds, 6000, 300)]),
    "BLAS products": Shortcut(
        {"blas_products": False}, [case(SVC(kernel="linear"), wide, 400, 20_000)], ("genes",)
    ),
    "inverted index": Shortcut({"inverted_index": False}, [case(SVC(C=4), text, 4000, 50_000)]),
    "batching": Shortcut({"batching": False}, [case(SVC(), faces, 60, 8)]),
    "pivoting": Shortcut({"pivoting": False}, [case(SVC(C=10), faces, 200, 10)], ("faces-200",)),
    "sampled start": Shortcut(
        {"sampled_start_from": NEVER}, [case(SVC(C=10, gamma=2), moons, 30_000)], ("a9a",)
    ),
    "screening": Shortcut(
        {"screening_from": NEVER}, [case(SVC(gamma=0.01), generated, 20_000)], ("w8a",)
    ),
    "Nyström screening": Shortcut(
        {"nystrom_from": NEVER}, [case(SVC(C=10, gamma=2), moons, 80_000)], ("cod-rna",)
    ),
    'kernel="linear": coordinate descent': Shortcut(
        {"coordinate_descent": False}, [case(SVC(kernel="linear"), text, 12_000, 20_000)]
    ),
    'kernel="linear": interior point': Shortcut(
        {"interior_point_after": NEVER}, [case(SVC(kernel="linear", C=100), clouds, 4000, 20, 2, 2)]
    ),
    "LinearSVC: dual descent": Shortcut(
        {"first_stage": "none"}, [case(LinearSVC(loss="hinge"), text, 10_000, 20_000)]
    ),
    "LinearSVC: lanes": Shortcut(
        {"first_stage": "dual descent"}, [case(LinearSVC(), text, 8000, 20_000, 16)]
    ),
    "LinearSVC: proximal Newton": Shortcut(
        {"first_stage": "none"}, [case(LinearSVC(penalty="l1"), text, 2000, 3000)]
    ),
    "LinearSVC: joint descent": Shortcut(
        {"first_stage": "none"},
        [case(LinearSVC(multi_class="crammer_singer"), text, 3000, 5000, 6)],
    ),
    "nearby blocks": Shortcut(
        {"nearby_blocks_from": NEVER}, [case(SVR(C=30, gamma=0.5), curve, 6000)], ("cpusmall",)
    ),
}


def compare(work: Callable[[], Any], switch_off: Callable[[], Any], clock: Any) -> list[float]:
    """The least seconds of `work` as it is, and within the context that `switch_off` makes."""

    def timed() -> float:
        started = clock()
        work()
        return float(clock() - started)

    with_it: list[float] = []
    without: list[float] = []
    while len(with_it) < MOST_REPEATS and sum(with_it) + sum(without) < SECONDS:
        with_it.append(timed())
        with switch_off():
            without.append(timed())
    return [min(with_it), min(without)]


def time_fits(name: str, case: Case, statuses: set[str]) -> list[float]:
    X, y = case.make_data()
    is_threaded = name in THREADED
    model = case.model.set_params(n_jobs=None if is_threaded else 1)

    def fit() -> None:
        fitted = getattr(model.fit(X, y), "best_estimator_", model)
        statuses.add(fitted.certificate_.status)

    clock = time.perf_counter if is_threaded else time.process_time
    with threadpool_limits(None if is_threaded else 1):
        return compare(fit, lambda: forced_plan(**SHORTCUTS[name].without), clock)


def time_few_rows() -> list[float]:
    """A prediction has no plan, so this shortcut is switched off at its threshold."""
    X, y = clouds(4000, 100)
    model = SVC(C=10, n_jobs=1).fit(X, y)
    with threadpool_limits(1):
        return compare(
            lambda: [model.predict(row) for row in X[:100, None]],
            lambda: mock.patch("dualsvm._backends.cpu.expansion.MOST_ROWS", 0),
            time.process_time,
        )


def cases_of(shortcut: Shortcut, folder: Path | None) -> Iterator[Case]:
    yield from shortcut.cases
    for name in shortcut.workloads if folder else ():
        workload = WORKLOADS[name]
        model = getattr(dualsvm, workload.estimator)(**workload.parameters)
        yield Case(name, model, lambda workload=workload: load(workload, folder))


def print_row(name: str, title: str, seconds: list[float]) -> None:
    with_it, without = seconds
    figures = f"{with_it:.3f} | {without:.3f} | {without / with_it:.2f}×"
    print(f"| {name} | {title} | {figures} |", flush=True)


def main() -> None:
    names = [*SHORTCUTS, "few rows"]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(names)}")
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, those on one thread")
    parser.add_argument("--folder", type=Path, help="LIBSVM files for the workloads")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"There is no {', '.join(unknown)}. Choose from {', '.join(names)}.")

    statuses: set[str] = set()
    print("| Shortcut | Case | With, s | Without, s | Gain |\n|---|---|---|---|---|")
    for name in options.names or [name for name in names if name not in THREADED]:
        if name == "few rows":
            print_row(name, "100 calls of `predict` on one row", time_few_rows())
            continue
        for each in cases_of(SHORTCUTS[name], options.folder):
            print_row(name, each.title, time_fits(name, each, statuses))
    if statuses - {"optimal"}:
        sys.exit(f"Some fits ended as {', '.join(statuses - {'optimal'})}.")


if __name__ == "__main__":
    main()
