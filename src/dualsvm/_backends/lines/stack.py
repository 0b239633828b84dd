"""Several problems' variables as one `Variables`, whose arrays have a row for each problem."""

from collections.abc import Sequence

import numpy as np

from dualsvm._backends.cpu.selection import lot
from dualsvm._backends.problem import Problem
from dualsvm._backends.survey import HIGH, LOW, Variables, survey_into
from dualsvm._runtime.jit import helper, leaf, summing_leaf
from dualsvm._runtime.types import Bools, Floats, Ints

_WORST = 2.0  # the urge of a problem's worst violator; no other exceeds 1


def stacked(problems: Sequence[Problem], place: Ints) -> tuple[Ints, list[Ints], Variables]:
    """The places of all the problems' rows, each problem's columns, and the stack."""
    places = {id(problem.rows): place[problem.rows] for problem in problems}
    is_used = np.zeros(len(place), bool)
    for own in places.values():
        is_used[own] = True
    used, position = np.flatnonzero(is_used), is_used.cumsum() - 1
    copies = len(problems[0].target) // len(problems[0].rows)
    shifts = len(used) * np.arange(copies)[:, None]
    shared = {key: (position[own] + shifts).ravel() for key, own in places.items()}
    columns = [shared[id(problem.rows)] for problem in problems]

    shape = len(problems), copies * len(used)
    target, lower, upper, beta = np.zeros((4, *shape))
    group, output = np.zeros(shape, np.int8), np.zeros((len(problems), len(used)))
    stack = Variables(target, lower, upper, group, beta, output)
    for n, (each, own) in enumerate(zip(problems, columns, strict=True)):
        _spread(stack, n, own, each.target, each.lower, each.upper, each.group, each.start)
    return used, columns, stack


def urges(stack: Variables, numbers: Ints, found: Floats, draw: int) -> tuple[Floats, Bools]:
    """How much each variable wants to move, in the problem where it wants to most.

    There is a row for rising and one for falling in each group. Also says which are free in any.
    """
    sides = np.full((2 * found.shape[1], stack.beta.shape[1]), -np.inf, np.float32)
    is_free = np.zeros(sides.shape[1], bool)
    _urges(stack, numbers, found, draw, sides, is_free)
    return sides, is_free


@leaf
def survey(stack: Variables, numbers: Ints, everything: Ints, found: Floats) -> None:
    for n in numbers:
        survey_into(_one(stack, n), everything, found[n])


@summing_leaf
def sizes(variables: Variables, amplitudes: Floats) -> tuple[float, float]:
    """Σ amplitude × |β| by row, and the largest target."""
    count, weight, largest = len(amplitudes), 0.0, 0.0
    for row in range(count):
        twin = variables.beta[row + count] if len(variables.beta) > count else 0.0
        weight += amplitudes[row] * abs(variables.beta[row] + twin)
    for target in variables.target:
        largest = max(largest, abs(target))
    return weight, largest


@helper
def _one(stack: Variables, n: int) -> Variables:
    target, lower, upper, group, beta, output = stack
    return Variables(target[n], lower[n], upper[n], group[n], beta[n], output[n])


@leaf
def _spread(
    stack: Variables,
    n: int,
    columns: Ints,
    target: Floats,
    lower: Floats,
    upper: Floats,
    group: Ints,
    beta: Floats,
) -> None:
    own = _one(stack, n)
    for v in range(len(columns)):
        at = np.uint64(columns[v])
        own.target[at], own.lower[at], own.upper[at] = target[v], lower[v], upper[v]
        own.group[at], own.beta[at] = group[v], beta[v]


@leaf
def _urges(
    stack: Variables, numbers: Ints, found: Floats, draw: int, sides: Floats, is_free: Bools
) -> None:
    for n in numbers:
        for group in range(found.shape[1]):
            high, low = found[n, group, HIGH], found[n, group, LOW]
            if 0 < high - low < np.inf:
                _raise_urges(_one(stack, n), group, high, low, sides[2 * group :], is_free)
    # The worst violators tend to be alike, so that moving a few cures the rest: draw lots.
    for side in sides:
        for v in range(len(side)):
            side[v] *= lot(v, draw) if 0 < side[v] < _WORST else 1.0


@helper
def _raise_urges(
    variables: Variables, group: int, high: float, low: float, sides: Floats, is_free: Bools
) -> None:
    middle, scale = (high + low) / 2, 2 / (high - low)
    count, highest, lowest = len(variables.output), 0, 0
    for first in range(0, len(variables.beta), count):  # plain slices let the loop vectorise
        target, beta, groups = (
            variables.target[first:],
            variables.beta[first:],
            variables.group[first:],
        )
        lower, upper = variables.lower[first:], variables.upper[first:]
        rising, falling, free = sides[0, first:], sides[1, first:], is_free[first:]
        for v in range(count):
            gradient = target[v] - variables.output[v]
            rises = (groups[v] == group) & (beta[v] < upper[v])
            falls = (groups[v] == group) & (beta[v] > lower[v])
            excess = np.float32((gradient - middle) * scale)
            rising[v] = excess if rises & (excess > rising[v]) else rising[v]
            falling[v] = -excess if falls & (-excess > falling[v]) else falling[v]
            free[v] |= rises & falls
            highest = max(highest, (first + v) * (rises & (gradient == high)))
            lowest = max(lowest, (first + v) * (falls & (gradient == low)))
    sides[0, highest] = sides[1, lowest] = _WORST
