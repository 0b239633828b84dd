"""Fit and predict beside scikit-learn and scikit-learn-intelex.

python benchmarks/peers.py DATA_FOLDER [--only a9a letter] [--limit 60] [--plot fit.png]
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import PREDICTED_ROWS, measure, timed
from workloads import EVERYDAY, KERNEL, PROBABILITY, WORKLOADS, prepared_file

PEERS = ("scikit-learn", "intelex float64", "intelex float32")
GROUPS = {
    "Large fits": KERNEL,
    "Everyday fits": EVERYDAY,
    "Both together": KERNEL | EVERYDAY,
    "With probabilities": PROBABILITY,
}
Results = dict[str, dict[str, dict[str, Any]]]


def product_rate() -> float:
    """Float32 operations a second in a large matrix product, on all cores."""
    a = np.random.default_rng(0).random((3000, 3000), np.float32)
    return 2 * len(a) ** 3 / timed(lambda: a @ a, budget=3, most=9)


def run(folder: Path, names: list[str], limit: int, patient: bool) -> Results:
    results: Results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            data = prepared_file(WORKLOADS[name], folder, Path(scratch))
            results[name] = {}
            for library in ("dualsvm", *PEERS[::-1]):
                # A peer that has lost to another is not waited for.
                times = [results[name].get(peer, {}).get("fit", limit) for peer in PEERS]
                own = limit if patient else min(limit, math.ceil(1.1 * min(times)))
                found = measure(library, name, data, limit=own, budget=3) | {"limit": own}
                results[name][library] = found
                print(name, library, json.dumps(found), file=sys.stderr, flush=True)
    return results


def time_alone(folder: Path, names: list[str]) -> None:
    print_header("Workload", "dualsvm")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            data = prepared_file(WORKLOADS[name], folder, Path(scratch))
            print_row(
                name, f"{measure('dualsvm', name, data, fit_only=True, budget=3)['fit']:.3g} s"
            )


def speed_up(found: dict[str, dict[str, Any]], stage: str, limit: int) -> tuple[float, str]:
    """Over the fastest peer. If none finished, the time limit gives a lower bound."""
    times = [found[peer][stage] for peer in PEERS if stage in found[peer]]
    ratio = min(times, default=limit) / found["dualsvm"][stage]
    return ratio, f"{'' if times else 'over '}{ratio:.1f}×"


def fit_cell(found: dict[str, Any]) -> str:
    if "fit" not in found:
        return f"over {found['limit']} s"
    gap = f"{found['gap']:.0e}, " if "gap" in found else ""
    status = f" ({found['status']})" if found.get("status", "optimal") != "optimal" else ""
    return f"**{found['fit']:.3g} s**{status}<br>{gap}{found['peak']:.0f} MB"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_fits(results: Results, limit: int, rate: float) -> None:
    print_header("Workload", "dualsvm", *PEERS, "Speed-up", "Time / floor")
    for name, found in results.items():
        ours = found["dualsvm"]
        floor = 2 * ours["rows"] * ours["vectors"] * ours["features"] / rate
        cells = [fit_cell(found[library]) for library in ("dualsvm", *PEERS)]
        distance = f"{ours['fit'] / floor:.2g}" if name in KERNEL else ""
        print_row(name, *cells, speed_up(found, "fit", limit)[1], distance)
    print()
    for title, group in GROUPS.items():
        ratios = [speed_up(results[name], "fit", limit)[0] for name in group if name in results]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"{title}: {mean:.1f}× in the geometric mean, {min(ratios):.1f}× at least.")
    print(f"Matrix products ran at {rate / 1e9:.0f} GFLOP/s.")


def print_predictions(results: Results) -> None:
    against = "Fastest peer", "Speed-up"
    print_header("Workload", f"{PREDICTED_ROWS:,} rows", *against, "One row", *against)
    for name, found in results.items():
        ours = found["dualsvm"]
        peers = [found[peer] for peer in PEERS if "one_row" in found[peer]]
        many = [peer["predict"] for peer in peers]
        one = [ours["twin_one_row"], *(peer["one_row"] for peer in peers)]
        print_row(
            name, *prediction_cells(ours["predict"], many), *prediction_cells(ours["one_row"], one)
        )
    apart = [
        abs(found[peer]["score"] - found["dualsvm"]["score"])
        for found in results.values()
        for peer in PEERS
        if "score" in found[peer]
    ]
    print(f"\nThe peers' scores on those rows are within {max(apart, default=0):.4f} of ours.")


def prediction_cells(seconds: float, peer_seconds: list[float]) -> list[str]:
    if not peer_seconds:
        return [milliseconds(seconds), "", ""]
    best = min(peer_seconds)
    return [milliseconds(seconds), milliseconds(best), f"{best / seconds:.1f}×"]


def milliseconds(seconds: float) -> str:
    return f"{float(f'{seconds * 1e3:.2g}'):,g} ms"


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.36 * len(results) + 1.3), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="seconds to fit (less is better)")
    looks = [("o", "#0b5cad"), ("s", "#555555"), ("^", "#c46a00"), ("v", "#8a3b8f")]
    for place, (library, (marker, colour)) in enumerate(
        zip(("dualsvm", *PEERS), looks, strict=True)
    ):
        times = [found[library].get("fit", math.nan) for found in results.values()]
        style = {
            "marker": marker,
            "color": colour,
            "linestyle": "",
            "fillstyle": "none" if place else "full",
        }
        axes.plot(times, range(len(times)), label=library, markersize=7, **style)
        limits = [
            math.nan if "fit" in (own := found[library]) else own["limit"]
            for found in results.values()
        ]
        axes.plot(
            limits, np.arange(len(limits)) + 0.15 * (place - 2), "4", color=colour, markersize=9
        )
    axes.plot([], [], "4", color="black", label="stopped here")
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.grid(color="0.85")
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the data sets are, as NAME.libsvm[.xz]")
    published = list(KERNEL | EVERYDAY | PROBABILITY)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=published)
    parser.add_argument("--limit", type=int, default=60, help="seconds allowed for one fit")
    parser.add_argument("--patient", action="store_true", help="give every peer the whole limit")
    parser.add_argument("--plot", type=Path, help="write the plot of fit times here")
    parser.add_argument("--alone", action="store_true", help="time dualsvm's fits and nothing else")
    arguments = parser.parse_args()
    if arguments.alone:
        time_alone(arguments.folder, arguments.only)
        return
    rate = product_rate()
    results = run(arguments.folder, arguments.only, arguments.limit, arguments.patient)
    print_fits(results, arguments.limit, rate)
    print_predictions(results)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
