"""Choosing variables: those for the next block, and those to set aside."""

import numpy as np

from dualsvm._backends.survey import HIGH, LOW, Variables, gradient_of
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.types import Bools, Floats, Ints

# A key is a grade and a variable in one integer, which NumPy partitions far faster than a pair.
_VARIABLES, _GRADES, _LEAST_MERIT = 1 << 38, 1 << 16, 256.0
_PARTS, _PLENTY = 4, 64


def most_violating(
    variables: Variables, among: Ints, found: Floats, each_way: int, taken: Bools, draw: int
) -> Ints:
    """For each group, up to `each_way` variables that want to rise, and as many to fall.

    The worst violators tend to be alike, so that moving a few cures the rest. Each violation is
    therefore weighted by lot, with `draw` as the seed; the very worst always takes part.
    `found` is the survey of `among`. Variables marked in `taken` are passed over.
    """
    keys, chosen = np.empty(len(among) + 1, np.int64), []
    for group in range(len(found)):
        rising, falling = _rank(variables, among, found, group, taken, draw, keys)
        for side in (keys[:rising], keys[falling:]):
            if len(side) > each_way:
                side.partition(each_way)
            chosen.append(np.sort(side[:each_way] & (_VARIABLES - 1)))
    return np.concatenate(chosen)


def from_a_sample(
    variables: Variables,
    among: Ints,
    found: Floats,
    each_way: int,
    taken: Bools,
    draw: int,
    goal: float,
) -> Ints | None:
    """`most_violating` on a part of `among`, if violators are so plentiful that it does as well."""
    if len(among) < _PLENTY * each_way * len(found):
        return None
    sample = among[draw % _PARTS :: _PARTS].copy()
    chosen = most_violating(variables, sample, found, each_way, taken, draw)
    high, low = (found[variables.group[chosen], end] for end in (HIGH, LOW))
    gradient = variables.target[chosen] - variables.output[chosen % len(variables.output)]
    excess, beta = 2 * gradient - high - low, variables.beta[chosen]
    can_move = np.where(excess > 0, beta < variables.upper[chosen], beta > variables.lower[chosen])
    is_strong = can_move & (np.abs(excess) > np.maximum((high - low) / 5, 2 * goal))
    is_full = len(chosen) == 2 * len(found) * each_way
    return chosen if is_full and is_strong.mean() > 0.9 else None


def unsettled(variables: Variables, among: Ints, found: Floats) -> Ints:
    """Drop the variables on a bound that could form no violating pair."""
    kept = np.empty(len(among), np.int64)
    return kept[: _keep_unsettled(variables, among, found, kept)]


@helper
def lot(v: int, draw: int) -> float:
    """A weight from 0.05 to 1 that looks random, but depends on its arguments alone."""
    scrambled = (((v + 1) * 2654435761 + draw * 40503) & 0xFFFFFF) ** 2
    return 0.05 + ((scrambled >> 12) & 0xFFFF) * (0.95 / 0x10000)


@leaf
def _rank(
    variables: Variables,
    among: Ints,
    found: Floats,
    group: int,
    taken: Bools,
    draw: int,
    keys: Ints,
) -> tuple[int, int]:
    """List those that may rise from the front, and the rest from the back. Least key is best."""
    high, low = found[group, HIGH], found[group, LOW]
    front, back = 0, len(keys)
    if not 0 < high - low < np.inf:
        return front, back
    middle, scale = (high + low) / 2, 2 / (high - low)
    for v in among:
        excess, beta = (gradient_of(variables, v) - middle) * scale, variables.beta[v]
        rises = (beta < variables.upper[v]) & ((excess > 0) | (beta == variables.lower[v]))
        urge = excess * (2 * rises - 1)
        is_worst = urge > 1 - 1e-9  # ties for it are drawn too
        merit = max(min(urge, urge * lot(v, draw)) + is_worst, -_LEAST_MERIT)
        keys[front] = keys[back - 1] = int((2 - merit) * _GRADES) * _VARIABLES + v
        eligible = (variables.group[v] == group) & (not taken[v])
        front, back = front + (eligible & rises), back - (eligible & (not rises))
    return front, back


@leaf
def _keep_unsettled(variables: Variables, among: Ints, found: Floats, kept: Ints) -> int:
    count = 0
    for v in among:
        high, low = found[variables.group[v], HIGH], found[variables.group[v], LOW]
        gradient, beta = gradient_of(variables, v), variables.beta[v]
        stays_down = (beta == variables.lower[v]) & (gradient < min(low, high))
        stays_up = (beta == variables.upper[v]) & (gradient > max(low, high))
        kept[count] = v
        count += not (stays_down | stays_up)
    return count
