"""SMO on a hard working set, in blocks of nearby rows that threads solve side by side.

Where many variables are free, nearly all SMO steps move weight between neighbouring rows. Such a
step hardly changes the gradient at distant rows, so it does as well within a block, where it reads
a fraction of the values. A *pass* solves every block once. Between passes a few steps on the whole
set move weight from block to block, and new blocks are drawn often, so that no border lasts.

The blocks do not depend on the number of threads, so neither does the result.
"""

import time
from functools import partial
from itertools import count

import numpy as np

from dualsvm._kernels.matrix import NOTHING_STORED, Stored
from dualsvm._kernels.stored import gather_values, sum_run
from dualsvm._qp import smo
from dualsvm._qp.requests import Round
from dualsvm._qp.subproblem import GramSource
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Float32s2D, Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_HALVINGS = 2
_N_BLOCKS = 2**_HALVINGS
# A pass takes at most so many steps for each variable, on the whole set and then in the blocks.
_WHOLE_STEPS = 0.05
_BLOCK_STEPS = 4
_PASSES_PER_DIVISION = 4  # Gathering new blocks costs about as much as solving them.
_REDUCTION = 0.25  # Steps are most of a hard round's cost, so it stops sooner than other rounds.
_MOST_STEPS = 100  # Beyond so many steps for each variable, Newton's method would be quicker.
_BLOCK_GOAL = 0.7  # Blocks go to this share of the goal, since each disturbs the others a little.
# A block's move is shortened only if the best length is below this share of it. The whole move is
# worth a small loss, since it leaves variables exactly on their bounds.
_NEARLY_WHOLE = 0.7


class BlockSolver:
    """It improves the working set of problem p, whose whole Gram submatrix is in float32."""

    def __init__(
        self, sets: WorkingSets, p: int, gram: Floats, buffers: Buffers, pool: ThreadPool
    ) -> None:
        self._gram = gram
        self._buffers = buffers
        self._pool = pool
        self._size = int(sets.sizes[p])
        self._whole = sets.only(p)
        self._whole_round = Round.blank(1)
        self._order = np.arange(self._size)  # The members, block by block.
        self._identity = np.arange(self._size)
        starts = self._size * np.arange(_N_BLOCKS + 1) // _N_BLOCKS
        self._blocks = WorkingSets.blank(starts, sets.n_groups)
        self._blocks.sizes[:] = np.diff(starts)
        widest = int(self._blocks.sizes.max())
        self._block_grams = buffers.matrix("block grams", self._size, widest, np.float32, room=0)
        self._block_round = Round.blank(_N_BLOCKS)
        self._changes = np.empty((_N_BLOCKS, self._size))  # K × each block's move.

    def solve(self, round_: Round, p: int, deadline: float) -> None:
        """Do what `solve_by_smo` does. A step in a block counts for less towards zigzagging."""
        request = round_.requests[p]
        goals = self._whole.goals
        if goals[0] > request["goal"]:
            goals[0] = _REDUCTION * self._whole.violations[0]
        self._blocks.goals[:] = _BLOCK_GOAL * goals[0]
        generator = np.random.default_rng(request["rounds"])
        steps_left = int(request["max_steps"])
        work_left = float(_MOST_STEPS * self._size)
        gain = 0.0
        for n_passes in count():
            progress = self._step_on_whole(min(steps_left, int(_WHOLE_STEPS * self._size)))
            gain += progress["gain"]
            steps_left -= progress["steps"]
            work_left -= progress["steps"]
            is_solved = not progress["zigzagged"]
            if is_solved or min(steps_left, work_left) <= 0 or time.perf_counter() > deadline:
                break

            is_new = n_passes % _PASSES_PER_DIVISION == 0
            if is_new:
                _divide(self._gram, self._order, _HALVINGS, generator)
            most_steps = min(steps_left, _BLOCK_STEPS * self._size) // _N_BLOCKS
            self._block_round.requests["max_steps"] = most_steps
            self._pool.map(partial(self._solve_block, is_new=is_new), range(_N_BLOCKS), brief=True)
            gain += _take_moves(self._whole, self._blocks, self._order, self._changes)
            n_steps = int(self._block_round.progress["steps"].sum())
            steps_left -= n_steps
            work_left -= n_steps / _N_BLOCKS

        progress = round_.progress[p]
        progress["steps"] = request["max_steps"] - steps_left
        progress["gain"] = gain
        progress["zigzagged"] = not is_solved

    def _step_on_whole(self, most_steps: int) -> np.void:
        self._whole_round.requests["max_steps"] = most_steps
        self._smo(self._whole, 0, self._whole_round, self._gram)
        progress: np.void = self._whole_round.progress[0]
        return progress

    def _solve_block(self, block: int, is_new: bool) -> None:
        blocks = self._blocks
        members = self._order[blocks.starts[block] : blocks.starts[block + 1]]
        size = len(members)
        gram = self._block_grams[blocks.starts[block] : blocks.starts[block + 1]]
        if is_new:
            members.sort()  # Memory is read fastest from front to back.
            gather_values(self._gram, members, members, self._identity, gram, self._identity[:size])
        _copy_block(self._whole, members, blocks, block)
        self._smo(blocks, block, self._block_round, gram)
        _find_change(
            self._whole,
            members,
            blocks.beta[blocks.starts[block] :],
            self._gram,
            self._identity,
            np.empty(size, np.int64),
            np.empty(size),
            self._changes[block],
        )

    def _smo(self, sets: WorkingSets, index: int, round_: Round, gram: Floats) -> None:
        smo.solve_by_smo(
            sets,
            self._identity[index : index + 1],
            round_,
            gram,
            GramSource.blank(NOTHING_STORED, len(gram)),
            smo.table_space(len(gram), np.float32, self._buffers),
            smo.Direction.blank(),
            np.empty(1, np.int64),
        )


def _divide(gram: Floats, members: Ints, n_halvings: int, generator: np.random.Generator) -> None:
    """Reorder the members so that each half lies nearer to one of two members drawn at random."""
    first, second = members[generator.integers(len(members), size=2)]
    preference = gram[first].take(members) - gram[second].take(members)
    half = len(members) // 2
    members[:] = members[preference.argpartition(half)]
    if n_halvings > 1:
        _divide(gram, members[:half], n_halvings - 1, generator)
        _divide(gram, members[half:], n_halvings - 1, generator)


@compiled
def _copy_block(whole: WorkingSets, members: Ints1D, blocks: WorkingSets, block: int) -> None:
    """Write that block of `blocks`, from these members of the one set in `whole`."""
    for k, member in enumerate(members):
        source = whole.starts[0] + member
        target = blocks.starts[block] + k
        blocks.gradient[target] = whole.gradient[source]
        blocks.beta[target] = whole.beta[source]
        blocks.lower[target] = whole.lower[source]
        blocks.upper[target] = whole.upper[source]
        blocks.group[target] = whole.group[source]


@compiled
def _find_change(
    whole: WorkingSets,
    members: Ints1D,
    new_beta: Floats1D,
    gram: Float32s2D,
    identity: Ints1D,
    movers: Writable[Ints1D],
    distances: Writable[Floats1D],
    change: Writable[Floats1D],
) -> None:
    """Write K × a block's move to `change` (size,), given its members' new β.

    `identity` is arange(size). `movers` and `distances` are work space as long as `members`.
    """
    beta = whole.beta[whole.starts[0] :]
    n_movers = 0
    for k, member in enumerate(members):
        if new_beta[k] != beta[member]:
            movers[n_movers] = member
            distances[n_movers] = new_beta[k] - beta[member]
            n_movers += 1
    sum_run(Stored(gram, identity, identity), movers[:n_movers], distances, 0, change)


@compiled
def _take_moves(whole: WorkingSets, blocks: WorkingSets, order: Ints1D, changes: Floats2D) -> float:
    """Make the blocks' moves one after another, and return the rise of the dual objective.

    Each block was solved as if the others stood still, so its move may now be too long. `order`
    is (size,) and `changes` is (n_blocks, size). It writes β and the gradient in `whole`.
    """
    beta = whole.beta[whole.starts[0] :]
    gradient = whole.gradient[whole.starts[0] :]
    gain = 0.0
    for block, change in enumerate(changes):
        first = blocks.starts[block]
        members = order[first : blocks.starts[block + 1]]
        slope = 0.0
        curvature = 0.0
        for k, member in enumerate(members):
            distance = blocks.beta[first + k] - beta[member]
            slope += distance * gradient[member]
            curvature += distance * change[member]
        if not slope > 0:
            continue

        is_whole = slope >= _NEARLY_WHOLE * curvature
        length = 1.0 if is_whole else slope / curvature
        for k, member in enumerate(members):
            new = blocks.beta[first + k]
            beta[member] = new if is_whole else beta[member] + length * (new - beta[member])
        for v in range(len(change)):
            gradient[v] -= length * change[v]
        gain += length * (slope - length * curvature / 2)
    return gain
