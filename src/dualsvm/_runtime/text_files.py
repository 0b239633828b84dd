"""Text files, which are compressed if their names end in .gz, .bz2 or .xz."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dualsvm._runtime.files import FilePath, atomic_path

COMPRESSORS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
UNPACKING_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error)


def has_compression_suffix(path: FilePath) -> bool:
    """Whether the file's name says that it is compressed."""
    return opener(path) is not open


def opener(path: FilePath) -> Callable[..., IO[Any]]:
    """The function like `open` that reads and writes a file of this name."""
    return COMPRESSORS.get(Path(path).suffix.lower(), open)


@contextmanager
def write_text(path: FilePath) -> Iterator[IO[str]]:
    """Write a file whole or not at all, compressed if its name says so."""
    with (
        atomic_path(path) as draft,
        opener(path)(draft, "wt", encoding="ascii", newline="\n") as stream,
    ):
        yield stream
