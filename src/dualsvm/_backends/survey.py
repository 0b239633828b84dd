"""Reading the optimality conditions off a gradient.

A survey and a tally are each a small array that shards of a problem can merge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence
from dualsvm._runtime.jit import helper, leaf
from dualsvm._runtime.types import Floats, Ints

# Columns of a survey, which has a row per group. HIGH is the largest gradient of a variable that
# can rise, and LOW the least of one that can fall. At the optimum HIGH ≤ LOW.
HIGH, LOW, FREE_SUM, FREE_COUNT = range(4)
# Entries of a tally.
LINEAR, QUADRATIC, GAP, LEAST_MARGIN = range(4)

EPSILON = float(np.finfo(np.float64).eps)


class Variables(NamedTuple):
    """A problem's variables and where they stand. `output` is Kβ, with an entry per row."""

    target: Floats
    lower: Floats
    upper: Floats
    group: Ints
    beta: Floats
    output: Floats

    @classmethod
    def at_start(cls, problem: Problem) -> "Variables":
        fixed = problem.target, problem.lower, problem.upper, problem.group
        return cls(*fixed, problem.start.copy(), np.zeros(len(problem.rows)))


@helper
def row_of(variables: Variables, v: int) -> int:
    return v - len(variables.output) if v >= len(variables.output) else v


@helper
def gradient_of(variables: Variables, v: int) -> float:
    return variables.target[v] - variables.output[row_of(variables, v)]


def survey(variables: Variables, among: Ints, n_groups: int) -> Floats:
    found = np.empty((n_groups, 4))
    survey_into(variables, among, found)
    return found


def merge_surveys(surveys: Sequence[Floats]) -> Floats:
    stacked = np.array(surveys)
    merged = stacked.sum(axis=0, where=np.arange(4) >= FREE_SUM)
    merged[:, HIGH], merged[:, LOW] = stacked[..., HIGH].max(axis=0), stacked[..., LOW].min(axis=0)
    return np.asarray(merged)


def violation_of(found: Floats) -> float:
    return max(0.0, *(high - low for high, low, _, _ in found.tolist()))


def offsets_of(found: Floats) -> Floats:
    """Each group's b: the free variables' mean gradient, or the middle of what the rest allow."""
    offsets = []
    for high, low, free_sum, free_count in found.tolist():
        ends = [end for end in (high, low) if abs(end) < np.inf]
        offsets.append(free_sum / free_count if free_count else sum(ends) / max(1, len(ends)))
    return np.array(offsets)


def tally(variables: Variables, offsets: Floats, rounding: float) -> Floats:
    sums = np.empty(4)
    _tally(variables, offsets, rounding, sums)
    return sums


def merge_tallies(tallies: Sequence[Floats]) -> Floats:
    merged = np.sum(tallies, axis=0)
    merged[LEAST_MARGIN] = min(each[LEAST_MARGIN] for each in tallies)
    return np.asarray(merged)


def rounding_bound(largest_amplitude: float, weight: float, largest_target: float) -> float:
    """For an entry of t − Kβ, where `weight` is Σ amplitude × |β|."""
    return EPSILON * (largest_amplitude * weight + largest_target)


def evidence_from(variables: Variables, found: Floats, rounding: float, drift: float) -> Evidence:
    """For a problem that is whole in this process."""
    return evidence(found, tally(variables, offsets_of(found), rounding), rounding, drift)


def evidence(found: Floats, sums: Floats, rounding: float, drift: float) -> Evidence:
    linear, quadratic, gap, least_margin = sums.tolist()
    violation, offsets = violation_of(found), offsets_of(found)
    return Evidence(violation, offsets, linear, quadratic, gap, least_margin, rounding, drift)


@leaf
def survey_into(variables: Variables, among: Ints, found: Floats) -> None:
    for group in range(len(found)):
        high, low, free_sum, free_count = -np.inf, np.inf, 0.0, 0
        for v in among:
            gradient, beta = gradient_of(variables, v), variables.beta[v]
            rises = (variables.group[v] == group) & (beta < variables.upper[v])
            falls = (variables.group[v] == group) & (beta > variables.lower[v])
            if (gradient > high) & rises:
                high = gradient
            if (gradient < low) & falls:
                low = gradient
            free_sum += gradient * (rises & falls)
            free_count += rises & falls
        found[group, HIGH], found[group, LOW] = high, low
        found[group, FREE_SUM], found[group, FREE_COUNT] = free_sum, free_count


@leaf
def _tally(variables: Variables, offsets: Floats, rounding: float, sums: Floats) -> None:
    linear = quadratic = gap = 0.0
    least_margin = np.inf
    for v in range(len(variables.beta)):
        beta, target = variables.beta[v], variables.target[v]
        output, offset = variables.output[row_of(variables, v)], offsets[variables.group[v]]
        linear += target * beta
        quadratic += output * beta
        if variables.lower[v] < variables.upper[v]:  # a row pinned at 0 is held out
            least_margin = min(least_margin, target * (output + offset))
        residual = target - output - offset
        room = (variables.upper[v] if residual > 0 else variables.lower[v]) - beta
        if abs(room) < np.inf or abs(residual) > 8 * rounding:
            gap += room * residual
    sums[LINEAR], sums[QUADRATIC], sums[GAP], sums[LEAST_MARGIN] = (
        linear,
        quadratic,
        gap,
        least_margin,
    )
