"""Check device="cuda" on this machine's GPU, then time and profile it: python benchmarks/gpu.py

It tests the installed dualsvm, downloads nothing and needs no compiler. docs/gpu.md says what to
bring to a machine without a network. Each job is a process with a share of the time, so one that
fails or hangs does not stop the rest. It exits with 1 unless every job passed.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from gpu_workloads import DEFAULT, NAMES

# Each stage's part of the time. What a job leaves over goes to the later ones.
SHARES = {"backend": 6, "hard-cases": 4, "fuzzer": 2, "timings": 9, "profile": 3, "threads": 3}
BY_WORKLOAD = "timings", "profile"


class Job(NamedTuple):
    name: str
    share: float
    command: list[str]  # `outcome_of` adds the seconds that the job may take.


def jobs_of(options: argparse.Namespace) -> list[Job]:
    command = [sys.executable, str(Path(__file__).with_name("gpu_stages.py"))]
    if options.emulated:
        command.append("--emulated")
    if options.data:
        command += ["--data", str(options.data.resolve())]
    jobs = []
    for stage in options.stages:
        names = [f"{stage} {each}" for each in options.only] if stage in BY_WORKLOAD else [stage]
        jobs += [Job(name, SHARES[stage] / len(names), command + name.split()) for name in names]
    return jobs


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill the process and its children. A hung CUDA kernel heeds no gentler signal."""
    for each in process, *psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def outcome_of(job: Job, seconds: float) -> str:
    process = subprocess.Popen([*job.command, "--seconds", str(seconds)])
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        if process.poll() is None:
            end(process)
    return f"failed with status {status}" if status else "passed"


def run(jobs: list[Job], seconds: float) -> bool:
    """Run the jobs and print a summary. Returns whether all passed."""
    deadline = time.monotonic() + seconds
    rows = []
    for number, job in enumerate(jobs):
        print(f"\n## {job.name}\n", flush=True)
        started = time.monotonic()
        shares_left = sum(each.share for each in jobs[number:])
        outcome = outcome_of(job, max(0.0, deadline - started) * job.share / shares_left)
        rows.append((job.name, outcome, time.monotonic() - started))
    print("\n## Summary\n\n| Job | Outcome | Seconds |\n|---|---|---|")
    for name, outcome, took in rows:
        print(f"| {name} | {outcome} | {took:.0f} |")
    if any(outcome == "out of time" for _, outcome, _ in rows):
        print("\nGive a job more time with --stages, --only or --seconds.")
    return all(outcome == "passed" for _, outcome, _ in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--only", nargs="+", choices=NAMES, default=DEFAULT, help="workloads")
    parser.add_argument("--data", type=Path, help="a folder of LIBSVM files, for the real data")
    parser.add_argument("--seconds", type=float, default=530, help="the limit for the whole run")
    parser.add_argument("--emulated", action="store_true", help="tiny data on the emulator")
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder. Leave --data out to use generated data.")
    if options.emulated:
        print("This is the emulator: its times say nothing about a GPU.")
    all_passed = run(jobs_of(options), options.seconds)
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
