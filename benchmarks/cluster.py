"""Time a fit on one and on two worker processes.

    python benchmarks/cluster.py

It prints the cluster tables of docs/benchmarks.md, and needs two idle cores for a few minutes.
"""

import argparse
import math
import pickle
import time
from dataclasses import dataclass
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from dualsvm import SVC
from dualsvm._backends.cluster.workers import Workers

FEATURES = 50
LINK = 1.25e9  # The client's link carries this many bytes a second, which is 10 Gbit/s.


@dataclass
class Timing:
    rows: int
    workers: int
    seconds: float = 0.0
    waiting: float = 0.0  # The seconds spent waiting for the workers, in rounds and checks.
    in_rounds: float = 0.0  # The part of those spent in rounds.
    solving: float = 0.0  # The client's seconds between the trips of two rounds.
    rounds: int = 0
    sent: float = 0.0  # The bytes sent to each worker in rounds.
    received: float = 0.0  # The bytes received from all workers in rounds.
    other_bytes: float = 0.0  # The bytes sent to each worker outside rounds.
    trip: float = math.inf  # The seconds of the quickest exchange.
    dual: float = 0.0
    gap: float = 0.0


def generated(n_rows: int) -> tuple[da.Array, da.Array]:
    """Two Gaussian classes 3.5 apart. About a tenth of the rows become support vectors."""
    rng = da.random.default_rng(0)
    y = 2 * rng.integers(2, size=n_rows, chunks=n_rows // 10) - 1
    X = rng.standard_normal((n_rows, FEATURES), chunks=(n_rows // 10, -1))
    return X + 1.75 * y[:, None] * np.eye(FEATURES)[0], y


def timed_fit(client: Client, n_rows: int, n_workers: int) -> Timing:
    X, y = client.persist(list(generated(n_rows)))
    wait([X, y])
    timing = Timing(n_rows, n_workers)
    exchange = Workers._exchange
    last_round_end = None

    def counted(workers: Workers, requests: list[bytes]) -> list[bytes]:
        nonlocal last_round_end
        began = time.perf_counter()
        replies = exchange(workers, requests)
        seconds = time.perf_counter() - began
        timing.waiting += seconds
        timing.trip = min(timing.trip, seconds)
        if pickle.loads(requests[0])[0] == "advance":
            timing.rounds += 1
            timing.in_rounds += seconds
            if last_round_end is not None:
                timing.solving += began - last_round_end
            timing.sent += len(requests[0])
            timing.received += sum(map(len, replies))
            last_round_end = began + seconds
        else:
            timing.other_bytes += len(requests[0])
            last_round_end = None
        return replies

    with patch.object(Workers, "_exchange", counted):
        began = time.perf_counter()
        certificate = SVC(gamma=0.01, n_jobs=1).fit(X, y).certificate_
        timing.seconds = time.perf_counter() - began
    assert certificate.status == "optimal"
    timing.dual = certificate.dual
    timing.gap = certificate.gap
    return timing


def measure(sizes: list[int], n_workers: int) -> list[Timing]:
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=n_workers, **local) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        timed_fit(client, 10_000, n_workers)  # This imports dualsvm in every process.
        return [timed_fit(client, n_rows, n_workers) for n_rows in sizes]


def print_table(header: list[str], lines: list[list[str]]) -> None:
    for cells in (header, ["---:"] * len(header), *lines):
        print("| " + " | ".join(cells) + " |")
    print()


def print_measurements(alone: list[Timing], paired: list[Timing]) -> None:
    fits = []
    rounds = []
    for one, two in zip(alone, paired, strict=True):
        for timing in (one, two):
            case = [f"{timing.rows:,}", str(timing.workers)]
            speed = [f"{timing.seconds:.1f}", f"{one.seconds / timing.seconds:.2f}"]
            fits.append(case + speed + [f"{timing.dual:.3f}", f"{timing.gap:.2g}"])
            per_round = [
                str(timing.rounds),
                f"{timing.sent / timing.rounds / 1e3:.0f}",
                f"{timing.received / timing.rounds / 1e3:.0f}",
                f"{timing.in_rounds / timing.rounds * 1e3:.1f}",
                f"{timing.solving / timing.rounds * 1e3:.1f}",
            ]
            rounds.append(case + per_round)
    print_table(["Rows", "Workers", "Seconds", "Speed-up", "Dual objective", "Gap"], fits)
    traffic = ["Rounds", "kB to each worker", "kB from all", "ms on workers", "ms on client"]
    print_table(["Rows", "Workers", *traffic], rounds)


def print_model(one: Timing) -> None:
    """The three terms of the formula for larger clusters, from the fit on one worker."""
    shared = one.waiting
    on_client = one.seconds - one.waiting + one.received / LINK
    per_worker = one.rounds * one.trip + (one.sent + one.other_bytes) / LINK
    print(
        f"At {one.rows:,} rows: A = {shared:.3g} s, B = {on_client:.3g} s, C = {per_worker:.3g} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=600_000, help="the larger of the two sizes")
    rows = parser.parse_args().rows
    alone = measure([rows // 10, rows], n_workers=1)
    paired = measure([rows // 10, rows], n_workers=2)
    print_measurements(alone, paired)
    print_model(alone[-1])


if __name__ == "__main__":
    main()
