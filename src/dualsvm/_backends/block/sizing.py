"""The next block's size and precision, what it keeps of the last one, and how far it is solved."""

from typing import NamedTuple

import numpy as np

from dualsvm._backends.block.block import LARGEST_BLOCK
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Plan
from dualsvm._backends.survey import FREE_COUNT
from dualsvm._kernels.matrix import Precision
from dualsvm._runtime.buffers import PADDING
from dualsvm._runtime.types import Floats, Ints

ALWAYS_ALLOWED = 640  # whatever the memory cap, so that small problems fit in one block
_WHOLE = 2.5  # blocks: fewer active variables than that are solved all at once
_LEAST_SHARE = 1 / 160  # of the active variables, since every round has to read them all
_KEPT = 0.6  # the share of a block that may be free variables from the last one
_FLOAT32_REACH = 1e6  # kernel value × bound, in units of the gradient
_BLOCK_REDUCTION = 0.1  # of the violation: solving a block further is wasted on the rest


class Sizing(NamedTuple):
    """A block starts with `least` variables, and grows to `most` with the active and free ones."""

    least: int
    most: int
    memory: int

    def size(self, found: Floats, n_active: int, plan: Plan) -> int:
        least = max(self.least, min(self.most, n_active * _LEAST_SHARE))
        wanted = max(least, 2 * found[:, FREE_COUNT].sum())
        if not plan.precise:  # Newton steps, though, do best with every free variable in the block
            wanted = min(wanted, self.most)
        return min(int(wanted) // PADDING * PADDING, self.largest(plan))

    def takes_all(self, n_active: int, size: int, plan: Plan) -> bool:
        return n_active <= min(_WHOLE * size, self.largest(plan))

    def largest(self, plan: Plan) -> int:
        """Half the memory is for the block, and for its factor where there are Newton steps."""
        fitting = int((self.memory / 2 / (16 if plan.precise else 4)) ** 0.5)
        return min(LARGEST_BLOCK, max(ALWAYS_ALLOWED, fitting // PADDING * PADDING))


def staying(problem: Problem, beta: Floats, recent: Ints, size: int) -> Ints:
    """The places in the last block, newest first, of the free variables that the next keeps."""
    is_free = (beta[recent] > problem.lower[recent]) & (beta[recent] < problem.upper[recent])
    return is_free.nonzero()[0][: int(size * _KEPT)]


def block_goal(violation: float, is_whole: bool, plan: Plan) -> float:
    return plan.goal if is_whole else max(plan.goal, _BLOCK_REDUCTION * violation)


def may_round(suits_float32: bool, problem: Problem, largest_amplitude: float) -> bool:
    """Whether float32's error in a kernel value, times a multiplier, stays below the gradient."""
    largest_value = largest_amplitude**2
    reach = _FLOAT32_REACH * (float(np.abs(problem.target).max()) or largest_value)
    in_range = suits_float32 and 1e-12 < largest_value < 1e12
    return in_range and largest_value * problem.largest_bound() <= reach


def precision_of(plan: Plan) -> Precision:
    return np.float64 if plan.precise else np.float32
