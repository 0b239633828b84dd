"""Second-order pair steps: raise the variable that wants it most, and lower the best partner.

The two searches of a step run in the kernel's precision, without branches. A variable that
cannot move one way carries a huge penalty there, and a lane carries its own index.
"""

import numpy as np

from dualsvm._backends.block.block import (
    CLEARLY_NEGATIVE,
    CURVED_DOWN,
    OUT_OF_STEPS,
    SOLVED,
    Block,
    record_step,
)
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.lanes import (
    LINE_BYTES,
    fill_line,
    largest,
    load_line,
    maximum,
    store,
    tag_of,
    tagged,
)
from dualsvm._runtime.types import Floats

# Rows of the work array. The last two kinds have a row for each group.
_GRADIENT, _DIAGONAL, _CANNOT_RISE, _CANNOT_FALL = 0, 1, 2, 4
WORK_ROWS = 6
_PENALTY = 1e30


@leaf
def take_pair_steps(
    block: Block, goal: float, max_steps: int, work: Floats, tally: Floats, trace: Floats
) -> int:
    """Step until the block's violation is at most `goal`. Groups take turns."""
    kernel, beta = block.kernel, block.beta
    gradient, diagonal = work[_GRADIENT], work[_DIAGONAL]
    centre_0, centre_1, scale = _prepare(block, work)
    rounding = np.finfo(kernel.dtype).eps
    group = settled = steps = len(beta) * 0  # not a literal, or helpers would compile twice
    rising = _update_and_search(work, kernel[0], kernel[0], 0.0, group, 0.0)
    while settled < block.n_groups and steps < max_steps:
        i = min(tag_of(rising), len(beta) - 1)  # the tag means nothing if no variable can rise
        j, violation = _best_partner(work, kernel[i], i, group)
        step = 0.0
        if rising < -_PENALTY / 2 or not violation * scale > goal or not gradient[i] > gradient[j]:
            settled += 1
        else:
            size = abs(np.float64(diagonal[i])) + abs(diagonal[j]) + abs(kernel[i, j])
            curvature = np.float64(diagonal[i]) + diagonal[j] - 2.0 * kernel[i, j]
            if curvature < CLEARLY_NEGATIVE * size:
                tally[CURVED_DOWN] = 1
            slope = (np.float64(gradient[i]) - gradient[j]) * scale
            headroom, legroom = block.upper[i] - beta[i], beta[j] - block.lower[j]
            step = min(slope / max(curvature, rounding * size, 1e-100 * slope), headroom, legroom)
            beta[i] = block.upper[i] if step == headroom else min(beta[i] + step, block.upper[i])
            beta[j] = block.lower[j] if step == legroom else max(beta[j] - step, block.lower[j])
            _mark(block, work, i)
            _mark(block, work, j)
            record_step(tally, trace, step * (slope - step * curvature / 2), violation * scale)
            settled, steps = 0, steps + 1
        following = (group + 1) % block.n_groups
        # A tag blurs the last bits, so search relative to a level near the answer.
        level = np.float64(gradient[i]) if following == group else _level(work, following)
        rising = _update_and_search(work, kernel[i], kernel[j], step / scale, following, level)
        group = following
    for v in range(len(beta)):
        block.gradient[v] = gradient[v] * scale + (centre_1 if block.group[v] else centre_0)
    return SOLVED if settled == block.n_groups else OUT_OF_STEPS


@helper
def _prepare(block: Block, work: Floats) -> tuple[float, float, float]:
    """Copy the gradient, centred on each group's violation and scaled to it."""
    centre_0 = centre_1 = scale = 0.0
    for group in range(block.n_groups):
        high, low = -np.inf, np.inf
        for v in range(len(block.beta)):
            if block.group[v] == group:
                high = max(high, block.gradient[v]) if block.beta[v] < block.upper[v] else high
                low = min(low, block.gradient[v]) if block.beta[v] > block.lower[v] else low
        centre = (high + low) / 2 if abs(high - low) < np.inf else 0.0
        centre_0, centre_1 = (centre_0, centre) if group else (centre, centre_1)
        scale = max(scale, high - low)
    for v in range(len(block.beta)):  # no entry may come near the penalty
        scale = max(scale, 1e-20 * abs(block.gradient[v]))
    scale = scale if scale > 0 else 1.0
    for v in range(work.shape[1]):
        for row in range(WORK_ROWS):
            work[row, v] = 0.0 if row < _CANNOT_RISE else _PENALTY
        if v < len(block.beta):
            centred = (block.gradient[v] - (centre_1 if block.group[v] else centre_0)) / scale
            work[_GRADIENT, v], work[_DIAGONAL, v] = centred, block.kernel[v, v]
            _mark(block, work, np.int64(v))
    return centre_0, centre_1, scale


@helper
def _mark(block: Block, work: Floats, v: int) -> None:
    work[_CANNOT_RISE + block.group[v], v] = 0.0 if block.beta[v] < block.upper[v] else _PENALTY
    work[_CANNOT_FALL + block.group[v], v] = 0.0 if block.beta[v] > block.lower[v] else _PENALTY


@helper
def _level(work: Floats, group: int) -> float:
    gradient, penalty = work[_GRADIENT], work[_CANNOT_RISE + group]
    best = fill_line(work, -_PENALTY / 2)
    for at in range(0, len(gradient), LINE_BYTES // work.itemsize):
        best = maximum(best, load_line(gradient, at) - load_line(penalty, at))
    return np.float64(largest(best)) if largest(best) > -_PENALTY / 4 else 0.0


@helper
def _update_and_search(
    work: Floats, row_i: Floats, row_j: Floats, step: float, group: int, level: float
) -> float:
    """Apply a step to the gradient, and find the group's variable that most wants to rise."""
    gradient, penalty = work[_GRADIENT], work[_CANNOT_RISE + group]
    best = fill_line(work, -2 * _PENALTY)
    for at in range(0, len(gradient), LINE_BYTES // work.itemsize):
        updated = load_line(gradient, at) - (load_line(row_i, at) - load_line(row_j, at)) * step
        store(gradient, at, updated)
        best = maximum(best, tagged(updated - level - load_line(penalty, at), at))
    return largest(best)


@helper
def _best_partner(work: Floats, row_i: Floats, i: int, group: int) -> tuple[int, float]:
    """The variable to lower for the largest gain, and the steepest slope against any."""
    gradient, diagonal, penalty = work[_GRADIENT], work[_DIAGONAL], work[_CANNOT_FALL + group]
    own, own_diagonal = gradient[i], diagonal[i]
    least_curvature = np.finfo(work.dtype).eps * abs(own_diagonal) + 1e-25
    best = steepest = fill_line(work, 0)
    for at in range(0, len(gradient), LINE_BYTES // work.itemsize):
        slope = maximum(own - load_line(gradient, at) - load_line(penalty, at), 0)
        curvature = load_line(diagonal, at) + own_diagonal - load_line(row_i, at) * 2
        gain = slope * slope / maximum(curvature, least_curvature)
        best, steepest = maximum(best, tagged(gain, at)), maximum(steepest, slope)
    j = tag_of(largest(best))
    return (j, np.float64(largest(steepest))) if penalty[j] == 0 else (i, 0.0)  # j may be padding
