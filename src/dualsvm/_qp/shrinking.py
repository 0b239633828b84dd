"""Shrinking: variables that look settled on a bound are left alone until the next check.

The heuristic is Joachims' (Advances in Kernel Methods, 1999), with LIBSVM's test.
"""

from typing import NamedTuple

import numpy as np

from dualsvm._qp.kkt import HIGH, LOW
from dualsvm._qp.problems import Variables, gradient_of, row_of
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats, Floats2D, Ints1D, Ints2D, Writable

SHRINKING_SHARE = 0.2  # of the active variables must go, to pay for rewriting the lists and cache
_SAMPLE = 512  # variables, by which that share is judged


class Active(NamedTuple):
    """For each problem, the variables that are not shrunk and their rows, both ascending.

    Each list begins where the problem's variables, or its rows, do in `Variables`.
    """

    counts: Writable[Ints2D]  # for each problem: of variables, and of rows
    variables: Writable[Ints1D]
    rows: Writable[Ints1D]  # places in the problem
    ids: Writable[Ints1D]  # those rows' numbers in the data
    marks: Writable[Bools1D]  # by row; all False between calls

    @classmethod
    def blank(cls, every: Variables) -> "Active":
        counts, n_rows = np.zeros((len(every.starts) - 1, 2), np.int64), len(every.rows)
        rows, ids = np.empty((2, n_rows), np.int64)
        return cls(counts, np.empty(len(every.beta), np.int64), rows, ids, np.zeros(n_rows, bool))


@helper
def active_span(active: Active, variables: Variables, p: int) -> slice:
    first = variables.copies * variables.starts[0]
    return slice(first, first + active.counts[p, 0])


@compiled
def activate(active: Active, variables: Variables, p: int, is_stale: Bools1D) -> None:
    """Bring back every variable, but for held-out ones and any rows marked in `is_stale`."""
    listed, count = active.variables[variables.copies * variables.starts[0] :], 0
    for v in range(len(variables.beta)):
        listed[count] = v
        is_skipped = len(is_stale) > 0 and is_stale[row_of(variables, v)]
        count += (variables.lower[v] < variables.upper[v]) & (not is_skipped)
    active.counts[p, 0] = count
    _list_rows(active, variables, p)


@compiled
def is_worth_shrinking(variables: Variables, among: Ints1D, extremes: Floats2D) -> bool:
    settled = count = 0
    for k in range(0, len(among), 1 + len(among) // _SAMPLE):
        settled, count = settled + _is_settled(variables, among[k], extremes), count + 1
    return settled > SHRINKING_SHARE * count


@compiled
def shrink(active: Active, variables: Variables, p: int, extremes: Floats2D) -> None:
    listed, count = active.variables[active_span(active, variables, p)], 0
    for v in listed:
        listed[count] = v
        count += not _is_settled(variables, v, extremes)
    active.counts[p, 0] = count
    _list_rows(active, variables, p)


@helper
def _is_settled(variables: Variables, v: int, extremes: Floats) -> bool:
    """Whether it is on a bound, and could form no violating pair."""
    high, low = extremes[variables.group[v], HIGH], extremes[variables.group[v], LOW]
    gradient, beta = gradient_of(variables, v), variables.beta[v]
    stays_down = (beta == variables.lower[v]) & (gradient < min(low, high))
    return stays_down | ((beta == variables.upper[v]) & (gradient > max(low, high)))


@helper
def _list_rows(active: Active, variables: Variables, p: int) -> None:
    first, count = variables.starts[0], 0
    marks, rows, ids = active.marks[first:], active.rows[first:], active.ids[first:]
    for v in active.variables[active_span(active, variables, p)]:
        marks[row_of(variables, v)] = True
    for row in range(len(variables.rows)):
        rows[count], ids[count] = row, variables.rows[row]
        count, marks[row] = count + marks[row], False
    active.counts[p, 1] = count
