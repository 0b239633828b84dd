"""Writing a file whole or not at all, and what reading a damaged one raises."""

import lzma
import os
import shutil
import struct
import sys
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

# These are the errors that zipfile, json, NumPy and our own look-ups raise on a damaged file.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
_DRAFT_PREFIX = ".dualsvm-"
_STDOUT_AND_STDERR = (1, 2)


@contextmanager
def atomic_path(destination: FilePath) -> Iterator[Path]:
    """Yield a path to write to, which replaces `destination` once the block succeeds.

    A file that is replaced keeps its permissions, and a symbolic link to it stays a link.
    """
    target = Path(destination)
    if target.exists() and not target.is_file():
        yield target  # A pipe or a device cannot be replaced, so it is written in place.
        return
    descriptor = open_descriptor(target)
    if descriptor is not None:
        with _copied_to(descriptor) as draft:
            yield draft
        return
    try:
        with _replacing(target.resolve()) as draft:
            yield draft
    except OSError as error:
        if _DRAFT_PREFIX in str(error.filename):  # The user knows only the destination's name.
            error.filename = os.fspath(destination)
        raise


def open_descriptor(path: Path) -> int | None:
    """The descriptor under which the shell opened `path` for us, or None if it did not.

    That is the case of /dev/stdout and /dev/fd/3, and of a file that our output is redirected to.
    """
    names_a_descriptor = path.name.isdecimal() and path.parent.name == "fd"
    candidates = [int(path.name)] if names_a_descriptor else _STDOUT_AND_STDERR
    for descriptor in candidates:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """Yield a draft in the folder of `target`, since a rename is atomic only on one file system."""
    descriptor, name = tempfile.mkstemp(prefix=_DRAFT_PREFIX, dir=target.parent)
    os.close(descriptor)
    draft = Path(name)
    try:
        if not target.exists():
            # mkstemp's file is private. A new file should have the user's usual permissions.
            draft.unlink()
            draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _copied_to(descriptor: int) -> Iterator[Path]:
    """Yield a draft that is then written to an open file.

    Replacing or reopening that file would lose the other output that goes to it.
    """
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        yield draft
        sys.stdout.flush()
        with draft.open("rb") as source, os.fdopen(os.dup(descriptor), "wb") as stream:
            shutil.copyfileobj(source, stream)
