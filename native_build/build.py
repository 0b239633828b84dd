"""The steps of a build. Each result is cached by its fingerprint, so only changes cost time."""

import gc
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path

from dualsvm._runtime.library import CHECKOUT, SOURCE_LIST, hash_of
from native_build.functions import BUILD, Entry, all_entries, source_hashes
from native_build.linker import link
from native_build.targets import Target

CACHE = Path(os.environ.get("DUALSVM_BUILD_CACHE") or CHECKOUT / "build" / "native")
# Each process compiles the shared helpers anew and takes about 400 MB, so more gain little.
_MOST_PROCESSES = 8


def build_library(target: Target, levels: list[str], folder: Path, n_jobs: int) -> None:
    """Write the native library into `folder`."""
    entries = all_entries()
    missing = [
        entry
        for entry in entries
        if not all(_object_path(entry, target, level).exists() for level in levels)
    ]
    if missing:
        print(f"Compiling {len(missing)} of {len(entries)} functions", file=sys.stderr)
        _compile_all(missing, target, levels, min(n_jobs, len(missing), _MOST_PROCESSES))

    def linked() -> bytes:
        objects = [_object_path(entry, target, level) for entry in entries for level in levels]
        with tempfile.TemporaryDirectory() as scratch:
            return link(entries, levels, objects, target, Path(scratch)).read_bytes()

    linker_sources = [hash_of(BUILD / name) for name in ("linker.py", "call.c", "python_abi.h")]
    key = hashlib.sha256(repr([entries, levels, linker_sources]).encode()).hexdigest()[:24]
    _write(folder / target.library_name, _cached(CACHE / target.name / f"{key}.library", linked))


def build_in_place(target: Target, levels: list[str], n_jobs: int) -> None:
    """Write the library into the checkout, with the list of the sources that it was built from."""
    hashes = source_hashes()
    SOURCE_LIST.unlink(missing_ok=True)
    build_library(target, levels, SOURCE_LIST.parent, n_jobs)
    _write(SOURCE_LIST, json.dumps(hashes, indent=0).encode())


def _compile_all(entries: list[Entry], target: Target, levels: list[str], n_processes: int) -> None:
    try:
        with ProcessPoolExecutor(n_processes, get_context("spawn"), _configure_numba) as pool:
            list(pool.map(_compile, entries, repeat(target), repeat(levels)))
    except BrokenProcessPool:
        raise SystemExit(
            f"One of the build's {n_processes} processes was killed, perhaps for lack of memory: "
            "each takes about 400 MB. Set DUALSVM_BUILD_JOBS=1 and try again."
        ) from None


def _configure_numba() -> None:
    """Ask for unoptimised IR that names no processor, whatever the user has set for Numba."""
    for name in list(os.environ):
        if name.startswith("NUMBA_"):
            del os.environ[name]
    os.environ["NUMBA_OPT"] = "0"
    os.environ["NUMBA_CPU_NAME"] = "generic"
    os.environ["NUMBA_DISABLE_INTEL_SVML"] = "1"
    # Numba makes millions of lasting objects, which the usual threshold would scan over and over.
    gc.set_threshold(200_000)


def _compile(entry: Entry, target: Target, levels: list[str]) -> None:
    # Numba reads its settings when it is imported, so only the worker processes import it.
    from native_build.frontend import llvm_ir_of
    from native_build.machine_code import object_file_of

    ir_path = CACHE / "ir" / f"{entry.fingerprint}.ll"
    llvm_ir = _cached(ir_path, lambda: llvm_ir_of(entry).encode()).decode()
    for level in levels:
        path = _object_path(entry, target, level)
        if not path.exists():
            _write(path, object_file_of(entry, llvm_ir, target, level))


def _object_path(entry: Entry, target: Target, level: str) -> Path:
    return CACHE / target.name / f"{entry.symbol(level)}.o"


def _cached(path: Path, make: Callable[[], bytes]) -> bytes:
    if not path.exists():
        _write(path, make())
    return path.read_bytes()


def _write(path: Path, content: bytes) -> None:
    """Replace the file whole, since a running process may have the old library mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    draft.write_bytes(content)
    draft.replace(path)
