"""svm-scale's linear maps: measuring them, and applying them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.columns import gather_columns, scatter_columns, used_columns
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Floats, Ints, Matrix


class LabelRange(NamedTuple):
    """The labels from `minimum` to `maximum` are mapped on to those from `lower` to `upper`."""

    lower: float
    upper: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class Ranges:
    """Each listed feature is mapped from its minimum and maximum on to `lower` and `upper`.

    A feature that is not listed is constant, and becomes 0.
    """

    lower: float
    upper: float
    indices: Ints
    minima: Floats
    maxima: Floats
    labels: LabelRange | None = None


def measure_features(features: Matrix, lower: float, upper: float) -> Ranges:
    """The ranges of CSR `features`, in which an absent value counts as 0."""
    columns = used_columns(features)
    by_column = gather_columns(features, columns).tocsc()
    minima = by_column.min(axis=0).toarray().ravel()
    maxima = by_column.max(axis=0).toarray().ravel()
    varies = minima != maxima
    return Ranges(lower, upper, columns[varies], minima[varies], maxima[varies])


def rescale(
    values: Floats, lower: float, upper: float, minima: Floats | float, maxima: Floats | float
) -> Floats:
    """Map values linearly, so that `minima` become `lower` and `maxima` become `upper`."""
    # The arithmetic is in svm-scale's order, so that the printed digits are the same.
    with np.errstate(all="ignore"):
        scaled = lower + (upper - lower) * (values - minima) / (maxima - minima)
    scaled = np.where(values == maxima, upper, scaled)
    scaled = np.where(values == minima, lower, scaled)
    if not np.isfinite(scaled).all():
        raise ValueError("a scaled value is not finite: a range is empty, or too wide for a float")
    return scaled


def scale_features(features: Matrix, ranges: Ranges) -> Iterator[Matrix]:
    """Yield the scaled rows in chunks, because zeros may fill in far beyond the input's size."""
    if len(ranges.indices) == 0:
        yield csr((features.shape[0], 1))
        return
    columns = np.union1d(used_columns(features), ranges.indices)
    listed = gather_columns(features, columns)[:, np.searchsorted(columns, ranges.indices)]
    minima = ranges.minima[listed.indices]
    maxima = ranges.maxima[listed.indices]
    zeros = np.zeros(len(ranges.indices))
    scaled_zeros = rescale(zeros, ranges.lower, ranges.upper, ranges.minima, ranges.maxima)
    listed.data = rescale(listed.data, ranges.lower, ranges.upper, minima, maxima)
    scaled_empty_row = csr(scaled_zeros[None, :])
    for rows in row_chunks(listed.shape[0], scaled_empty_row.nnz):
        stored = listed[rows]
        all_absent = scaled_empty_row[np.zeros(stored.shape[0], dtype=int)]
        not_absent = stored.copy()
        not_absent.data = scaled_zeros[stored.indices]
        # The difference is exactly 0 where a row has a stored value, so the sum rounds nothing.
        scaled = (all_absent - not_absent) + stored
        scaled.sort_indices()
        yield scatter_columns(scaled, ranges.indices)
