"""Bounds on what a file may ask for, checked before memory is set aside for it."""

MAX_FEATURE_INDEX = 2**28
MAX_CLASSES = 4096
MAX_LINE_LENGTH = 2**28

# A compressed model may grow to this many bytes. A larger one is stored uncompressed, so a small
# file can never claim much memory.
MAX_UNPACKED_BYTES = 2**30


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(f"{count:,} classes are above the limit of {MAX_CLASSES:,}")
