"""Bringing a batch's variables up to date after a round or a check, in this process's memory."""

from typing import NamedTuple

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.matrix import (
    FIRST_COLUMN,
    FIRST_OUT,
    FIRST_ROW,
    N_COLUMNS,
    N_ROWS,
    Products,
)
from dualsvm._qp.kkt import find_extremes, violation_of
from dualsvm._qp.problems import Variables, row_of, variables_of
from dualsvm._qp.requests import Round
from dualsvm._qp.shrinking import (
    ACTIVE_ROWS,
    Active,
    activate,
    active_span,
    is_worth_shrinking,
    shrink,
)
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Bools1D, Floats, Floats1D, Floats3D, Ints1D, Writable


class Moves(NamedTuple):
    """What a round has changed. `change` and the products' `out` are all 0 between rounds.

    The solver of a working set keeps its members' gradient. So the products are needed only at the
    *other* rows, which are active but not in the set.
    """

    change: Writable[Floats1D]  # (n_rows,) In the sum of each row's β.
    n_others: Writable[Ints1D]  # (n_problems,)
    others: Writable[Ints1D]  # (n_rows,) Indices within the problem.
    other_ids: Writable[Ints1D]  # (n_rows,) Their numbers in the data, and the products' `rows`.
    products: Products  # They give what the change adds to the other rows' Kβ.

    @classmethod
    def blank(cls, active: Active) -> "Moves":
        n_problems = len(active.counts)
        n_rows = len(active.ids)
        other_ids = np.empty(n_rows, np.int64)
        products = Products(
            rows=other_ids,
            columns=np.empty(n_rows, np.int64),
            weights=np.empty(n_rows),
            spans=np.empty((n_problems, 5), np.int64),
            out=np.zeros(n_rows),
        )
        return cls(
            change=np.zeros(n_rows),
            n_others=np.zeros(n_problems, np.int64),
            others=np.empty(n_rows, np.int64),
            other_ids=other_ids,
            products=products,
        )


@compiled
def take_moves(
    all_variables: Variables, indices: Ints1D, active: Active, sets: WorkingSets, moves: Moves
) -> int:
    """Copy β and Kβ back from the working sets, and list the products that the other rows need.

    It writes `all_variables` and `moves`, with a span for each of `indices`. It returns the number
    of columns that it listed.
    """
    products = moves.products
    n_listed = 0
    for k, p in enumerate(indices):
        variables = variables_of(all_variables, p)
        first = all_variables.starts[p]
        change = moves.change[first:]
        is_member = active.marks[first:]
        own = slice(sets.starts[p], sets.starts[p] + sets.sizes[p])
        members = sets.members[own]
        beta = sets.beta[own]
        gradient = sets.gradient[own]
        for j, v in enumerate(members):
            row = row_of(variables, v)
            is_member[row] = True
            change[row] += beta[j] - variables.beta[v]
            variables.beta[v] = beta[j]
            variables.output[row] = variables.target[v] - gradient[j]

        n_others = 0
        for at in range(first, first + active.counts[p, ACTIVE_ROWS]):
            moves.others[first + n_others] = active.rows[at]
            moves.other_ids[first + n_others] = active.ids[at]
            if not is_member[np.uint64(active.rows[at])]:
                n_others += 1
        moves.n_others[p] = n_others

        n_moved = 0
        for v in members:
            row = row_of(variables, v)
            if change[row] != 0 and n_others > 0:
                products.columns[first + n_moved] = variables.rows[row]
                products.weights[first + n_moved] = change[row]
                n_moved += 1
            change[row] = 0.0
            is_member[row] = False
        span = products.spans[k]
        span[FIRST_ROW] = first
        span[N_ROWS] = n_others
        span[FIRST_COLUMN] = first
        span[N_COLUMNS] = n_moved
        span[FIRST_OUT] = first
        n_listed += n_moved
    return n_listed


@compiled
def end_round(
    all_variables: Variables,
    indices: Ints1D,
    active: Active,
    extremes: Writable[Floats3D],
    moves: Moves,
    round_: Round,
    shrinking: bool,
) -> None:
    """Add the products' output to Kβ, report each problem's violation, and shrink.

    It writes Kβ, `active`, `extremes` and the progress, and clears that output.
    """
    for p in indices:
        variables = variables_of(all_variables, p)
        first = all_variables.starts[p]
        added = moves.products.out[first:]
        for k, row in enumerate(moves.others[first : first + moves.n_others[p]]):
            variables.output[np.uint64(row)] += added[k]
            added[k] = 0.0
        find_extremes(variables, active.variables[active_span(active, variables, p)], extremes[p])
        violation = violation_of(extremes[p])
        round_.progress[p].violation = violation
        # A problem that one float32 round has solved whole often gets a second, to a finer goal.
        # Shrinking spares that round most of its Gram submatrix.
        request = round_.requests[p]
        is_solved_at_once = request.rounds == 0 and moves.n_others[p] == 0 and not request.precise
        if shrinking and (violation > request.goal or (is_solved_at_once and violation > 0)):
            _shrink_if_it_pays(active, variables, p, extremes[p])


@compiled
def restart(
    all_variables: Variables,
    indices: Ints1D,
    active: Active,
    extremes: Writable[Floats3D],
    exact: Floats1D,
    is_stale: Bools1D,
    shrinking: bool,
) -> None:
    """Go on from a check's Kβ, which is `exact`, (n_rows,), and shrink afresh.

    `is_stale` is as in `activate`. It writes Kβ, `active` and `extremes`.
    """
    for p in indices:
        variables = variables_of(all_variables, p)
        own_exact = exact[all_variables.starts[p] :]
        for row in range(len(variables.output)):
            variables.output[row] = own_exact[row]
        activate(active, variables, p, is_stale)
        find_extremes(variables, active.variables[active_span(active, variables, p)], extremes[p])
        if shrinking and violation_of(extremes[p]) > 0:
            _shrink_if_it_pays(active, variables, p, extremes[p])


@helper(inline=False)
def _shrink_if_it_pays(active: Active, variables: Variables, p: int, extremes: Floats) -> None:
    among = active.variables[active_span(active, variables, p)]
    if len(variables.rows) > SMALL and is_worth_shrinking(variables, among, extremes):
        shrink(active, variables, p, extremes)
