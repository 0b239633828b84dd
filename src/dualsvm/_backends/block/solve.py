"""Which steps to take on a block, and for how long."""

import time
from collections.abc import Iterator

import numpy as np

from dualsvm._backends.block.basis import starting_basis
from dualsvm._backends.block.block import CURVED_DOWN, GAIN, OUT_OF_STEPS, STEPS, Block
from dualsvm._backends.block.newton_steps import snap_to_bounds, take_newton_steps
from dualsvm._backends.block.pair_steps import WORK_ROWS, take_pair_steps
from dualsvm._backends.protocol import Plan, Progress
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.lanes import LINE_BYTES
from dualsvm._runtime.threads import Team

_TINY = 64  # variables: every step is traced
_TRACED_STEPS = 4096
# Steps allowed for each variable. Pair steps get less time where Newton steps can take over.
_PAIR_STEPS, _PRECISE_PAIR_STEPS, _NEWTON_STEPS = 40, 4, 10
_PAIR_REACH = 1e-4  # on a small block, Newton steps are the quicker way past this reduction
_SMALL = 600
_LANES = LINE_BYTES // 4
_VALUES_PER_CALL = 1 << 26  # some tens of milliseconds, between looks at the clock and Ctrl-C


def solve_block(
    block: Block, violation: float, goal: float, plan: Plan, buffers: Buffers, team: Team
) -> Progress:
    """Bring the block from `violation` towards `goal`. The result's violation is left as given."""
    size, before = len(block.beta), block.beta.copy()
    tally = np.zeros(3)
    trace = np.empty((_TRACED_STEPS if size <= _TINY else 0, 2))

    def portions(allowance: int, at_once: int) -> Iterator[int]:
        last = min(int(tally[STEPS]) + allowance * max(size, 32), plan.max_steps)
        while tally[STEPS] < last:
            yield min(at_once, last - int(tally[STEPS]))
            team.stop_if_cancelled()
            if time.perf_counter() > plan.deadline:
                return

    width = -(-size // _LANES) * _LANES
    block.kernel[:, size:width] = 0  # pair steps read whole vectors
    work = buffers.take("work", WORK_ROWS * width, block.kernel.dtype.type).reshape(-1, width)
    pair_goal = max(goal, _PAIR_REACH * violation) if plan.precise and size <= _SMALL else goal
    allowance, outcome = _PRECISE_PAIR_STEPS if plan.precise else _PAIR_STEPS, OUT_OF_STEPS
    for steps in portions(allowance, _VALUES_PER_CALL // size):
        outcome = take_pair_steps(block, pair_goal, steps, work, tally, trace)
        if outcome != OUT_OF_STEPS:
            break
    zigzagged = outcome == OUT_OF_STEPS

    if plan.precise and (zigzagged or pair_goal > goal):
        basis = starting_basis(block, buffers.matrix("factor", size, size, np.float64))
        scratch = np.empty((3, size)), np.empty(size, np.int64)
        # The factor is paid for, so use it to go further than pair steps were asked to.
        goal = max(plan.goal, min(goal, _PAIR_REACH * violation))
        for steps in portions(_NEWTON_STEPS, 1 + _VALUES_PER_CALL // size**2):
            if take_newton_steps(block, basis, goal, steps, *scratch, tally, trace) != OUT_OF_STEPS:
                break
    snap_to_bounds(block, before)
    steps, curved_down = int(tally[STEPS]), bool(tally[CURVED_DOWN])
    traced = trace[:steps] if steps <= len(trace) else None
    return Progress(steps, float(tally[GAIN]), violation, zigzagged, curved_down, traced)
