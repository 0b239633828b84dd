"""Functions of NumPy's that ONNX lacks, built from its standard operators."""

from typing import Any

import numpy as np

from dualsvm._onnx.graph import Graph
from dualsvm._runtime.types import Floats

# Below this size two terms of a series are more exact than the formula, which cancels.
_SERIES_BELOW = 1e-5


def log1p(g: Graph, x: str) -> str:
    series = g("Sub", x, g("Mul", g("Mul", x, x), 0.5))
    return g("Where", g("Less", g("Abs", x), _SERIES_BELOW), series, g("Log", g("Add", x, 1.0)))


def expm1(g: Graph, x: str) -> str:
    series = g("Add", x, g("Mul", g("Mul", x, x), 0.5))
    return g("Where", g("Less", g("Abs", x), _SERIES_BELOW), series, g("Sub", g("Exp", x), 1.0))


def searchsorted(g: Graph, edges: list[Any], X: str) -> str:
    """For each entry of X, how many of its column's sorted `edges` are at most that entry.

    X is float64. This is a binary search, so no value of shape (rows, columns, edges) is made.
    """
    n_rounds = max(1, max(len(each) for each in edges).bit_length())
    # NaN is never at most a value, so it serves as padding.
    table = np.full((len(edges), 2**n_rounds), np.nan)
    for row, own in zip(table, edges, strict=True):
        row[: len(own)] = own
    flat_table = g.constant(table.ravel())
    starts = np.arange(len(edges), dtype=np.int64) * table.shape[1]

    counts = g.constant(np.zeros((1, len(edges)), np.int64))
    for power in reversed(range(n_rounds)):
        stride = 2**power
        edge = g("Gather", flat_table, g("Add", counts, starts + stride - 1))
        is_passed = g("LessOrEqual", edge, X)
        counts = g("Where", is_passed, g("Add", counts, stride), counts)
    return counts


def interpolate(g: Graph, X: str, knots: Floats, heights: Floats) -> str:
    """`np.interp` on each column of X. `knots` and `heights` have a row for each column."""
    knots = knots.astype(float)
    heights = heights.astype(float)
    runs = np.diff(knots, axis=1)
    slopes = np.divide(np.diff(heights, axis=1), runs, out=np.zeros(runs.shape), where=runs > 0)

    # Segment k has k knots at or before it. The first and the last segments are level.
    segment_starts = np.pad(knots, [(0, 0), (1, 0)], mode="edge")
    segment_heights = np.pad(heights, [(0, 0), (1, 0)], mode="edge")
    segment_slopes = np.pad(slopes, [(0, 0), (1, 1)])
    first_segments = np.arange(len(knots), dtype=np.int64) * segment_starts.shape[1]
    segments = g("Add", searchsorted(g, list(knots), X), first_segments)

    run = g("Sub", X, g("Gather", segment_starts.ravel(), segments))
    rise = g("Mul", g("Gather", segment_slopes.ravel(), segments), run)
    return g("Add", rise, g("Gather", segment_heights.ravel(), segments))
