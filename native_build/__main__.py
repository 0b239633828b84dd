"""`python -m native_build` builds the native library, by default into the checkout."""

import argparse
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from native_build.targets import TARGETS, find_target

_REQUIREMENTS = ("numba", "ziglang", "scipy", "threadpoolctl")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m native_build", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="the default is this machine")
    parser.add_argument("--output", type=Path, help="a folder to write to, in place of src")
    parser.add_argument("--levels", nargs="+", help="only these instruction sets, to save time")
    parser.add_argument("--jobs", type=int, default=_default_jobs(), help="how many processes")
    options = parser.parse_args()

    if missing := [name for name in _REQUIREMENTS if find_spec(name) is None]:
        raise SystemExit(
            f"Building dualsvm needs {' and '.join(missing)}. In the checkout, run "
            "`pip install --editable '.[build]'`, and leave pip's build isolation on."
        )
    target = find_target(options.target)
    levels = options.levels or list(target.processors)
    if not set(levels) <= set(target.processors):
        parser.error(f"{target.name} has the levels {', '.join(target.processors)}")

    # The source beside this build comes before any installed dualsvm.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    from native_build.build import build_in_place, build_library

    if options.output:
        build_library(target, levels, options.output, options.jobs)
    else:
        build_in_place(target, levels, options.jobs)


def _default_jobs() -> int:
    """pip passes no options on to a build, so the environment may give the number."""
    if jobs := os.environ.get("DUALSVM_BUILD_JOBS"):
        return int(jobs)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


if __name__ == "__main__":
    main()
