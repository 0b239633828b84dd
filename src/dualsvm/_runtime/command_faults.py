"""Faults that every command puts into words. Nothing heavy is imported here."""

import errno
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from dualsvm._runtime.files import open_descriptor

# Bad input, a missing extra or a full machine. Any other error is a bug, and keeps its traceback.
EXPECTED_ERRORS = (ValueError, OSError, ImportError, RuntimeError, MemoryError)


def output_fault(output: Path, inputs: Iterable[Path]) -> str | None:
    """Why a place cannot or must not be written, to be asked before the work and not after it."""
    if output.is_dir():
        return "It is a folder"
    if not output.parent.is_dir():
        return f"There is no folder {output.parent}"
    if output.exists() and not os.access(output, os.W_OK):
        return "Permission denied"
    if output.exists() and not output.is_file():
        return None  # a pipe or a device is written in place
    folder = output.resolve().parent
    if open_descriptor(output) is None and not os.access(folder, os.W_OK):
        return f"Permission denied in the folder {folder}"
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        return "It is also an input, and would be lost"
    if output.exists() and _is_locked(output):
        return "If it is open in another program, close it"
    return None


def _is_locked(path: Path) -> bool:
    """On Windows, a spreadsheet locks the file that it shows."""
    try:
        path.open("ab").close()
    except PermissionError:
        return True
    return False


def write_output(output: Path, write: Callable[[Path], object]) -> None:
    """If the file was opened elsewhere during the run, keep the result beside it and say so."""
    try:
        write(output)
    except PermissionError:
        if not output.is_file():
            raise
        spare = _spare_name(output)
        write(spare)
        raise ValueError(
            f"Cannot replace {output}, which may be open in another program. The result is in "
            f"{spare} instead"
        ) from None


def _spare_name(path: Path) -> Path:
    """The number goes before all the suffixes, which tell the format: out-2.csv.gz."""
    stem, dot, suffixes = path.name.partition(".")
    names = (path.with_name(f"{stem}-{number}{dot}{suffixes}") for number in itertools.count(2))
    return next(name for name in names if not name.exists())


def is_closed_pipe(error: Exception) -> bool:
    """Whether the reader of the output has left, as `head` does."""
    if isinstance(error, BrokenPipeError):
        return True
    # Windows reports a closed pipe as an invalid argument. An invalid path would have its name.
    return (
        sys.platform == "win32"
        and isinstance(error, OSError)
        and error.errno == errno.EINVAL
        and error.filename is None
    )
