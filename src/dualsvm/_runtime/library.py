"""Loading the native library, and choosing which of its instruction sets to run."""

import hashlib
import json
import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

# From the least to the most capable. A library for Arm has only the first.
CPU_LEVELS = ("baseline", "avx2", "avx512")

CHECKOUT = Path(__file__, "../../../..").resolve()
# In a checkout, the build lists here each source file that the library depends on, with its hash.
SOURCE_LIST = Path(__file__).resolve().with_name("_native.sources.json")
REBUILD = f"Run scripts/build in {CHECKOUT}, or `pip install --editable .` again."


@cache
def native_library() -> Any:
    if (CHECKOUT / "native_build").is_dir() and SOURCE_LIST.is_relative_to(CHECKOUT / "src"):
        _require_current_sources()
    return import_module("dualsvm._runtime._native")


@cache
def cpu_level() -> int:
    """The index in `CPU_LEVELS` of the code that this process runs."""
    best: int = native_library().best_level()
    wanted = os.environ.get("DUALSVM_CPU", "").strip().lower()
    if not wanted:
        return best
    if wanted not in CPU_LEVELS:
        raise ValueError(
            f"The environment variable DUALSVM_CPU is {wanted!r}. Set it to one of "
            f"{', '.join(CPU_LEVELS)}, or unset it to use the best that this processor has."
        )
    return min(best, CPU_LEVELS.index(wanted))


def hash_of(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


def _require_current_sources() -> None:
    """Machine code from an earlier state of the source would give wrong answers in silence."""
    if not SOURCE_LIST.exists():
        raise ImportError(f"dualsvm's native library has not been built. {REBUILD}")
    for name, built_from in json.loads(SOURCE_LIST.read_bytes()).items():
        source = CHECKOUT / name
        if not source.exists() or hash_of(source) != built_from:
            raise ImportError(f"{name} changed after the native library was built. {REBUILD}")
