"""Faults that all the commands report alike. The imports are light, so `--help` stays quick."""

import errno
import itertools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from dualsvm._runtime.files import open_descriptor

# These errors come from bad input, a missing extra or a full machine, and are reported in one line.
# Any other error is a bug, and keeps its traceback.
EXPECTED_ERRORS = (ValueError, OSError, ImportError, RuntimeError, MemoryError)


def output_fault(output: Path, inputs: Iterable[Path]) -> str | None:
    """Why `output` cannot or must not be written, or None. Ask before the work, not after it."""
    if output.is_dir():
        return "It is a folder"
    if not output.parent.is_dir():
        return f"There is no folder {output.parent}"
    if output.exists() and not os.access(output, os.W_OK):
        return "Permission denied"
    if output.exists() and not output.is_file():
        return None  # A pipe or a device is written in place.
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
    """Call `write(output)`. If another program has locked the file, write beside it and say so."""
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
    """An unused name such as out-2.csv.gz. The suffixes stay last, since they tell the format."""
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
