"""Bounds on what a file may ask for, checked before memory is set aside for it."""

MAX_FEATURE_INDEX = 2**28
MAX_CLASSES = 4096
MAX_ROWS = 2**31 - 1  # `support_` is 32 bits wide, as in scikit-learn.
MAX_SEARCH_SCORES = 2**22
MAX_LINE_LENGTH = 2**28
DENSITY_MARKS = 10  # A one-class model of LIBSVM's has exactly this many.

# A compressed model may grow to this many bytes. A larger one is stored uncompressed, so a small
# file can never claim much memory.
MAX_UNPACKED_BYTES = 2**30
# The JSON document has a lower limit, since it takes many times its size once parsed.
MAX_DOCUMENT_BYTES = 2**26
# It may hold `MAX_VALUES` values, and `VALUES_PER_BYTE` more for each byte of the file on disk.
MAX_VALUES = 2**20
VALUES_PER_BYTE = 2


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(f"{count:,} classes are above the limit of {MAX_CLASSES:,}")


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURE_INDEX + 1:
        raise ValueError(f"{count:,} features are above the limit of {MAX_FEATURE_INDEX:,}")
