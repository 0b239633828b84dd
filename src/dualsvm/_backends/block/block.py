"""A block of variables, as its solvers see it."""

from typing import NamedTuple

from dualsvm._runtime.jit import helper
from dualsvm._runtime.lanes import INDEX_BITS
from dualsvm._runtime.types import Floats, Ints

LARGEST_BLOCK = 1 << INDEX_BITS

# Entries of a block's `tally`.
STEPS, GAIN, CURVED_DOWN = 0, 1, 2
# Why a solver returned.
SOLVED, OUT_OF_STEPS, LOST_IN_ROUNDING = 0, 1, 2

# Curvature this far below zero, relative to the kernel's values, is more than rounding.
CLEARLY_NEGATIVE = -1e-4


class Block(NamedTuple):
    """The solvers update `gradient` and `beta` in place. All but `kernel` is float64."""

    kernel: Floats  # square, with padded rows
    gradient: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    group: Ints
    n_groups: int


@helper
def record_step(tally: Floats, trace: Floats, gain: float, violation: float) -> None:
    if tally[STEPS] < len(trace):
        trace[int(tally[STEPS]), 0], trace[int(tally[STEPS]), 1] = gain, violation
    tally[STEPS] += 1
    tally[GAIN] += gain
