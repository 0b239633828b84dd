"""The client's side of one problem: the working sets that it makes from the shards' offers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cluster.messages import Move, Offer, Order, Wish
from dualsvm._backends.cluster.partition import stacked
from dualsvm._kernels.costs import SMALL
from dualsvm._qp.kkt import HIGH, LOW, merged, violation_of
from dualsvm._qp.state import State
from dualsvm._qp.violators import candidates
from dualsvm._qp.working_set import Sizing, keep_free, size_for
from dualsvm._runtime.types import Floats, Ints, Matrix

# A shard is asked for this many times the candidates that its last offer got into the working set,
# and a few more. So the rows in a round do not grow with the number of shards.
_SURPLUS, _FEW = 1.25, 4


class Chosen(NamedTuple):
    """A working set's variables, newest first."""

    names: Ints
    gradient: Floats
    rows: Matrix
    is_whole: bool


class Coordinator:
    def __init__(self, state: State, place: int, sizing: Sizing) -> None:
        self.variables, self._extremes = state.variables.only(place), state.extremes[place]
        self._plan, self._shrinking, self._sizing = (
            state.round.requests[place],
            state.shrinking,
            sizing,
        )
        self.chosen: Chosen | None = None

    def start_over(self, n_shards: int) -> None:
        """After a check."""
        self._n_active = int(np.count_nonzero(self.variables.lower < self.variables.upper))
        self._would_shrink, self._shares = False, np.full(n_shards, min(1.0, 2 / n_shards))

    def order(self, move: Move | None) -> Order:
        """β has taken the move already."""
        size = size_for(self._sizing, self._extremes, self._n_active, self._plan["precise"])
        self._draw = int(self._plan["rounds"]) + (move is not None)
        wish = Wish(np.empty(0, np.int64), None, self._draw, violation_of(self._extremes))
        self._kept_rows = []
        if size < self._n_active:
            if self.chosen is not None:
                kept = np.empty(len(self.chosen.names), np.int64)
                wish = wish._replace(
                    kept=kept[: keep_free(self.variables, self.chosen.names, size, kept)]
                )
                self._kept_rows = [self.chosen.rows[np.isin(self.chosen.names, wish.kept)]]
            self._each_way = (size - len(wish.kept)) // (2 * len(self._extremes))
            wanted = (_SURPLUS * self._shares * self._each_way).astype(np.int64) + _FEW
            wish = wish._replace(each_way=np.minimum(wanted, self._each_way))
        shrinks = self._shrinking and self._would_shrink and len(self.variables.rows) > SMALL
        return Order(self._extremes, shrinks, move, wish)

    def choose(self, wish: Wish, offers: Sequence[Offer]) -> None:
        """Make the next working set of the best that the shards offer."""
        self._extremes[:] = merged([offer.extremes for offer in offers])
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
        own, count = self.variables, len(names)
        known = {name: getattr(own, name)[names] for name in ("lower", "upper", "group", "beta")}
        offered = own._replace(target=gradient, output=np.zeros(count), **known)
        return candidates(
            offered,
            np.arange(count),
            self._extremes,
            self._each_way,
            np.zeros(count, bool),
            self._draw,
        )

    def _note_shares(self, names: Ints, gradient: Floats, shards: Ints) -> None:
        """A shard's share is the most that it gave to any one side: a group's risers or fallers."""
        group = self.variables.group[names]
        rises = 2 * gradient > self._extremes[group, HIGH] + self._extremes[group, LOW]
        counts = np.zeros((2 * len(self._extremes), len(self._shares)))
        np.add.at(counts, (2 * group + rises, shards), 1)
        self._shares = counts.max(axis=0) / self._each_way
