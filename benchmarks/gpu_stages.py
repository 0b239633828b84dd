"""One job of gpu.py, in a process of its own. It prints Markdown, and exits with 1 on a fault."""

import argparse
import cProfile
import json
import os
import pstats
import sys
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pytest
from gpu_workloads import GENERATED, WORKLOADS, data_for, model_for
from measure import PREDICTED_ROWS, timed

from dualsvm._backends.cuda.device import Device, NoDeviceError, open_device
from dualsvm._kernels.kernel import family_of
from dualsvm._runtime.machine import thread_count

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

# The commands' tests are left out, since they need the `tables` extra.
BACKEND_TESTS = "cuda", "cuda_features", "every_backend"
HARD_CASES = "hard_cases", "exact_answers", "against_clarabel", "no_free_multiplier"
SCALED = "a9a", "banking", "mnist"
MOST_FUZZED = 1000
FUZZER_PATIENCE = 0.75  # No fit starts after this share of the fuzzer's time.


def backend(options: argparse.Namespace) -> bool:
    """Tests for the other kind of device, the CPU and the cluster say nothing about this one."""
    kind = "emulated" if options.emulated else "real"
    files = [f"tests/backends/test_{name}.py" for name in BACKEND_TESTS]
    return _pass([*files, "-k", kind])


def hard_cases(options: argparse.Namespace) -> bool:
    files = [f"tests/solver/test_{name}.py" for name in HARD_CASES]
    return _pass([*files, f"--device={'emulated' if options.emulated else 'real'}"])


def _pass(arguments: list[str]) -> bool:
    """Each failure is named as it happens, in case the time runs out. A crash loses one test."""
    os.chdir(ROOT)
    workers = min(6, thread_count(None))
    # The empty marker expression lets the slow tests run too.
    listed = ["-q", "--tb=short", f"--numprocesses={workers}", "-m", "", *arguments]
    return pytest.main(listed, plugins=[_FailuresAtOnce()]) == pytest.ExitCode.OK


class _FailuresAtOnce:
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            errors = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
            print(f"\nFAILED {report.nodeid}", *errors[:2], sep="\n", flush=True)


def fuzzer(options: argparse.Namespace) -> bool:
    from devices import make_cuda_the_default
    from fuzzer.cases import case_of, verdict_on

    counts: Counter[str] = Counter()
    with pytest.MonkeyPatch.context() as patch:
        make_cuda_the_default(patch)
        for seed in count():
            is_late = time.time() > options.started + FUZZER_PATIENCE * options.seconds
            if counts.total() >= MOST_FUZZED or (is_late and counts):
                break
            model = case_of(seed).model
            if getattr(model, "device", None) != "cuda" or not family_of(model.kernel).on_gpu:
                continue
            try:
                verdict = verdict_on(seed)
            except Exception as error:
                counts["faults"] += 1
                print(f"Seed {seed} raised {error!r}")
                continue
            counts["faults" if verdict.fault else verdict.status] += 1
            if verdict.fault:
                print(json.dumps(verdict))
    print(f"{counts.total()} fits, from seeds below {seed}: {dict(counts)}")
    return not counts["faults"]


def timings(options: argparse.Namespace) -> bool:
    """Warm, from host arrays, with the certificate. The CPU comes last, as it may take too long."""
    model, X, y = _warmed_up(options)
    rows = X[:PREDICTED_ROWS]
    budget = options.seconds / 10
    print("| Device | Fit, s | Predict, s | Status | Relative gap |\n|---|---|---|---|---|")

    def measured(device: str) -> tuple[float, Any]:
        fit = timed(lambda: model.set_params(device=device).fit(X, y), budget)
        predict = timed(lambda: model.predict(rows), budget / 4)
        best = _best(model)
        told = best.certificate_
        print(f"| {device} | {fit:.3g} | {predict:.3g} | {told.status} | {told.relative_gap:.0e} |")
        return fit, best._model

    ours, fitted = measured("cuda")
    rate = _product_rate(256 if options.emulated else 4096)
    told = fitted.certificate
    floor = 2 * X.size * len(fitted.support) / rate
    lines = [f"Rows × support vectors take {floor:.3g} s at {rate / 1e12:.2g} TFLOP/s in float64."]
    is_sound = told.status == "optimal"
    if WORKLOADS[options.workload] is not GENERATED:  # Those would take the CPU minutes.
        _warm_up_cpu(model.set_params(device="cpu"), X, y)
        theirs, other = measured("cpu")
        # Searches may choose different points of the grid where scores are nearly tied.
        if fitted.kernel == other.kernel and np.array_equal(fitted.cost, other.cost):
            bounds = other.certificate
            overlap = max(told.dual, bounds.dual) <= min(told.primal, bounds.primal)
            lines.append(f"The certificates {'agree' if overlap else 'CONTRADICT each other'}.")
            is_sound &= overlap
        lines.append(
            f"The CPU takes {theirs / ours:.2g}× as long, with n_jobs={thread_count(None)}."
        )
    print("", *lines, sep="\n")
    return bool(is_sound)


def profile(options: argparse.Namespace) -> bool:
    """Events time each launch on the device, so the host need not wait for it."""
    model, X, y = _warmed_up(options)
    device = open_device()
    cuda = device.xp.cuda
    events = defaultdict(list)
    profiler = cProfile.Profile()

    def launch(program: Any, name: str, *arguments: Any, **settings: Any) -> None:
        before = cuda.Event()
        after = cuda.Event()
        before.record()
        Device.launch(device, program, name, *arguments, **settings)
        after.record()
        if program.file == "tiles.cu":
            name += f" ({program.arithmetic.name.lower()})"
        events[name].append((before, after))

    started = time.perf_counter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "launch", launch)
        profiler.runcall(model.fit, X, y)
    device.wait()
    print(f"One profiled fit took {1e3 * (time.perf_counter() - started):.0f} ms.")
    by_kernel = {
        name: (len(pairs), sum(cuda.get_elapsed_time(*pair) for pair in pairs))
        for name, pairs in events.items()
    }
    by_function = {
        f"{Path(file).name}:{name}".removeprefix("~:"): (calls, 1e3 * own)
        for (file, _, name), (_, calls, own, *_) in pstats.Stats(profiler).stats.items()
    }
    _print_costs("CUDA kernel, without CuPy's own", by_kernel)
    _print_costs("Host function, without those that it calls", by_function)
    return bool(by_kernel)


def threads(options: argparse.Namespace) -> bool:
    """As many workloads as there is time for, each from the most threads to one."""
    cores = thread_count(None)
    is_sound = True
    took = 0.0
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))}, reverse=True)
    print("| Data | Threads | Fit, s | Times as long as with all |\n|---|---|---|---|")
    for name in SCALED:
        title, X, y = data_for(name, options.data, options.emulated)
        model = model_for(name, options.emulated)
        _warm_up_cpu(model, X, y)
        seconds = []
        for n_jobs in counts:
            if time.time() + 2.5 * took > options.started + options.seconds:
                print("\nThere is no time for more.")
                return is_sound
            model.set_params(n_jobs=n_jobs)
            took = timed(partial(model.fit, X, y), 1)
            seconds.append(took)
            is_sound &= model.certificate_.status == "optimal"
            print(f"| {title} | {n_jobs} | {took:.3g} | {took / seconds[0]:.2f} |")
    return is_sound


def _warmed_up(options: argparse.Namespace) -> tuple[Any, Any, Any]:
    title, X, y = data_for(options.workload, options.data, options.emulated)
    print(f"Data: {title}.\n")
    model = model_for(options.workload, options.emulated, device="cuda")
    model.fit(X[:100_000], y[:100_000]).predict(X[:100])
    return model, X, y


def _warm_up_cpu(model: Any, X: Any, y: Any) -> None:
    """A small fit starts the threads and loads the native library, which should not be timed."""
    rows = np.random.default_rng(0).permutation(len(y))[:3000]
    model.fit(X[rows], y[rows]).predict(X[:100])


def _best(model: Any) -> Any:
    return getattr(model, "best_estimator_", model)


def _product_rate(size: int) -> float:
    """Operations a second in float64, which is the precision that a certificate needs."""
    matrix = open_device().upload(np.random.default_rng(0).random((size, size)), np.float64)
    return 2 * size**3 / timed(lambda: float((matrix @ matrix)[0, 0]), 2)


def _print_costs(heading: str, costs: dict[str, tuple[int, float]]) -> None:
    print(f"\n| {heading} | Calls | ms |\n|---|---|---|")
    for name, (calls, milliseconds) in sorted(costs.items(), key=lambda item: -item[1][1])[:12]:
        print(f"| `{name}` | {calls} | {milliseconds:.1f} |")


def _open(is_emulated: bool) -> None:
    """Without a GPU the tests would skip, and seem to have passed."""
    if is_emulated:
        from emulator.cupy import emulated_cupy

        folder = ROOT / ".pytest_cache" / "d" / "emulator"  # The tests keep their builds here.
        folder.mkdir(parents=True, exist_ok=True)
        sys.modules["cupy"] = emulated_cupy(90, folder)
    try:
        device = open_device()
    except NoDeviceError as error:
        sys.exit(str(error))
    name = device.xp.cuda.runtime.getDeviceProperties(device.number)["name"].decode()
    print(f"Device: {name}, {device.memory / 2**30:.0f} GiB.")


STAGES = {
    each.__name__.replace("_", "-"): each
    for each in (backend, hard_cases, fuzzer, timings, profile, threads)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--emulated", action="store_true")
    options = parser.parse_args()
    options.started = psutil.Process().create_time()  # The imports count too.
    sys.stdout.reconfigure(line_buffering=True)  # What is printed must survive a kill.
    if options.stage != "threads":
        _open(options.emulated)
    passed = STAGES[options.stage](options)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
