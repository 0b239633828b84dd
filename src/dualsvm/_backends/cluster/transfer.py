"""Bringing chosen rows from the shards to the client."""

from collections.abc import Iterator

import numpy as np

from dualsvm._backends.cluster.crew import Crew
from dualsvm._backends.cluster.stripes import stacked
from dualsvm._runtime.types import Ints, Matrix

_BYTES_AT_ONCE = 1 << 23


def fetch(crew: Crew, rows: Ints) -> Matrix:
    places, names = zip(*crew.stripes.split(rows), strict=True)
    pieces = crew.ask_each("take", [(each,) for each in names])
    return stacked(pieces)[np.argsort(np.concatenate(places))]


def portions(crew: Crew, rows: Ints) -> Iterator[tuple[slice, Matrix]]:
    """Spans of `rows` with their data, a few megabytes at a time."""
    step = max(1, int(_BYTES_AT_ONCE / max(crew.row_bytes, 16)))
    for first in range(0, len(rows), step):
        span = slice(first, first + step)
        yield span, fetch(crew, rows[span])
