"""What the three LIBSVM-style commands share: their option syntax, messages and exit codes.

An option library cannot express that syntax: `-w-1 2`, `-h` as shrinking, `-cost` as `-c`.
"""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dualsvm import __version__
from dualsvm._libsvm.text import LineError, parse_integer, parse_number
from dualsvm._runtime.command_faults import (
    EXPECTED_ERRORS,
    is_closed_pipe,
    output_fault,
    write_output,
)

DEVICES = ("cpu", "cuda")
# A shell reports a process that a signal ended as 128 plus the signal's number.
_INTERRUPTED_STATUS = 130
_CLOSED_PIPE_STATUS = 141


class Exit(Exception):
    """End the command with this message, word for word, on standard error."""

    def __init__(self, message: str, status: int = 1, *, show_usage: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.show_usage = show_usage


class Option(NamedTuple):
    """One option on a command line. In `-w1 5`, the flag is "-w" and the word is "-w1"."""

    flag: str
    word: str
    values: list[str]


@dataclass(frozen=True)
class Arguments:
    """A parsed command line."""

    options: list[Option]
    files: list[str]

    def get(self, flag: str) -> list[str] | None:
        """The values that `flag` had when it was last given."""
        return {option.flag: option.values for option in self.options}.get(flag)

    def has(self, flag: str) -> bool:
        return self.get(flag) is not None

    def text(self, flag: str) -> str | None:
        """The first value that `flag` had when it was last given."""
        values = self.get(flag)
        return values[0] if values else None

    def number(self, flag: str, default: float) -> float:
        text = self.text(flag)
        return default if text is None else parse_number(text, f"the value of {flag}")

    def integer(self, flag: str, default: int) -> int:
        text = self.text(flag)
        return default if text is None else parse_integer(text, f"the value of {flag}")

    @property
    def device(self) -> str:
        device = self.text("--device")
        if device is None:
            return "cpu"
        if device not in DEVICES:
            raise ValueError(f"--device must be cpu or cuda, not {device!r}")
        return device


@dataclass(frozen=True)
class Command:
    """A command's name, help text and syntax."""

    name: str
    usage: str
    flags: Mapping[str, int]  # how many values each flag takes
    file_counts: tuple[int, ...]
    unknown_option: str = "Unknown option: {}"

    def run(self, body: Callable[[Arguments], None], argv: Sequence[str] | None) -> int:
        """Run `body` on the parsed command line, and return the exit status."""
        words = list(sys.argv[1:] if argv is None else argv)
        try:
            if "--help" in words:
                print(self.usage)
            elif "--version" in words:
                print(self.name, __version__)
            else:
                with _plain_warnings():
                    body(self._parse(words))
            sys.stdout.flush()
        except Exit as stop:
            if str(stop):
                print(stop, file=sys.stderr)
            if stop.show_usage:
                print(self.usage)
            return stop.status
        except LineError as error:
            print(error, file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return _INTERRUPTED_STATUS
        except EXPECTED_ERRORS as error:
            if is_closed_pipe(error):
                # Python flushes standard output at exit, and would report the pipe again.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return _CLOSED_PIPE_STATUS
            print(f"ERROR: {str(error) or 'out of memory'}", file=sys.stderr)
            return 1
        return 0

    def _parse(self, words: list[str]) -> Arguments:
        options = []
        while words and _is_option(words[0]):
            word = words.pop(0)
            if word.startswith("--") and "=" in word:
                word, value = word.split("=", 1)
                words.insert(0, value)
            flag = word if word.startswith("--") else word[:2]
            if flag not in self.flags:
                raise Exit(self.unknown_option.format(flag), show_usage=True)
            count = self.flags[flag]
            if len(words) < count:
                raise Exit(f"ERROR: {word} lacks a value", show_usage=True)
            options.append(Option(flag, word, words[:count]))
            del words[:count]
        late = [word for word in words if _is_option(word)]
        if late:
            raise Exit(f"ERROR: the option {late[0]} must come before the files", show_usage=True)
        if len(words) not in self.file_counts:
            expected = " or ".join(map(str, self.file_counts))
            complaint = f"ERROR: got {len(words)} file names, and expected {expected}"
            raise Exit(complaint if words else "", show_usage=True)
        return Arguments(options, words)


def _is_option(word: str) -> bool:
    """A lone dash is no option: it stands for standard input."""
    return word.startswith("-") and word != "-"


def warn(message: object) -> None:
    print(f"WARNING: {message}", file=sys.stderr)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show Python's warnings as LIBSVM shows its own, without a file name or a line of code."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(message)
        yield


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from the modules that this block imports.

    Modules live as long as the process, and searching them would slow its start and its end.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Report a file that cannot be used in LIBSVM's words, with the cause on the next line."""
    try:
        yield
    except OSError as error:
        if is_closed_pipe(error):
            raise
        raise Exit(f"{message}\n{error.strerror or error}") from error


def check_output(path: str, inputs: Sequence[str], message: str) -> None:
    """End the command with `message` if the file cannot be written, or is one of the inputs."""
    fault = output_fault(Path(path), [Path(each) for each in inputs])
    if fault is not None:
        raise Exit(f"{message}\n{fault}")


def save_output(path: str, write: Callable[[Path], object], message: str) -> None:
    """Call `write` with the path, and end the command with `message` if that fails."""
    with failing_as(message):
        write_output(Path(path), write)
