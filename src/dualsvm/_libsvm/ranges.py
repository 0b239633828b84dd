"""svm-scale's linear maps: measuring them, and applying them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualsvm._kernels.columns import gather_columns, scatter_columns, used_columns
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Floats, Ints, Matrix

_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class Ranges:
    """Features that vary: each one's `minima` to `maxima` become `limits`."""

    limits: tuple[float, float]
    indices: Ints
    minima: Floats
    maxima: Floats
    target: tuple[float, ...] | None = None  # lower, upper, minimum, maximum


def measure_features(features: Matrix, limits: tuple[float, float]) -> Ranges:
    """The ranges of CSR `features`, in which an absent value counts as 0."""
    columns = used_columns(features)
    by_column = gather_columns(features, columns).tocsc()
    minima = by_column.min(axis=0).toarray().ravel()
    maxima = by_column.max(axis=0).toarray().ravel()
    varies = minima != maxima
    return Ranges(limits, columns[varies], minima[varies], maxima[varies])


def rescale(
    values: Floats, lower: float, upper: float, minima: Floats | float, maxima: Floats | float
) -> Floats:
    """The arithmetic is in svm-scale's order, so that the printed digits are the same."""
    with np.errstate(all="ignore"):
        scaled = lower + (upper - lower) * (values - minima) / (maxima - minima)
    scaled = np.where(values == minima, lower, np.where(values == maxima, upper, scaled))
    if not np.isfinite(scaled).all():
        raise ValueError("a scaled value is not finite: a range is empty, or too wide for a float")
    return scaled


def scale_features(features: Matrix, ranges: Ranges) -> Iterator[Matrix]:
    """Yield the scaled rows in blocks, because zeros may fill in far beyond the input's size."""
    if not len(ranges.indices):
        yield csr((features.shape[0], 1))
        return
    columns = np.union1d(used_columns(features), ranges.indices)
    known = gather_columns(features, columns)[:, np.searchsorted(columns, ranges.indices)]
    minima, maxima = ranges.minima, ranges.maxima
    zero_becomes = rescale(np.zeros(len(minima)), *ranges.limits, minima, maxima)
    known.data = rescale(known.data, *ranges.limits, minima[known.indices], maxima[known.indices])
    fill = csr(zero_becomes[None, :])
    step = 1 + _BLOCK_VALUES // (1 + fill.nnz)
    for start in range(0, known.shape[0], step):
        block = known[start : start + step]
        replaced = block.copy()
        replaced.data = zero_becomes[block.indices]
        # The difference is exactly 0 where the block has a value, so the sum rounds nothing.
        scaled = (fill[np.zeros(block.shape[0], dtype=int)] - replaced) + block
        scaled.sort_indices()
        yield scatter_columns(scaled, ranges.indices)
