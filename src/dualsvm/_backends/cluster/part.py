"""A worker's part of one problem: its variables and their gradient."""

import numpy as np

from dualsvm._backends.cluster.messages import Offer, Order, Refreshed, Wish
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cpu.active import ActiveSet
from dualsvm._backends.cpu.selection import most_violating, unsettled
from dualsvm._backends.problem import Problem
from dualsvm._backends.survey import HIGH, LOW, Variables, survey, tally
from dualsvm._runtime.types import Floats, Ints, Matrix

_ABOVE_ROUNDING = 1e-6


class Part:
    """`problem` holds this shard's variables alone, and `names` are theirs, ascending."""

    def __init__(self, shard: int, own: OwnRows, problem: Problem, names: Ints) -> None:
        self._shard, self._own, self._problem, self._names = shard, own, problem, names
        self._variables = Variables.at_start(problem)
        self._active = ActiveSet(problem)
        self._checked = np.zeros(len(problem.rows))  # Kβ in float64, as of the last recheck

    def advance(self, order: Order) -> Offer:
        variables, active, move = self._variables, self._active, order.move
        places, in_block = self._find(order.wish.kept if move is None else move.names)
        if order.shrinks:
            remaining = unsettled(variables, active.variables, order.found)
            active.reset(np.union1d(remaining, in_block))  # the block's gradient is about to change
        would_shrink = not order.shrinks and active.is_worth_shrinking(variables, order.found)
        if move is not None:
            variables.beta[in_block] = move.beta[places]
            ids = self._problem.rows[active.rows]
            added = self._own.times(ids, move.rows, move.change, move.precision)
            variables.output[active.rows] += added
        return self._offer(order.wish, would_shrink)

    def forget_check(self) -> None:
        self._checked[:] = 0

    def add_to_check(self, rows: Matrix, weights: Floats) -> None:
        self._checked += self._own.times(self._problem.rows, rows, weights, np.float64)

    def adopt_check(self) -> Refreshed:
        variables, active, problem = self._variables, self._active, self._problem
        drift = np.abs(variables.output[active.rows] - self._checked[active.rows]).max(initial=0)
        variables.output[:] = self._checked
        active.reset(active.everything)
        amplitudes = self._own.amplitudes[problem.rows]
        weight = (np.abs(problem.by_row(variables.beta)) * amplitudes).sum()
        found = survey(variables, active.variables, problem.n_groups)
        return Refreshed(found, float(drift), float(weight), float(amplitudes.max(initial=0)))

    def tally(self, offsets: Floats, rounding: float) -> Floats:
        return tally(self._variables, offsets, rounding)

    def _offer(self, wish: Wish, would_shrink: bool) -> Offer:
        variables, among, n_groups = self._variables, self._active.variables, self._problem.n_groups
        kept_places, kept = self._find(wish.kept)
        found = survey(variables, among, n_groups)
        chosen = among if wish.each_way is None else self._candidates(found, kept, wish)
        rows = self._own.take(self._problem.rows[self._active.rows_of(chosen)])
        state = found, len(among), would_shrink, kept_places, self._gradient(kept)
        return Offer(*state, self._names[chosen], self._gradient(chosen), rows)

    def _candidates(self, found: Floats, kept: Ints, wish: Wish) -> Ints:
        assert wish.each_way is not None
        taken = np.zeros(len(self._names), bool)
        taken[kept] = True
        among, each_way = self._active.variables, int(wish.each_way[self._shard])
        chosen = [
            most_violating(self._variables, among, view, each_way, taken, wish.draw)
            for view in _views(found, wish.violation)
        ]
        return np.unique(np.concatenate(chosen))

    def _gradient(self, chosen: Ints) -> Floats:
        return self._variables.target[chosen] - self._variables.output[self._active.rows_of(chosen)]

    def _find(self, names: Ints) -> tuple[Ints, Ints]:
        """The places in `names` of this shard's variables, and their positions here."""
        positions = np.searchsorted(self._names, names)
        places = np.flatnonzero(positions < len(self._names))
        places = places[self._names[positions[places]] == names[places]]
        return places, positions[places]


def part_of(problem: Problem, beta: Floats, places: Ints, local: Ints) -> tuple[Problem, Ints]:
    """The variables of the rows at `places`, which their shard calls `local`, and their names."""
    count = len(problem.rows)
    names = places if len(beta) == count else np.concatenate([places, places + count])
    by_variable = problem.target, problem.lower, problem.upper, beta
    target, lower, upper, start = (each[names] for each in by_variable)
    group = problem.group[names]
    return Problem(local, target, lower, upper, start, group, problem.n_groups), names


def _views(found: Floats, violation: float) -> list[Floats]:
    """Surveys by which to rank a shard's variables.

    A group with no violating pair in this shard may still have half of one. Its best risers and
    its best fallers are then ranked in turn, each as if a partner lay `violation` away.
    """
    is_calm = ~(found[:, HIGH] > found[:, LOW])
    if not is_calm.any():
        return [found]
    sizes = np.nan_to_num(np.abs(found[is_calm]), posinf=0)
    reach = np.maximum(violation or 1.0, _ABOVE_ROUNDING * sizes)
    rising, falling = found.copy(), found.copy()
    rising[is_calm, LOW] = found[is_calm, HIGH] - reach[:, HIGH]
    falling[is_calm, HIGH] = found[is_calm, LOW] + reach[:, LOW]
    return [rising, falling]
