"""Many weighted sums of kernel values in float64, from lists on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import DeviceArray, Jobs
from dualsvm._backends.cuda.values import KernelValues, StoredValues, is_worth_sharing
from dualsvm._runtime import ragged
from dualsvm._runtime.chunks import slices
from dualsvm._runtime.types import Floats, Ints


class Terms(NamedTuple):
    """The terms weight × k(row, column) of several sums, with each sum's terms end to end."""

    counts: Ints  # The number of terms in each sum.
    columns: Ints
    weights: Floats


def kernel_sums(values: KernelValues, rows: Ints, row_counts: Ints, terms: Terms) -> Floats:
    """Evaluate each sum at its own rows. Those lie end to end in `rows`, as do the results.

    Where the sums have many columns in common, as those of folds and of values of C do, each
    kernel value is computed only once.
    """
    device = values.device
    device_rows = device.upload(rows, np.int32)
    out = device.xp.zeros(len(rows))
    if len(terms.counts) == 1 or not _are_worth_sharing(values, row_counts, terms):
        values.add(_jobs(device, device_rows, row_counts, terms), out)
        return device.download(out)

    for columns, own_terms in _by_columns(terms, values.max_kernel_rows):
        stored = StoredValues(device, values.kernel_rows(device.upload(columns, np.int32)))
        stored.add(_jobs(device, device_rows, row_counts, own_terms), out)
        del stored  # These kernel rows must be freed before the next are made.
        device.wait()  # Otherwise Ctrl-C would have to wait for a long queue.
    return device.download(out)


def _are_worth_sharing(values: KernelValues, row_counts: Ints, terms: Terms) -> bool:
    n_values = float(row_counts @ terms.counts)
    n_distinct_columns = int(np.count_nonzero(np.bincount(terms.columns)))
    return is_worth_sharing(values.cost, n_values, values.n_rows * n_distinct_columns)


def _jobs(device: Device, rows: DeviceArray, row_counts: Ints, terms: Terms) -> Jobs:
    first_rows = ragged.starts_of(row_counts)[:-1]
    first_terms = ragged.starts_of(terms.counts)[:-1]
    spans = np.column_stack([first_rows, row_counts, first_terms, terms.counts])
    return Jobs(
        rows=rows,
        columns=device.upload(terms.columns, np.int32),
        weights=device.upload(terms.weights, np.float64),
        spans=device.upload(spans, np.int64),
        max_rows=int(row_counts.max()),
        max_columns=int(terms.counts.max()),
    )


def _by_columns(terms: Terms, max_columns: int) -> Iterator[tuple[Ints, Terms]]:
    """Yield the distinct columns, `max_columns` at a time, with the terms that use them.

    The columns of the yielded terms are indices into the yielded columns.
    """
    # This is np.unique with its inverse, without the sort.
    is_used = np.bincount(terms.columns) > 0
    distinct = np.flatnonzero(is_used)
    ranks = (is_used.cumsum() - 1)[terms.columns]
    if len(distinct) <= max_columns:
        yield distinct, terms._replace(columns=ranks)
        return

    n_sums = len(terms.counts)
    sum_of_term = np.arange(n_sums).repeat(terms.counts)
    chunk_of_term = ranks // max_columns
    chunk_ends = np.bincount(chunk_of_term).cumsum()
    terms_by_chunk = np.split(np.argsort(chunk_of_term, kind="stable"), chunk_ends[:-1])
    for span, own in zip(slices(len(distinct), max_columns), terms_by_chunk, strict=True):
        counts = np.bincount(sum_of_term[own], minlength=n_sums)
        yield distinct[span], Terms(counts, ranks[own] - span.start, terms.weights[own])
