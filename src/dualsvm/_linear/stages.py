"""The course of Newton's method: line searches, the stages' widths, and when to give up."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._linear.design import Design
from dualsvm._linear.outliers import typical_size
from dualsvm._linear.problem import LinearProblem
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, RecordOf

_SOLVED = 0.1  # Newton's decrement beside the multipliers' movement, at which a stage ends
_FIRST_STIFFNESS = 1e4  # C |x|² / width, above which the first stage is made wider
_STIFF = 1e3  # times that, from which a squared loss needs stages too
_MOST_ABOVE_MEDIAN = 1e3
_NARROWEST = 1e-13
_ROUND_OFF = 1e-14
_IDLE_STEPS, _SLOW_STEPS = 8, 300

STAGE = np.dtype(
    [
        ("width", np.float64),  # of the rounded kinks, in units of the residual; 0 without kinks
        ("least_width", np.float64),
        ("steps", np.int64),  # in this stage
        ("primal", np.float64),  # the best of each so far
        ("dual", np.float64),
        ("marked_gap", np.float64),  # when it last fell notably
        ("idle_steps", np.int64),  # since then, those with nothing but round-off to gain
        ("slow_steps", np.int64),  # and all
        ("is_stuck", np.bool_),
    ],
    align=True,
)
StageRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(STAGE, 1)]
StageRecord: TypeAlias = Annotated[Any, RecordOf(STAGE)]


def first_stage(stage: Any, design: Design, problem: LinearProblem, residual: Floats) -> None:
    form, cost = problem.form, problem.cost
    stage["marked_gap"] = np.inf
    width = float(cost @ design.squared_lengths) / len(cost) / _FIRST_STIFFNESS
    if width > 1:
        # A few outlying rows or weights must not set the width.
        typical = typical_size(cost * design.squared_lengths)
        width = min(width, _MOST_ABOVE_MEDIAN * typical / _FIRST_STIFFNESS)
    if not form.is_squared:
        unit = 1.0 if form.is_hinge else float(cost @ np.abs(residual) / cost.sum()) or 1.0
        stage["width"], stage["least_width"] = max(unit, width), _NARROWEST * unit
    elif width > _STIFF and len(cost) < 2 * design.width:
        # So few rows can all be fitted, and so stiff a square then acts as a kink.
        stage["width"], stage["least_width"] = width, _NARROWEST


@compiled
def note_step(
    stage: StageRecord, found: tuple[float, float, float, float, float], is_exact: bool, goal: float
) -> tuple[bool, bool, bool]:
    """Whether to keep this w, whether to keep this β, and whether the stage ends."""
    primal, dual, kink_gap, decrement, movement = found
    keeps_w = primal <= stage.primal * (1 + _ROUND_OFF)
    keeps_beta = dual >= stage.dual * (1 - _ROUND_OFF)
    stage.primal = primal if keeps_w else stage.primal
    stage.dual = dual if keeps_beta else stage.dual
    is_idle = not decrement > _ROUND_OFF * primal
    if stage.primal - stage.dual < 0.9 * stage.marked_gap:
        stage.marked_gap, stage.idle_steps, stage.slow_steps = stage.primal - stage.dual, 0, 0
    else:
        stage.idle_steps, stage.slow_steps = stage.idle_steps + is_idle, stage.slow_steps + 1
    stage.is_stuck = stage.idle_steps >= _IDLE_STEPS or stage.slow_steps >= _SLOW_STEPS
    stage.steps += 1
    # Once the kinks' share of the gap is small, the rest is the gradient, which only steps reduce.
    is_wanted = stage.width > 0 and kink_gap > goal * primal / 2
    return keeps_w, keeps_beta, is_wanted and (is_exact or decrement <= _SOLVED * movement)


@compiled
def narrowed(stage: StageRecord) -> float:
    """The next stage's width: an easy stage is followed by a bolder one."""
    factor = 0.1 if stage.steps <= 2 else 0.3 if stage.steps <= 8 else 0.6
    stage.steps = 0
    return max(factor * stage.width, stage.least_width)


@helper(inline=False)
def next_length(
    search: tuple[float, ...], trial: int, slope: float, curvature: float
) -> tuple[bool, tuple[float, ...]]:
    """One trial in the search for the zero of a rising, piecewise linear slope, and if it is found.

    `search` has the length, a bracket around the zero, its two slopes, and the first slope's size.
    """
    length, low, high, low_slope, high_slope, first = search
    if trial == 0:
        if not -np.inf < slope < 0:
            return True, search
        return False, (1.0, low, high, slope, high_slope, -slope)
    if abs(slope) <= 1e-3 * first:
        return True, search
    if slope < 0:
        low, low_slope = length, slope
    else:
        high, high_slope = length, slope
    length -= slope / curvature
    if not low < length < high:
        if high == np.inf:
            length = 4 * low
        elif trial % 2 and high_slope < np.inf:
            length = low - low_slope * (high - low) / (high_slope - low_slope)
        else:
            length = math.sqrt(low * high) if low else high / 16
    return False, (length, low, high, low_slope, high_slope, first)
