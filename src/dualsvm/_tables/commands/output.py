"""Writing a command's result, so that no work is lost to a file that cannot be replaced."""

import itertools
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from dualsvm._cli.faults import output_fault

_IS_WINDOWS = os.name == "nt"
_CMD_OPERATORS = set("&|<>^()")


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse before the work begins a file that could not, or must not, be written after it."""
    if output is None:
        return
    if fault := output_fault(output, inputs):
        raise ValueError(f"Cannot write {output}. {fault}. Give -o another name")
    if output.is_file():
        try:
            output.open("ab").close()
        except PermissionError:  # On Windows, a spreadsheet locks the file that it shows.
            raise ValueError(
                f"Cannot write {output}. If it is open in another program, close it. Or give -o "
                "another name"
            ) from None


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


def for_shell(word: object) -> str:
    """A path or a name as a hint must show it, to be pasted into this system's shell."""
    text = str(word)
    if not _IS_WINDOWS:
        return shlex.quote(text)
    quoted = subprocess.list2cmdline([text])
    if _CMD_OPERATORS.isdisjoint(text) or quoted.startswith('"'):
        return quoted
    return f'"{quoted}"'
