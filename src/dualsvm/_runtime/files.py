"""Writing a file whole or not at all, and what reading a damaged one raises."""

import lzma
import os
import platform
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

# What zipfile, json, NumPy and our own look-ups raise on bytes that they did not write.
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


@contextmanager
def atomic_path(destination: FilePath) -> Iterator[Path]:
    """Yield a path to write to, which replaces `destination` once the block succeeds."""
    target = Path(destination)
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device cannot be replaced
        return
    if (descriptor := open_descriptor(target)) is not None:
        yield from _through(descriptor)
        return
    target = target.resolve()  # write through a symbolic link
    # The name tells a later process on this machine whether the draft has been abandoned.
    prefix = f".dualsvm-{zlib.crc32(platform.node().encode()):08x}-"
    named = target.with_name(f"{prefix}{os.getpid()}-{os.urandom(8).hex()}{target.suffix}")
    draft, unnamed = named, _unnamed_file(target.parent)
    try:
        if unnamed is None:
            _remove_abandoned(target.parent, prefix)
        else:
            draft = Path(f"/proc/self/fd/{unnamed}")
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        if unnamed is not None:  # only with a descriptor does os.link follow the link in /proc
            os.link(draft, named, src_dir_fd=unnamed)
        named.replace(target)
    except OSError as error:
        if error.filename in (str(draft), str(named)):
            error.filename = os.fspath(destination)
        raise
    finally:
        if unnamed is not None:
            os.close(unnamed)
        with suppress(OSError):
            named.unlink()


def open_descriptor(path: Path) -> int | None:
    """If `path` is a file that the shell opened for us, as /dev/stdout or /dev/fd/3 may be."""
    numbered = path.name.isdecimal() and path.parent.name == "fd"
    for descriptor in [int(path.name)] if numbered else [1, 2]:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _through(descriptor: int) -> Iterator[Path]:
    """To replace or reopen the file would lose what else is written to it."""
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder, "draft"))
        sys.stdout.flush()
        with draft.open("rb") as source, os.fdopen(os.dup(descriptor), "wb") as stream:
            shutil.copyfileobj(source, stream)


def _unnamed_file(folder: Path) -> int | None:
    """It vanishes with the process, however that ends. Most of Linux's file systems offer it."""
    with suppress(AttributeError, OSError):
        if Path("/proc/self/fd").is_dir():
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def _remove_abandoned(folder: Path, prefix: str) -> None:
    import psutil

    for draft in folder.glob(f"{prefix}*"):
        with suppress(OSError, ValueError, OverflowError):
            if not psutil.pid_exists(int(draft.name.removeprefix(prefix).partition("-")[0])):
                draft.unlink()
