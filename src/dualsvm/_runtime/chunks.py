"""Splitting work on many rows into chunks, so that its temporary arrays stay small."""

from collections.abc import Iterator

# A chunk of this many float64 entries takes 8 MB. That is small beside the data of a fit that
# needs chunks, and large enough that NumPy's cost for each call does not show.
CHUNK_ENTRIES = 1 << 20


def rows_per_chunk(entries_per_row: int, max_entries: int | None = None) -> int:
    """How many rows fit in a chunk of `max_entries`, or of `CHUNK_ENTRIES`. It is at least 1."""
    if max_entries is None:
        max_entries = CHUNK_ENTRIES
    return max(1, max_entries // max(1, entries_per_row))


def row_chunks(
    n_rows: int, entries_per_row: int, max_entries: int | None = None
) -> Iterator[slice]:
    """Yield slices that cover `n_rows` rows, each with about `max_entries` entries.

    `entries_per_row` is the width of the widest array that the caller makes for a chunk.
    """
    return slices(n_rows, rows_per_chunk(entries_per_row, max_entries))


def slices(length: int, step: int) -> Iterator[slice]:
    """Yield consecutive slices of `step` items that cover `length`. The last may be shorter."""
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
