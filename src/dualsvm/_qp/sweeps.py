"""What every coordinate descent shares: over-relaxation, and more visits for the rows that gain."""

from collections.abc import Callable

import numpy as np

from dualsvm._kernels.rows import Rows
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

OVERSHOOT = 1.3  # Successive over-relaxation saves a tenth to a quarter of the sweeps.
ROW_COST = 25  # The nanoseconds that a sweep spends on a row, apart from its entries.
_CALL_COST = 3e4  # The nanoseconds that a sweep spends in Python.
_NANOSECONDS_PER_CALL = 5e7  # Ctrl-C is heard between calls.
_WORTH_A_VISIT = 0.3  # A row is revisited while it gains this share of the last sweep's mean.

# It steps on these rows, moves those that are not settled to the front, and returns their number.
Visit = Callable[[Ints], int]


def dual_entry_cost(rows: Rows) -> float:
    """The nanoseconds that a sweep of one problem spends on an entry of the data."""
    return 0.7 if rows.is_dense else 3.0


class Sweeper:
    """`gains` is where a visit writes how far each row raised the dual."""

    def __init__(self, gains: Floats, row_cost: float, seed: int, pool: ThreadPool) -> None:
        self._gains = gains
        self._row_cost = row_cost
        self._pool = pool
        self._shuffler = np.random.default_rng(seed)
        self.spent = 0.0  # In nanoseconds, by the cost model.

    def cost_of(self, n_rows: int) -> float:
        return _CALL_COST + n_rows * self._row_cost

    def sweep(self, visit: Visit, order: Ints) -> Ints:
        """Visit these rows in random order, and return those that are not settled."""
        order = self._shuffler.permutation(order)
        kept = [order[:0]]
        rows_per_call = 1 + int(_NANOSECONDS_PER_CALL / self._row_cost)
        for first in range(0, len(order), rows_per_call):
            self._pool.stop_if_cancelled()
            piece = order[first : first + rows_per_call]
            n_kept = visit(piece)
            kept.append(piece[:n_kept])
        self.spent += self.cost_of(len(order))
        return np.concatenate(kept)

    def revisit(self, visit: Visit, order: Ints) -> None:
        """Sweep again those of the rows just swept that gained most, for as long as it pays.

        A few rows, such as near copies with different labels, often need most of the visits.
        """
        budget = self.cost_of(len(order))
        if budget < 10 * _CALL_COST:
            return
        until = self.spent + budget
        mean_gain = self._gains[order].mean()
        least_gain = _WORTH_A_VISIT * mean_gain
        rows = order[self._gains[order] > mean_gain]
        while len(rows) > 0 and self.spent < until:
            self.sweep(visit, rows)
            gains = self._gains[rows]
            if gains.sum() / self.cost_of(len(rows)) < least_gain / self._row_cost:
                return
            rows = rows[gains > least_gain]
