"""The client's side of one problem: its multipliers, and the blocks made from the offers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends.block.sizing import ALWAYS_ALLOWED, Sizing, staying
from dualsvm._backends.cluster.messages import Move, Offer, Order, Wish
from dualsvm._backends.cluster.stripes import stacked
from dualsvm._backends.cpu.selection import most_violating
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Plan
from dualsvm._backends.survey import HIGH, LOW, Variables, merge_surveys, violation_of
from dualsvm._runtime.types import Floats, Ints, Matrix

# A shard is asked for this many times the candidates that its last offer got into the block, and a
# few more. So the rows in a round do not grow with the number of shards.
_SURPLUS, _FEW = 1.25, 4


class Chosen(NamedTuple):
    """A block's variables, newest first."""

    names: Ints
    gradient: Floats
    rows: Matrix
    is_whole: bool


class Leader:
    def __init__(self, problem: Problem, sizing: Sizing) -> None:
        self.problem, self._sizing = problem, sizing
        self.beta = problem.start.copy()
        self.found: Floats = np.empty((problem.n_groups, 4))
        self.chosen: Chosen | None = None
        self.checked: Floats | None = None  # β by row, at the shards' last recheck
        self.rounds = 0

    def start_over(self, found: Floats, n_shards: int) -> None:
        """After a recheck."""
        self.found, self.chosen, self._n_active = found, None, len(self.beta)
        self._would_shrink = False
        self._shares = np.full(n_shards, min(1.0, 2 / n_shards))

    def order(self, move: Move | None, plan: Plan) -> Order:
        """`beta` has taken the move already."""
        size = self._sizing.size(self.found, self._n_active, plan)
        wish = Wish(np.empty(0, np.int64), None, self.rounds, violation_of(self.found))
        self._kept_rows = []
        if not self._sizing.takes_all(self._n_active, size, plan):
            if self.chosen is not None:
                places = staying(self.problem, self.beta, self.chosen.names, size)
                wish = wish._replace(kept=self.chosen.names[places])
                self._kept_rows = [self.chosen.rows[places]]
            self._each_way = (size - len(wish.kept)) // (2 * self.problem.n_groups)
            wanted = (_SURPLUS * self._shares * self._each_way).astype(np.int64) + _FEW
            wish = wish._replace(each_way=np.minimum(wanted, self._each_way))
        may_shrink = plan.shrinking and self.rounds > 0 and self._n_active > ALWAYS_ALLOWED
        return Order(self.found, may_shrink and self._would_shrink, move, wish)

    def choose(self, wish: Wish, offers: Sequence[Offer]) -> None:
        """Make the next block of the best that the shards offer."""
        self.found = merge_surveys([offer.found for offer in offers])
        self._n_active = sum(offer.n_active for offer in offers)
        self._would_shrink = 2 * sum(offer.would_shrink for offer in offers) >= len(offers)
        names = np.concatenate([offer.names for offer in offers])
        gradient = np.concatenate([offer.gradient for offer in offers])
        rows = stacked([offer.rows for offer in offers])
        if wish.each_way is None:
            self.chosen = Chosen(names, gradient, rows, is_whole=True)
            return
        best = self._best(names, gradient)
        shards = np.arange(len(offers)).repeat([len(offer.names) for offer in offers])
        self._note_shares(names[best], gradient[best], shards[best])
        kept_gradient = np.empty(len(wish.kept))
        for offer in offers:
            kept_gradient[offer.kept_places] = offer.kept_gradient
        self.chosen = Chosen(
            np.concatenate([names[best], wish.kept]),
            np.concatenate([gradient[best], kept_gradient]),
            stacked([rows[best], *self._kept_rows]),
            is_whole=False,
        )

    def _best(self, names: Ints, gradient: Floats) -> Ints:
        problem, count = self.problem, len(names)
        state = problem.lower[names], problem.upper[names], problem.group[names], self.beta[names]
        offered, taken = Variables(gradient, *state, np.zeros(count)), np.zeros(count, bool)
        return most_violating(
            offered, np.arange(count), self.found, self._each_way, taken, self.rounds
        )

    def _note_shares(self, names: Ints, gradient: Floats, shards: Ints) -> None:
        """A shard's share is the most that it gave to any one side: a group's risers or fallers."""
        group = self.problem.group[names]
        rises = 2 * gradient > self.found[group, HIGH] + self.found[group, LOW]
        counts = np.zeros((2 * self.problem.n_groups, len(self._shares)))
        np.add.at(counts, (2 * group + rises, shards), 1)
        self._shares = counts.max(axis=0) / self._each_way
