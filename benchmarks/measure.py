"""One library on one workload, in a process of its own. It prints a line of JSON per stage."""

import importlib
import json
import os
import pickle
import resource
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp
from workloads import OF_ANY_SIZE, WORKLOADS, Workload

MODULES = {
    "dualsvm": "dualsvm",
    "scikit-learn": "sklearn.svm",
    "intelex float64": "sklearnex.svm",
    "intelex float32": "sklearnex.svm",
}
PREDICTED_ROWS = 2000
JUDGED_ROWS = 100_000


def measure(library: str, workload: str, data: Path | int, **options: Any) -> dict[str, Any]:
    """`data` is a prepared file or a number of rows to generate. A fit over `limit` has no time."""
    job = {"library": library, "workload": workload, "data": str(data), **options}
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [sys.executable, __file__, json.dumps(job)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, -signal.SIGALRM):
        raise SystemExit(f"{library} failed on {workload}:\n{done.stderr}")
    found: dict[str, Any] = {}
    for line in done.stdout.splitlines():
        found |= json.loads(line)
    return found


def timed(action: Callable[[], Any], budget: float, most: int = 5) -> float:
    """The median of as many runs as fit in `budget` seconds."""
    times: list[float] = []
    while not times or (sum(times) + times[-1] < budget and len(times) < most):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def naive_relative_gap(model: Any, workload: Workload, X: Any, y: Any) -> float:
    """From the public attributes, with NumPy in float64."""
    C, beta = workload.parameters["C"], np.asarray(model.dual_coef_[0], np.float64)
    vectors = X[model.support_]
    if workload.is_linear:
        outputs = X @ (beta @ vectors)
    else:
        gamma = workload.parameters.get("gamma") or 1 / (X.shape[1] * X.var())
        pieces = []
        right = np.column_stack([2 * vectors, np.ones(len(beta)), (vectors**2).sum(axis=1)]).T
        for rows in np.array_split(X, 1 + len(X) // 128):
            left = gamma * np.column_stack([rows, -(rows**2).sum(axis=1), -np.ones(len(rows))])
            exponents = left @ right
            pieces.append(np.exp(exponents, out=exponents) @ beta)
        outputs = np.concatenate(pieces)
    f, half_norm = outputs + float(model.intercept_[0]), beta @ outputs[model.support_] / 2
    if workload.estimator == "SVR":
        epsilon = workload.parameters["epsilon"]
        losses = np.abs(y - f) - epsilon
        dual = beta @ y[model.support_] - epsilon * np.abs(beta).sum() - half_norm
    else:
        losses, dual = 1 - np.where(y == y.max(), f, -f), np.abs(beta).sum() - half_norm
    primal = half_norm + C * losses.clip(0).sum()
    return float((primal - dual) / max(abs(primal), abs(dual)))


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux getrusage would start from the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def clock_shared_work() -> list[float]:
    """A list that gets the seconds of each stretch in which several threads have tasks."""
    from dualsvm._runtime.threads import ThreadPool

    plain, seconds, is_inside = ThreadPool.map, [], threading.Lock()

    def clocked(pool: ThreadPool, function: Any, tasks: Any, brief: bool = False) -> Any:
        if min(pool.size, len(tasks)) < 2 or not is_inside.acquire(blocking=False):
            return plain(pool, function, tasks, brief)
        started = time.perf_counter()
        try:
            return plain(pool, function, tasks, brief)
        finally:
            seconds.append(time.perf_counter() - started)
            is_inside.release()

    ThreadPool.map = clocked
    return seconds


def say(**found: Any) -> None:
    print(json.dumps(found), flush=True)


def make_model(library: str, workload: Workload, extra: dict[str, Any]) -> Any:
    module = importlib.import_module(MODULES[library])
    extra = extra if library == "dualsvm" else {"cache_size": 4000}
    return getattr(module, workload.estimator)(**workload.parameters, **extra)


def main(job: dict[str, Any]) -> None:
    library = job["library"]
    if job["workload"] in OF_ANY_SIZE:
        workload, make = OF_ANY_SIZE[job["workload"]]
        X, y = make(int(job["data"]))
    else:
        workload = WORKLOADS[job["workload"]]
        with Path(job["data"]).open("rb") as file:
            X, y = pickle.load(file)
    given = X.astype(np.float32) if library.endswith("float32") else X
    model, limit = make_model(library, workload, job.get("extra", {})), job.get("limit", 3600)

    few = np.random.default_rng(0).permutation(len(y))[:200]
    warm = make_model(library, workload, {})
    warm.set_params(**{"max_iter": 1000} if library == "scikit-learn" else {})
    warm.fit(given[few], y[few]).predict(given[few])
    say(before=psutil.Process().memory_info().rss / 2**20, rows=X.shape[0], features=X.shape[1])

    peaks, serial, shared = [], [], clock_shared_work() if job.get("fit_only") else []

    def fit() -> None:
        signal.alarm(limit)  # ends the process, even inside compiled code
        shared.clear()
        serial.append(timed(lambda: model.fit(given, y), 0) - sum(shared))
        peaks.append(peak_megabytes())

    say(fit=timed(fit, job.get("budget", 8), 5 if len(y) > 1000 else 200), peak=peaks[0])
    if library == "dualsvm":
        say(status=model.certificate_.status, vectors=len(model.support_))
        say(serial=statistics.median(serial))
    if not job.get("fit_only"):
        signal.alarm(limit)
        judge(library, model, workload, X, y, given)


def judge(library: str, model: Any, workload: Workload, X: Any, y: Any, given: Any) -> None:
    rows = np.linspace(0, len(y) - 1, PREDICTED_ROWS).astype(int)
    rows = rows[:: 1 + len(getattr(model, "classes_", ())) // 100]  # its cost grows with the pairs
    sample, answers = given[rows], []
    seconds = timed(lambda: answers.append(model.predict(sample)), budget=0.5, most=20)
    truth, errors = y[rows], answers[0] - y[rows]
    is_regression = workload.estimator == "SVR"
    score = 1 - (errors**2).mean() / truth.var() if is_regression else (errors == 0).mean()
    say(predict=seconds, score=float(score))
    row = given[:1]
    model.predict(row)
    say(one_row=timed(lambda: model.predict(row), 0.2, 200))
    if library == "dualsvm":  # scikit-learn may not finish its own fit, so it gets our model too.
        twin = model.to_sklearn()
        say(twin_one_row=timed(lambda: twin.predict(row), 0.2, 200))
    # This comes last, since BLAS's threads spin for a while afterwards and would slow the rest.
    if model.dual_coef_.shape[0] == 1 and not sp.issparse(X) and len(y) <= JUDGED_ROWS:
        say(gap=naive_relative_gap(model, workload, X, y))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
