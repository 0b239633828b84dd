"""Lines and numbers, as LIBSVM's three kinds of text file share them."""

import math
import os
import re
import sys
from collections.abc import Iterator

from dualsvm._io import limits
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.text_files import UNPACKING_ERRORS, has_compression_suffix, opener
from dualsvm._runtime.wording import quote

# A block has about this many characters, so that the work on it stays in the CPU's cache.
_BLOCK_LENGTH = 2**18
_DECIMAL = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)(e[+-]?\d++)?", re.ASCII | re.IGNORECASE)
_HEXADECIMAL = re.compile(r"[+-]?0x[\da-f]++\.?[\da-f]*+(p[+-]?\d++)?", re.ASCII | re.IGNORECASE)


class LineError(ValueError):
    """A line that cannot be read. The message's first line is LIBSVM's, which scripts look for."""

    def __init__(self, path: FilePath, line_number: int, cause: str | ValueError) -> None:
        super().__init__(path, line_number, cause)

    def __str__(self) -> str:
        path, line_number, cause = self.args
        return f"Wrong input format at line {line_number}\n{path}: {cause}"


def read_blocks(path: FilePath, *, is_model: bool = False) -> Iterator[list[str]]:
    """Yield a file's lines, many at a time and in one pass. `-` is standard input."""
    length = 0
    text = ""
    for text in _read_text(path):
        length += len(text)
        if is_model and has_compression_suffix(path) and length > limits.MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{path} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
                "If you trust it, decompress it first"
            )
        yield text.removesuffix("\n").split("\n")
    # Programs write model files, so a missing end of line means that the last row is cut short.
    if is_model and text.rpartition("\n")[2].strip():
        raise ValueError(f"{path} looks truncated. If it is whole, end its last line")


def _read_text(path: FilePath) -> Iterator[str]:
    """Yield a file's text in blocks that end at the end of a line."""
    source = os.dup(sys.stdin.fileno()) if path == "-" else path
    # Only comments may hold more than ASCII, so an undecodable byte there does no harm.
    with opener(path)(source, "rt", encoding="utf-8-sig", errors="replace") as stream:
        try:
            while block := stream.read(_BLOCK_LENGTH):
                if "\0" in block:
                    raise ValueError(
                        f"{path} is not plain text. Save it as UTF-8 or, if it is compressed, "
                        "end its name in .gz, .bz2 or .xz. If it is a ZIP archive, unpack it"
                    )
                rest = stream.readline(limits.MAX_LINE_LENGTH)
                if len(rest) == limits.MAX_LINE_LENGTH:
                    raise ValueError(
                        f"{path} has a line above the limit of {len(rest):,} characters"
                    )
                yield block + rest
        except UNPACKING_ERRORS as error:
            raise ValueError(f"{path} is damaged, or is not what its name says: {error}") from None


def parse_number(text: str, role: str) -> float:
    """Read a finite number as C writes it. `role` names it in an error."""
    if _DECIMAL.fullmatch(text):
        value = float(text)
    elif _HEXADECIMAL.fullmatch(text):
        try:
            value = float.fromhex(text)
        except OverflowError:
            value = math.inf
    elif text.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        raise ValueError(f"{role} is {text}, and must be a finite number")
    else:
        raise ValueError(f"{role} is {quote(text)}, and must be a number such as 2 or -0.5")
    if math.isinf(value):
        raise ValueError(f"{role} is {quote(text)}, which is too large for a 64-bit float")
    return value


def parse_integer(text: str, role: str) -> int:
    """Read a whole number that LIBSVM's programs can hold too."""
    value = parse_number(text, role)
    if not value.is_integer() or not -(2**31) <= value < 2**31:
        raise ValueError(f"{role} is {quote(text)}, and must be a whole number of 32 bits")
    return int(value)
