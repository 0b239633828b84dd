"""What every coordinate descent shares: over-relaxation, and more visits for the rows that gain."""

from collections.abc import Callable

import numpy as np

from dualsvm._kernels.rows import Rows
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

OVERSHOOT = 1.3  # successive over-relaxation; it saves a tenth to a quarter of the sweeps
ROW_COST, CALL_COST = 25, 3e4  # nanoseconds for a row beside its entries, and for a sweep's Python
_NANOSECONDS_AT_ONCE = 5e7
_WORTH_A_VISIT = 0.3  # of the mean gain in the last sweep

# Steps on these rows, moves those that are not settled to the front, and returns how many they are.
Visit = Callable[[Ints], int]


def dual_entry_cost(rows: Rows) -> float:
    return 0.7 if rows.is_dense else 3.0


class Sweeper:
    """`gains` is where a visit writes how far each row raised the dual."""

    def __init__(self, gains: Floats, row_cost: float, seed: int, team: Team) -> None:
        self._gains, self._row_cost, self._team = gains, row_cost, team
        self._shuffler, self.spent = np.random.default_rng(seed), 0.0

    def cost_of(self, count: int) -> float:
        return CALL_COST + count * self._row_cost

    def sweep(self, visit: Visit, order: Ints) -> Ints:
        """In random order. Returns the rows that are not settled."""
        order, kept = self._shuffler.permutation(order), [order[:0]]
        at_once = 1 + int(_NANOSECONDS_AT_ONCE / self._row_cost)
        for first in range(0, len(order), at_once):
            self._team.stop_if_cancelled()
            piece = order[first : first + at_once]
            kept.append(piece[: visit(piece)])
        self.spent += self.cost_of(len(order))
        return np.concatenate(kept)

    def revisit(self, visit: Visit, order: Ints) -> None:
        """Sweep again those of the rows just swept that gained most, for as long as it pays.

        A few rows, such as near copies with unlike labels, often need most of the visits.
        """
        if (budget := self.cost_of(len(order))) < 10 * CALL_COST:
            return
        mean, until = self._gains[order].mean(), self.spent + budget
        rows, least = order[self._gains[order] > mean], _WORTH_A_VISIT * mean
        while len(rows) and self.spent < until:
            self.sweep(visit, rows)
            gains = self._gains[rows]
            if gains.sum() / self.cost_of(len(rows)) < least / self._row_cost:
                return
            rows = rows[gains > least]
