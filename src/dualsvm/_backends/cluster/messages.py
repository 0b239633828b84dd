"""What passes between the client and the shards in a round.

A variable's id is its index in the whole problem. A shard also has its own index for it.
"""

from typing import NamedTuple

from dualsvm._kernels.matrix import Precision
from dualsvm._runtime.types import Floats, Ints, Matrix


class Move(NamedTuple):
    """A solved working set."""

    variable_ids: Ints
    beta: Floats  # The new value of each of those variables.
    rows: Matrix  # The data of only the variables that moved.
    change: Floats  # The change in β, for each of `rows`.
    precision: Precision


class CandidateQuery(NamedTuple):
    """The variables that the client wants to hear about for the next working set."""

    kept_ids: Ints  # These stay in the working set, so the client needs only their gradient.
    # For each shard, how many variables that would rise it should send from each group, and as
    # many that would fall. None asks for every active variable.
    each_way: Ints | None
    seed: int  # It fixes the random weights on the violations.
    violation: float  # The whole problem's violation before the move.


class RoundMessage(NamedTuple):
    """One problem's round, which is the same for every shard."""

    extremes: Floats  # The whole problem's KKT extremes before the move.
    shrinks: bool  # All shards shrink in the same round, or the small would wait for the large.
    move: Move | None
    query: CandidateQuery


class ShardReply(NamedTuple):
    """A shard's answer to a `RoundMessage`, after the move."""

    extremes: Floats
    n_active: int
    would_shrink: bool
    kept_positions: Ints  # Where this shard's variables are in the query's `kept_ids`.
    kept_gradient: Floats
    # The last three describe the shard's candidates for the next working set.
    variable_ids: Ints
    gradient: Floats
    rows: Matrix
