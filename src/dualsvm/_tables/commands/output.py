"""Checking a command's output file, and naming it in a hint."""

import os
import shlex
import subprocess
from pathlib import Path

from dualsvm._runtime.command_faults import output_fault

_IS_WINDOWS = os.name == "nt"
_CMD_OPERATORS = set("&|<>^()")


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse before the work begins a file that could not, or must not, be written after it."""
    if output is None:
        return
    if fault := output_fault(output, inputs):
        raise ValueError(f"Cannot write {output}. {fault}. Give -o another name")


def for_shell(word: object) -> str:
    """A path or a name as a hint must show it, to be pasted into this system's shell."""
    text = str(word)
    if not _IS_WINDOWS:
        return shlex.quote(text)
    quoted = subprocess.list2cmdline([text])
    if _CMD_OPERATORS.isdisjoint(text) or quoted.startswith('"'):
        return quoted
    return f'"{quoted}"'
