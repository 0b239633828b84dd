"""Fits and predictions that between them call every leaf, with every type that it is given."""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor

import dualsvm
from dualsvm._kernels.cache import KernelCache, cache_memory
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.rows import as_rows
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._linear.design import design_of
from dualsvm._linear.systems import System, gram_of
from dualsvm._runtime import cold_start, compile_cache
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.compile_workers import workers
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import Team

_MOST_PROCESSES = 8


def compile_every_path(n_jobs: int | None) -> Path:
    """Returns the folder that now holds the code."""
    places = compile_cache.folders()
    if (folder := compile_cache.writable_folder()) is None:
        raise ValueError(
            f"Cannot write to {' or '.join(map(str, places))}. Set NUMBA_CACHE_DIR to a folder "
            "that can be written"
        )
    count = min(thread_count(n_jobs), _MOST_PROCESSES)
    with workers(__name__, [share / count for share in range(1, count)]):
        walk(0.0)
    if compile_cache.failures:
        raise compile_cache.failures[0]
    return folder


def walk(start: float) -> None:
    """Take all the paths. Each process starts at another share of the list, and all are cached."""
    every = list(_paths())
    first = int(start * len(every))
    with warnings.catch_warnings(action="ignore"), cold_start.compiling_alone():
        for path in every[first:] + every[:first]:
            path()


def _paths() -> Iterator[Callable[[], object]]:
    SVC, SVR, LinearSVC, LinearSVR = dualsvm.SVC, dualsvm.SVR, dualsvm.LinearSVC, dualsvm.LinearSVR

    def path(model: Any, *shape: Any, **how: Any) -> Callable[[], object]:
        return partial(_use, model.set_params(n_jobs=2), *shape, **how)

    yield path(SVC(probability=True), 60, 4, classes=3)
    yield path(SVC(), 6000, 4)
    yield path(SVR(C=1000, tol=1e-9, gamma=3), 700, 3)
    yield path(dualsvm.NuSVC(nu=0.2), 700, 4)
    yield path(dualsvm.SVDD(), 700, 4)
    yield path(SVC(), 60, 40, density=0.1, dense=True)
    for kernel in ("rbf", "linear", "laplacian", "chi2"):
        yield path(SVC(kernel=kernel), 60, 4)
        yield path(SVC(kernel=kernel), 700, 4)
        yield path(SVC(kernel=kernel, max_iter=500), 2500, 20_000, density=0.002)
    yield path(SVC(), 2500, 300)
    yield path(SVC(C=10), 6000, 60, noise=0)
    yield _kernel_caches
    yield _linear_systems
    yield path(SVC(kernel="linear"), 1500, 300)
    yield path(SVC(), 1000, 100, classes=50)
    yield path(SVC(), 2400, 100, classes=6)
    yield path(SVC(kernel="precomputed"), 700, 700)
    yield path(dualsvm.SVCCV(Cs=4, gammas=3, cv=3), 700, 100)
    yield lambda: dualsvm.leave_one_out(SVC(), *_data(SVC(), 520, 2, noise=0))
    if find_spec("distributed"):
        yield _on_a_cluster
    linear: list[Any] = [
        partial(LinearSVC, probability=True),
        partial(LinearSVC, loss="hinge"),
        partial(LinearSVC, penalty="l1"),
        partial(LinearSVC, multi_class="crammer_singer"),
        LinearSVR,
        partial(LinearSVR, loss="squared_epsilon_insensitive"),
    ]
    shapes = (60, 4, 1), (3000, 20, 1), (3000, 300, 0.02), (200, 600, 1), (1500, 5000, 0.01)
    for make, (rows, features, density), classes in product(linear, shapes, (2, 9)):
        for dtype in (np.float64, np.float32) if density == 1 else (np.float64,):
            if classes == 2 or is_classifier(make()):
                model = make().set_params(max_iter=10)
                yield path(model, rows, features, classes=classes, density=density, dtype=dtype)


def _data(
    model: Any,
    rows: int,
    features: int,
    classes: int = 2,
    density: float = 1,
    dense: bool = False,
    noise: float = 0.3,
    dtype: Any = float,
) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    X: Any = random.random((rows, features)) if density == 1 else _sparse(rows, features, density)
    X = X.toarray() if dense else X
    signal = X @ random.normal(size=features)
    signal += noise * signal.std() * random.normal(size=rows)
    y = signal if is_regressor(model) else signal.argsort().argsort() * classes // rows
    return (X @ X.T if getattr(model, "kernel", "") == "precomputed" else X).astype(dtype), y


def _sparse(rows: int, features: int, density: float) -> Any:
    random, count = np.random.default_rng(1), int(rows * features * density)
    places = random.integers(rows, size=count), random.integers(features, size=count)
    return sp.csr_array((random.random(count), places), shape=(rows, features))


def _use(model: Any, *shape: Any, **how: Any) -> None:
    X, y = _data(model, *shape, **how)
    model.fit(X, y)
    for method in ("predict", "decision_function"):
        for rows in (X[:1], X) if hasattr(model, method) else ():
            getattr(model, method)(rows)
    if X.shape[0] < 1000 and getattr(model, "kernel", "") != "precomputed":
        model.diagnose(X, y)
        dualsvm.certify(model, X, y)
        if X.shape[1] < 10:
            model.shapley_values(X[:2], X[:4])


def _kernel_caches() -> None:
    """Only long fits evict and narrow in both precisions, so these steps are taken directly."""
    rows, team = np.arange(64), Team()
    data = as_rows(np.random.default_rng(0).random((64, 4)), team)
    matrix = formula_matrix(Kernel("rbf"), data, data)
    for precision in (np.float32, np.float64):
        out = Buffers().matrix("out", 64, 64, precision)
        memory = cache_memory(Buffers(), "cache", 1 << 20, 64, precision)
        cache = KernelCache(matrix, rows, memory, is_shared=False)
        cache.fetch(rows[:8], team)
        cache.fill_gram(rows, out, team)
        cache.narrow(rows[:16].copy(), team)
        StoredMatrix.whole(matrix, 64, team).fill(rows, rows, out, rows, team)


def _linear_systems() -> None:
    """Which solver a Newton step gets depends on costs, so each is called directly."""
    design = design_of(_sparse(2000, 3000, 0.005), 1.0, Team())
    curvature = np.ones(2000)
    System(design, True, Team()).solve(curvature, np.ones(design.width))
    gram_of(design_of(_sparse(2000, 200, 0.02), 1.0, Team()), curvature, Team())


def _on_a_cluster() -> None:
    """Its one worker is in this process."""
    import dask.array as da
    from distributed import Client, LocalCluster

    where = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 100,
    }
    with (
        LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **where) as cluster,
        Client(cluster),
    ):
        for model in (dualsvm.SVC(), dualsvm.LinearSVC()):
            X, y = _data(model, 6000, 4)
            model.fit(da.from_array(X), y)


if __name__ == "__main__":
    walk(pickle.load(sys.stdin.buffer))
