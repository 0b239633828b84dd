"""Bringing chosen rows from the shards to the client."""

import math
from collections.abc import Iterator

import numpy as np

from dualsvm._backends.cluster.partition import stacked
from dualsvm._backends.cluster.workers import Workers
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.types import Ints, Matrix


def fetch(workers: Workers, rows: Ints) -> Matrix:
    """The data of these rows, in their order."""
    held = workers.partition.split(rows)
    pieces = workers.ask_each("take", [own.local_rows for own in held])
    positions = np.concatenate([own.positions for own in held])
    return stacked(pieces)[np.argsort(positions)]


def fetch_in_chunks(workers: Workers, rows: Ints) -> Iterator[tuple[slice, Matrix]]:
    """Yield spans of `rows` with their data, so that the client holds one chunk at a time."""
    entries_per_row = math.ceil(workers.row_bytes / 8)
    for span in row_chunks(len(rows), entries_per_row):
        yield span, fetch(workers, rows[span])
