"""A worker's part of one problem: its variables and their gradient."""

import numpy as np

from dualsvm._backends.cluster.messages import Offer, Order, Wish
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._qp.kkt import HIGH, LOW, extremes_of
from dualsvm._qp.problems import Variables
from dualsvm._qp.shrinking import Active, activate, is_worth_shrinking, shrink
from dualsvm._qp.violators import candidates
from dualsvm._runtime.types import Floats, Ints

_ABOVE_ROUNDING = 1e-6


class Part:
    """`variables` are this shard's alone, and `names` are theirs, ascending."""

    def __init__(self, shard: int, own: OwnRows, variables: Variables, names: Ints) -> None:
        self._shard, self._own, self._variables, self._names = shard, own, variables, names
        self._active, self._row_of = Active.blank(variables), variables.rows_of_variables()
        activate(self._active, variables, 0, np.zeros(0, bool))

    def advance(self, order: Order) -> Offer:
        variables, active, move = self._variables, self._active, order.move
        would_shrink = not order.shrinks and is_worth_shrinking(
            variables, self._among, order.extremes
        )
        if move is not None:
            places, members = self._find(move.names)
            if order.shrinks:
                variables.beta[members] = np.nan  # they are on no bound until they have moved
                shrink(active, variables, 0, order.extremes)
            variables.beta[members], count = move.beta[places], active.counts[0, 1]
            added = self._own.matvec(active.ids[:count], move.rows, move.change, move.precision)
            variables.output[active.rows[:count]] += added
        among, wish = self._among, order.wish
        extremes, (kept_places, kept) = extremes_of(variables, among)[0], self._find(wish.kept)
        chosen = among if wish.each_way is None else self._candidates(extremes, kept, wish)
        rows = self._own.take(variables.rows[self._row_of[chosen]])
        standing = extremes, len(among), would_shrink, kept_places, self._gradient(kept)
        return Offer(*standing, self._names[chosen], self._gradient(chosen), rows)

    @property
    def _among(self) -> Ints:
        return self._active.variables[: self._active.counts[0, 0]]

    def _candidates(self, extremes: Floats, kept: Ints, wish: Wish) -> Ints:
        assert wish.each_way is not None
        taken, each_way = np.zeros(len(self._names), bool), int(wish.each_way[self._shard])
        taken[kept] = True
        chosen = [
            candidates(self._variables, self._among, view, each_way, taken, wish.draw)
            for view in _views(extremes, wish.violation)
        ]
        return np.unique(np.concatenate(chosen))

    def _gradient(self, chosen: Ints) -> Floats:
        return self._variables.target[chosen] - self._variables.output[self._row_of[chosen]]

    def _find(self, names: Ints) -> tuple[Ints, Ints]:
        """The places in `names` of this shard's variables, and their positions here."""
        positions = np.searchsorted(self._names, names)
        places = np.flatnonzero(positions < len(self._names))
        places = places[self._names[positions[places]] == names[places]]
        return places, positions[places]


def part_of(variables: Variables, places: Ints, local: Ints) -> tuple[Variables, Ints]:
    """The variables of the rows at `places`, which their shard calls `local`, and their names."""
    names = np.concatenate(
        [places + copy * len(variables.rows) for copy in range(variables.copies)]
    )
    own = {
        name: getattr(variables, name)[names]
        for name in ("target", "lower", "upper", "group", "beta")
    }
    starts, output = np.array([0, len(places)]), variables.output[places]
    return variables._replace(starts=starts, rows=local, output=output, **own), names


def _views(extremes: Floats, violation: float) -> list[Floats]:
    """Extremes by which to rank a shard's variables.

    A group with no violating pair in this shard may still have half of one. Its best risers and
    its best fallers are then ranked in turn, each as if a partner lay `violation` away.
    """
    is_calm = ~(extremes[:, HIGH] > extremes[:, LOW])
    if not is_calm.any():
        return [extremes]
    sizes = np.nan_to_num(np.abs(extremes[is_calm]), posinf=0)
    reach = np.maximum(violation or 1.0, _ABOVE_ROUNDING * sizes)
    rising, falling = extremes.copy(), extremes.copy()
    rising[is_calm, LOW] = extremes[is_calm, HIGH] - reach[:, HIGH]
    falling[is_calm, HIGH] = extremes[is_calm, LOW] + reach[:, LOW]
    return [rising, falling]
