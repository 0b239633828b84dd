"""Shrinking: variables that look settled on a bound are left alone until the next check.

The heuristic is Joachims' (Advances in Kernel Methods, 1999), with LIBSVM's test. The compiled
functions here take the `variables` of one problem, its index `p`, and its extremes, which are
(n_groups, EXTREMES_COLUMNS).
"""

from typing import NamedTuple

import numpy as np

from dualsvm._qp.kkt import HIGH, LOW
from dualsvm._qp.problems import Variables, gradient_of, row_of
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats, Floats2D, Ints1D, Ints2D, Writable

# This share of the active variables must be settled, to pay for rewriting the lists and the cache.
SHRINKING_SHARE = 0.2
_SAMPLE_SIZE = 512  # The share is estimated from about so many variables.

# The columns of `Active.counts`.
ACTIVE_VARIABLES = 0
ACTIVE_ROWS = 1


class Active(NamedTuple):
    """For each problem, the variables that are not shrunk and their rows, both ascending.

    Each list begins where the problem's variables, or its rows, do in `Variables`.
    """

    counts: Writable[Ints2D]  # (n_problems, 2)
    variables: Writable[Ints1D]  # (n_variables,) Indices within the problem.
    rows: Writable[Ints1D]  # (n_rows,) Indices within the problem.
    ids: Writable[Ints1D]  # (n_rows,) The same rows' numbers in the data.
    marks: Writable[Bools1D]  # (n_rows,) Work space, which is all False between calls.

    @classmethod
    def blank(cls, all_variables: Variables) -> "Active":
        n_rows = len(all_variables.rows)
        return cls(
            counts=np.zeros((len(all_variables.starts) - 1, 2), np.int64),
            variables=np.empty(len(all_variables.beta), np.int64),
            rows=np.empty(n_rows, np.int64),
            ids=np.empty(n_rows, np.int64),
            marks=np.zeros(n_rows, bool),
        )


@helper
def active_span(active: Active, variables: Variables, p: int) -> slice:
    """Where problem p's list lies in `active.variables`."""
    first = variables.copies * variables.starts[0]
    return slice(first, first + active.counts[p, ACTIVE_VARIABLES])


@compiled
def activate(active: Active, variables: Variables, p: int, is_stale: Bools1D) -> None:
    """Bring back every variable, except those that are held out or whose row is stale.

    `is_stale` is empty, or has an entry for each of the problem's rows. It writes `active`.
    """
    listed = active.variables[variables.copies * variables.starts[0] :]
    count = 0
    for v in range(len(variables.beta)):
        listed[count] = v
        is_skipped = len(is_stale) > 0 and is_stale[row_of(variables, v)]
        if (variables.lower[v] < variables.upper[v]) & (not is_skipped):
            count += 1
    active.counts[p, ACTIVE_VARIABLES] = count
    _list_rows(active, variables, p)


@compiled
def is_worth_shrinking(variables: Variables, among: Ints1D, extremes: Floats2D) -> bool:
    """Whether enough of the variables that `among` lists are settled."""
    n_sampled = 0
    n_settled = 0
    for k in range(0, len(among), 1 + len(among) // _SAMPLE_SIZE):
        n_sampled += 1
        if _is_settled(variables, among[k], extremes):
            n_settled += 1
    return n_settled > SHRINKING_SHARE * n_sampled


@compiled
def shrink(active: Active, variables: Variables, p: int, extremes: Floats2D) -> None:
    """Remove the settled variables from the problem's lists. It writes `active`."""
    listed = active.variables[active_span(active, variables, p)]
    count = 0
    for v in listed:
        listed[count] = v  # Writing every variable, kept or not, needs no branch.
        if not _is_settled(variables, v, extremes):
            count += 1
    active.counts[p, ACTIVE_VARIABLES] = count
    _list_rows(active, variables, p)


@helper
def _is_settled(variables: Variables, v: int, extremes: Floats) -> bool:
    """Whether variable v is on a bound, and could form no violating pair."""
    high = extremes[variables.group[v], HIGH]
    low = extremes[variables.group[v], LOW]
    gradient = gradient_of(variables, v)
    stays_down = (variables.beta[v] == variables.lower[v]) & (gradient < min(low, high))
    stays_up = (variables.beta[v] == variables.upper[v]) & (gradient > max(low, high))
    return stays_down | stays_up


@helper
def _list_rows(active: Active, variables: Variables, p: int) -> None:
    """List the rows of the problem's active variables."""
    first = variables.starts[0]
    marks = active.marks[first:]
    rows = active.rows[first:]
    ids = active.ids[first:]
    for v in active.variables[active_span(active, variables, p)]:
        marks[row_of(variables, v)] = True
    count = 0
    for row in range(len(variables.rows)):
        rows[count] = row
        ids[count] = variables.rows[row]
        if marks[row]:
            count += 1
        marks[row] = False
    active.counts[p, ACTIVE_ROWS] = count
