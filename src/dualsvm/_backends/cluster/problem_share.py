"""A shard's share of one problem: its variables and their gradient."""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.cluster.local_rows import LocalRows
from dualsvm._backends.cluster.messages import CandidateQuery, RoundMessage, ShardReply
from dualsvm._backends.cluster.partition import HeldRows
from dualsvm._qp.kkt import HIGH, LOW, extremes_of
from dualsvm._qp.problems import Variables
from dualsvm._qp.shrinking import Active, activate, is_worth_shrinking, shrink
from dualsvm._qp.violators import candidates
from dualsvm._runtime.types import Floats, Ints

# A distance of this share of a gradient is not lost to rounding when it is added to the gradient.
_ABOVE_ROUNDING = 1e-6


class ShardVariables(NamedTuple):
    """One shard's variables of a problem, and their ids in ascending order."""

    variables: Variables
    ids: Ints

    @classmethod
    def of(cls, problem: Variables, held: HeldRows) -> "ShardVariables":
        n_rows = len(problem.rows)
        ids = np.concatenate([held.positions + copy * n_rows for copy in range(problem.copies)])
        variables = problem._replace(
            starts=np.array([0, len(held.positions)]),
            rows=held.local_rows,
            target=problem.target[ids],
            lower=problem.lower[ids],
            upper=problem.upper[ids],
            group=problem.group[ids],
            beta=problem.beta[ids],
            output=problem.output[held.positions],
        )
        return cls(variables, ids)


class ProblemShare:
    """Keeps the gradient of one shard's variables up to date, round after round."""

    def __init__(self, shard_number: int, rows: LocalRows, own: ShardVariables) -> None:
        self._shard_number = shard_number
        self._rows = rows
        self._variables = own.variables
        self._ids = own.ids
        self._row_of_variable = own.variables.rows_of_variables()
        self._active = Active.blank(own.variables)
        no_stale_rows = np.zeros(0, bool)
        activate(self._active, own.variables, 0, no_stale_rows)

    def advance(self, message: RoundMessage) -> ShardReply:
        """Take the move, and answer the query."""
        variables = self._variables
        would_shrink = False
        if not message.shrinks:
            would_shrink = is_worth_shrinking(variables, self._active_variables, message.extremes)
        self._take_move(message)

        active = self._active_variables
        extremes = extremes_of(variables, active)[0]
        kept_positions, kept = self._find(message.query.kept_ids)
        offered = self._candidates(message.query, extremes, kept)
        return ShardReply(
            extremes=extremes,
            n_active=len(active),
            would_shrink=would_shrink,
            kept_positions=kept_positions,
            kept_gradient=self._gradient(kept),
            variable_ids=self._ids[offered],
            gradient=self._gradient(offered),
            rows=self._rows.take(variables.rows[self._row_of_variable[offered]]),
        )

    @property
    def _active_variables(self) -> Ints:
        n_variables, _ = self._active.counts[0]
        return self._active.variables[:n_variables]

    def _take_move(self, message: RoundMessage) -> None:
        move = message.move
        if move is None:
            return
        variables = self._variables
        active = self._active
        positions, members = self._find(move.variable_ids)
        if message.shrinks:
            # The extremes are from before the move, so they say nothing about the working set's
            # members. NaN lies on no bound, which keeps those from being shrunk.
            variables.beta[members] = np.nan
            shrink(active, variables, 0, message.extremes)
        variables.beta[members] = move.beta[positions]
        _, n_rows = active.counts[0]
        added = self._rows.matvec(active.ids[:n_rows], move.rows, move.change, move.precision)
        variables.output[active.rows[:n_rows]] += added

    def _candidates(self, query: CandidateQuery, extremes: Floats, kept: Ints) -> Ints:
        active = self._active_variables
        if query.each_way is None:
            return active
        each_way = int(query.each_way[self._shard_number])
        is_kept = np.zeros(len(self._ids), bool)
        is_kept[kept] = True
        found = [
            candidates(self._variables, active, ranking, each_way, is_kept, query.seed)
            for ranking in _extremes_for_ranking(extremes, query.violation)
        ]
        return np.unique(np.concatenate(found))

    def _gradient(self, chosen: Ints) -> Floats:
        variables = self._variables
        return variables.target[chosen] - variables.output[self._row_of_variable[chosen]]

    def _find(self, ids: Ints) -> tuple[Ints, Ints]:
        """The positions in `ids` of this shard's variables, and the shard's indices for those."""
        indices = np.searchsorted(self._ids, ids)
        positions = np.flatnonzero(indices < len(self._ids))
        positions = positions[self._ids[indices[positions]] == ids[positions]]
        return positions, indices[positions]


def _extremes_for_ranking(extremes: Floats, violation: float) -> list[Floats]:
    """One or two sets of extremes by which to rank a shard's variables.

    A group may have no violating pair in this shard, and still have half of a pair whose other
    half is elsewhere. Its best rising and its best falling variables are then ranked in turn, each
    as if a partner lay `violation` away.
    """
    lacks_pair = ~(extremes[:, HIGH] > extremes[:, LOW])
    if not lacks_pair.any():
        return [extremes]
    magnitudes = np.nan_to_num(np.abs(extremes[lacks_pair]), posinf=0)
    distances = np.maximum(violation if violation != 0 else 1.0, _ABOVE_ROUNDING * magnitudes)
    for_rising = extremes.copy()
    for_rising[lacks_pair, LOW] = extremes[lacks_pair, HIGH] - distances[:, HIGH]
    for_falling = extremes.copy()
    for_falling[lacks_pair, HIGH] = extremes[lacks_pair, LOW] + distances[:, LOW]
    return [for_rising, for_falling]
