"""Talking to the user: messages, errors and progress."""

import errno
import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from dualsvm._runtime.command_faults import EXPECTED_ERRORS, is_closed_pipe

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text from a file, without the codes that would steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def tell(message: str) -> None:
    """Write to standard error, so that standard output can carry a table or JSON."""
    typer.echo(printable(message), err=True)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn bad input into a message and exit code 1, and show each kind of warning once."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield
            sys.stdout.flush()  # A closed pipe must show here, and not when Python exits.
        except EXPECTED_ERRORS as error:
            if is_closed_pipe(error):
                # Typer ends quietly on this error, as a command should after `| head`.
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
            tell(f"Error: {_cause(error)}")
            raise typer.Exit(1) from None
    # Folds repeat a warning with other figures. The last is the saved model's own.
    kinds = {_kind_of(str(each.message)): each.message for each in caught}
    for message in kinds.values():
        tell(f"Warning: {message}")


def _kind_of(message: str) -> str:
    """A warning without its figures, and without saying whether it is about a fold."""
    return re.sub(r"In [\w ]+ held-out fits?, |[\d.,e+-]", "", message)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"Out of memory. Use fewer rows or columns, or a smaller --cache-size. {error}"
    return str(error)


@contextmanager
def progress(activity: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar that `steps` calls fill, on a terminal only, and clear it afterwards."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console  # rich is slow to import.
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    with Progress(
        activity,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(activity, total=steps)
        yield lambda: bar.advance(task)
