"""Time device="cuda" beside the CPU path and the floor: python benchmarks/gpu.py DATA_FOLDER"""

import argparse
import statistics
import time
from pathlib import Path

import cupy
import scipy.sparse as sp
from sklearn.base import clone
from workloads import GENERATED, KERNEL, generated, load

import dualsvm

PREDICTED_ROWS = 10_000


def median_seconds(call, enough=2.0):
    """Of up to five calls, stopping once they have taken `enough` seconds."""
    times = []
    while len(times) < 5 and sum(times) < enough:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def product_rate(size=8192):
    """Float64 operations a second, which is the precision that a certificate needs."""
    square = cupy.random.default_rng(0).random((size, size))
    return 2 * size**3 / median_seconds(lambda: float((square @ square)[0, 0]))


def compare(name, workload, X, y, rate):
    gpu = getattr(dualsvm, workload.estimator)(**workload.parameters, device="cuda").fit(X, y)
    cpu, rows = clone(gpu).set_params(device="cpu"), X[:PREDICTED_ROWS]
    cpu.fit(X[::4], y[::4]).predict(rows)  # compiles
    gpu.predict(rows)
    fits = [median_seconds(lambda model=model: model.fit(X, y)) for model in (gpu, cpu)]
    predictions = [median_seconds(lambda model=model: model.predict(rows)) for model in (gpu, cpu)]
    width = X.nnz / X.shape[0] if sp.issparse(X) else X.shape[1]
    floor = 2 * X.shape[0] * len(gpu.support_) * width / rate
    ours, theirs = gpu.certificate_, cpu.certificate_
    agrees = max(ours.dual, theirs.dual) <= min(ours.primal, theirs.primal)
    figures = " | ".join(f"{seconds:.3g}" for seconds in (*fits, floor, *predictions))
    print(f"| {name} | {figures} | {ours.status}, {ours.relative_gap:.0e} | {agrees} |", flush=True)


def main():
    names = [*KERNEL, "generated"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LIBSVM files")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options, rate = parser.parse_args(), product_rate()
    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}: {rate / 1e12:.0f} TFLOP/s")
    print("| Data | GPU fit | CPU fit | Floor | GPU predict | CPU predict | Gap | Bounds overlap |")
    for name in options.only:
        workload = KERNEL.get(name, GENERATED)
        data = generated(1_000_000) if workload is GENERATED else load(workload, options.data)
        compare(name, workload, *data, rate)


if __name__ == "__main__":
    main()
