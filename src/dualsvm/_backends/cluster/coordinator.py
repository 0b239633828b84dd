"""The client's side of one problem: the working sets that it makes from the shards' candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cluster.messages import CandidateQuery, Move, RoundMessage, ShardReply
from dualsvm._backends.cluster.partition import stacked
from dualsvm._kernels.costs import SMALL
from dualsvm._qp.kkt import HIGH, LOW, merged, violation_of
from dualsvm._qp.state import State
from dualsvm._qp.violators import candidates
from dualsvm._qp.working_set import Sizing, keep_free, size_for
from dualsvm._runtime.types import Floats, Ints, Matrix

# A shard is asked for this many times the candidates that it got into the last working set, and a
# few more. So the number of rows that travel in a round does not grow with the number of shards.
_SURPLUS_FACTOR = 1.25
_EXTRA_CANDIDATES = 4


class Members(NamedTuple):
    """A working set's variables, newest first."""

    variable_ids: Ints
    gradient: Floats
    rows: Matrix
    is_whole: bool  # They are all the active variables.


class Coordinator:
    """Writes one problem's messages to the shards, and reads their replies.

    `variables` is a view of the state. `members` is None from a check until the next replies.
    """

    def __init__(self, state: State, index: int, sizing: Sizing) -> None:
        self.variables = state.variables.only(index)
        self.members: Members | None = None
        self._extremes = state.extremes[index]
        self._request = state.round.requests[index]
        self._may_shrink = state.shrinking and len(self.variables.rows) > SMALL
        self._sizing = sizing

    def start_over(self, n_shards: int) -> None:
        """Begin again after a check, when every variable is active."""
        self._n_active = int(np.count_nonzero(self.variables.lower < self.variables.upper))
        self._would_shrink = False
        self._shard_shares = np.full(n_shards, min(1.0, 2 / n_shards))

    def message(self, move: Move | None) -> RoundMessage:
        """The message for the next trip. The client's β has taken the move already."""
        seed = int(self._request["rounds"])
        if move is not None:  # The candidates are for the round after the one that made the move.
            seed += 1
        kept_ids: Ints = np.empty(0, np.int64)
        each_way = None
        size = size_for(self._sizing, self._extremes, self._n_active, self._request["precise"])
        if size < self._n_active:
            kept_ids = self._free_members(size)
            self._each_way = (size - len(kept_ids)) // (2 * len(self._extremes))
            expected = _SURPLUS_FACTOR * self._shard_shares * self._each_way
            each_way = np.minimum(expected.astype(np.int64) + _EXTRA_CANDIDATES, self._each_way)
        query = CandidateQuery(kept_ids, each_way, seed, violation_of(self._extremes))
        shrinks = self._may_shrink and self._would_shrink
        return RoundMessage(self._extremes, shrinks, move, query)

    def choose(self, query: CandidateQuery, replies: Sequence[ShardReply]) -> None:
        """Make the next working set from the best of the shards' candidates."""
        self._extremes[:] = merged([reply.extremes for reply in replies])
        self._n_active = sum(reply.n_active for reply in replies)
        n_would_shrink = np.count_nonzero([reply.would_shrink for reply in replies])
        self._would_shrink = bool(2 * n_would_shrink >= len(replies))

        ids = np.concatenate([reply.variable_ids for reply in replies])
        gradient = np.concatenate([reply.gradient for reply in replies])
        rows = stacked([reply.rows for reply in replies])
        if query.each_way is None:
            self.members = Members(ids, gradient, rows, is_whole=True)
            return

        best = self._best(ids, gradient, query.seed)
        shards = np.arange(len(replies)).repeat([len(reply.variable_ids) for reply in replies])
        self._note_shares(ids[best], gradient[best], shards[best])

        kept_gradient = np.empty(len(query.kept_ids))
        for reply in replies:
            kept_gradient[reply.kept_positions] = reply.kept_gradient
        pieces = [rows[best]]
        if self.members is not None:
            pieces.append(self.members.rows[np.isin(self.members.variable_ids, query.kept_ids)])
        self.members = Members(
            variable_ids=np.concatenate([ids[best], query.kept_ids]),
            gradient=np.concatenate([gradient[best], kept_gradient]),
            rows=stacked(pieces),
            is_whole=False,
        )

    def _free_members(self, size: int) -> Ints:
        """The members that stay for a working set of this size, in their present order."""
        if self.members is None:
            return np.empty(0, np.int64)
        kept = np.empty(len(self.members.variable_ids), np.int64)
        n_kept = keep_free(self.variables, self.members.variable_ids, size, kept)
        return kept[:n_kept]

    def _best(self, ids: Ints, gradient: Floats, seed: int) -> Ints:
        """The positions of the candidates that one machine's policy would choose."""
        whole = self.variables
        # With an output of 0, the target is the gradient.
        offered = whole._replace(
            target=gradient,
            output=np.zeros(len(ids)),
            lower=whole.lower[ids],
            upper=whole.upper[ids],
            group=whole.group[ids],
            beta=whole.beta[ids],
        )
        every = np.arange(len(ids))
        none_taken = np.zeros(len(ids), bool)
        return candidates(offered, every, self._extremes, self._each_way, none_taken, seed)

    def _note_shares(self, ids: Ints, gradient: Floats, shards: Ints) -> None:
        """A shard's share is the most that it gave to the rising or falling side of any group."""
        groups = self.variables.group[ids]
        rises = 2 * gradient > self._extremes[groups, HIGH] + self._extremes[groups, LOW]
        sides = np.where(rises, 2 * groups + 1, 2 * groups)
        counts = np.zeros((2 * len(self._extremes), len(self._shard_shares)))
        np.add.at(counts, (sides, shards), 1)
        self._shard_shares = counts.max(axis=0) / self._each_way
