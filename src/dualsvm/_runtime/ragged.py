"""Lists of unequal length, held end to end in one array.

`starts` has one entry more than there are lists, like the `indptr` of a CSR matrix: list i is
`array[starts[i] : starts[i + 1]]`.
"""

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime.types import Floats, Ints


def starts_of(lengths: Ints) -> Ints:
    """The `starts` of lists with these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """`arange(first, first + length)` for each first and length, concatenated."""
    ends = lengths.cumsum()
    indices = (firsts - ends + lengths).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def entries_of(starts: Ints, list_ids: Ints) -> Ints | slice:
    """The indices of these lists' entries. Consecutive lists give a slice, which avoids a copy."""
    if len(list_ids) == 1 or (len(list_ids) > 1 and _are_consecutive(list_ids)):
        return slice(starts[list_ids[0]], starts[list_ids[-1] + 1])
    return ranges(starts[list_ids], starts[list_ids + 1] - starts[list_ids])


def _are_consecutive(values: Ints) -> bool:
    return np.count_nonzero(values[1:] - values[:-1] != 1) == 0


def spanned(array: NDArray, spans: Ints) -> NDArray:
    """The entries of `array` in some spans. Each row of `spans` is a first index and a length."""
    if len(spans) == 1:
        first = spans[0, 0]
        return array[first : first + spans[0, 1]]
    return array[ranges(spans[:, 0], spans[:, 1])]


def sums(values: Floats, starts: Ints) -> Floats:
    """The sum of each list. No list may be empty."""
    if len(starts) == 2:
        return values.sum(keepdims=True)
    return np.add.reduceat(values, starts[:-1])


def maxima(values: NDArray, starts: Ints) -> NDArray:
    """The largest entry of each list. No list may be empty."""
    return np.maximum.reduceat(values, starts[:-1])


def repeated(values: NDArray, starts: Ints) -> NDArray:
    """`values` has one value for each list. Repeat it at each of that list's entries."""
    return values.repeat(starts[1:] - starts[:-1])
