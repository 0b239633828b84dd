"""Time dualsvm-train against svm-train as whole processes, and each command's --help.

    python benchmarks/commands.py a9a --test a9a.t --flags "-c 1 -g 0.05"

Both programs must be on the PATH. svm-train gets a large cache, and a compressed file is unpacked
first.
"""

import argparse
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from dualsvm._runtime.text_files import COMPRESSORS

COMMANDS = ("dualsvm", "dualsvm-train", "dualsvm-predict", "dualsvm-scale")


def run(command: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.check_output(command, text=True)
    return time.perf_counter() - start, printed


def median_seconds(command: list[str], repeats: int) -> float:
    return statistics.median(run(command)[0] for _ in range(repeats))


def plain_copy(path: Path, copy: Path) -> str:
    with COMPRESSORS.get(path.suffix, open)(path, "rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return str(copy)


def compare(options: argparse.Namespace, folder: Path) -> None:
    train, model = plain_copy(options.train, folder / "train"), str(folder / "model")
    test = plain_copy(options.test or options.train, folder / "test")
    flags = ["-q", *shlex.split(options.flags)]
    print("| Program | Train, s | Predict, s | Score |\n|---|---|---|---|")
    seconds = {}
    for prefix, extra, repeats in ("dualsvm", [], options.repeats), ("svm", ["-m", "4000"], 1):
        seconds[prefix] = median_seconds([f"{prefix}-train", *extra, *flags, train, model], repeats)
        predicting, score = run([f"{prefix}-predict", test, model, str(folder / "out")])
        score = "; ".join(score.splitlines())
        print(f"| {prefix}-train | {seconds[prefix]:.2f} | {predicting:.2f} | {score} |")
    print(f"\nsvm-train / dualsvm-train: {seconds['svm'] / seconds['dualsvm']:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path, help="a LIBSVM data file")
    parser.add_argument("--test", type=Path, help="the file to score (default: the same)")
    parser.add_argument("--flags", default="", help="options for both training programs")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each dualsvm command")
    options = parser.parse_args()
    for program in *COMMANDS, "svm-train", "svm-predict":
        if not shutil.which(program):
            parser.error(f"{program} is not on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))
    for command in COMMANDS:
        print(f"{command} --help: {median_seconds([command, '--help'], options.repeats):.3f} s")


if __name__ == "__main__":
    main()
