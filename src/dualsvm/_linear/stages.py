"""What the Newton methods share: the line search, the smoothing's schedule, and when to give up.

A loss with a kink is minimised in the stages of an augmented Lagrangian. Each stage rounds the
kink over a range of residuals, its `smoothing`, which narrows from one stage to the next.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._linear.design import Design
from dualsvm._linear.outliers import typical_size
from dualsvm._linear.problem import LinearForm
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, RecordOf

# A stage ends when Newton's decrement is this share of how far the multipliers have moved in it.
_SOLVED = 0.1
_FIRST_STIFFNESS = 1e4  # The first stage is made wide enough for C |x|² / smoothing to be this.
_MOST_ABOVE_MEDIAN = 1e3
_STIFF = 1e3  # A squared loss needs stages too if it would get a wider smoothing than this.
_NARROWEST = 1e-13
_ROUND_OFF = 1e-14
_MOST_IDLE_STEPS = 8
_MOST_SLOW_STEPS = 300
MOST_TRIALS = 60  # In a line search.

STAGE = np.dtype(
    [
        ("smoothing", np.float64),  # In units of the residual. It is 0 if there are no stages.
        ("least_smoothing", np.float64),
        ("steps", np.int64),  # Those of this stage.
        ("primal", np.float64),  # The best so far.
        ("dual", np.float64),  # The best so far.
        ("marked_gap", np.float64),  # The gap when it last fell notably.
        ("slow_steps", np.int64),  # The steps since then.
        ("idle_steps", np.int64),  # Those of them that had nothing but round-off to gain.
        ("is_stuck", np.bool_),
    ],
    align=True,
)
StageRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(STAGE, 1)]
StageRecord: TypeAlias = Annotated[Any, RecordOf(STAGE)]


class StepReport(NamedTuple):
    """Where a Newton step has led."""

    primal: float
    dual: float
    row_gap: float  # The rows' share of the gap, which is what the smoothing costs.
    decrement: float  # The size of the slope at which the step began.
    movement: float  # How far the multipliers have moved in this stage.
    is_exact: bool  # Whether the step has landed on the stage's optimum.


class LineSearch(NamedTuple):
    """A search for the zero of a rising, piecewise linear slope, which lies in (low, high)."""

    length: float
    low: float
    high: float
    low_slope: float
    high_slope: float
    decrement: float  # The size of the slope at a length of 0.


def begin_stages(
    stage: Any, design: Design, form: LinearForm, cost: Floats, residual_size: float
) -> None:
    """Set the first smoothing. `residual_size` is that of a typical row."""
    stage["marked_gap"] = np.inf
    smoothing = float(cost @ design.squared_lengths) / len(cost) / _FIRST_STIFFNESS
    if smoothing > 1:
        # A few outlying rows must not set the smoothing.
        typical = float(cost.mean()) * typical_size(design.squared_lengths)
        smoothing = min(smoothing, _MOST_ABOVE_MEDIAN * typical / _FIRST_STIFFNESS)
    if not form.is_squared:
        stage["smoothing"] = max(residual_size, smoothing)
        stage["least_smoothing"] = _NARROWEST * residual_size
    elif smoothing > _STIFF and len(cost) < 2 * design.width:
        # So few rows can all be fitted, and so stiff a square then acts as a kink.
        stage["smoothing"] = smoothing
        stage["least_smoothing"] = _NARROWEST


@compiled
def note_step(stage: StageRecord, report: StepReport, goal: float) -> tuple[bool, bool, bool]:
    """Update `stage`. Returns whether to keep this w, to keep this β, and to end the stage."""
    keeps_w = report.primal <= stage.primal * (1 + _ROUND_OFF)
    if keeps_w:
        stage.primal = report.primal
    keeps_beta = report.dual >= stage.dual * (1 - _ROUND_OFF)
    if keeps_beta:
        stage.dual = report.dual
    gap = stage.primal - stage.dual
    if gap < 0.9 * stage.marked_gap:
        stage.marked_gap = gap
        stage.idle_steps = 0
        stage.slow_steps = 0
    else:
        stage.slow_steps += 1
        if not report.decrement > _ROUND_OFF * report.primal:
            stage.idle_steps += 1
    stage.is_stuck = stage.idle_steps >= _MOST_IDLE_STEPS or stage.slow_steps >= _MOST_SLOW_STEPS
    stage.steps += 1
    # Once the rows' share of the gap is small, the rest is the gradient, which only steps reduce.
    wants_narrower = stage.smoothing > 0 and report.row_gap > goal * report.primal / 2
    is_solved = report.is_exact or report.decrement <= _SOLVED * report.movement
    return keeps_w, keeps_beta, wants_narrower and is_solved


@compiled
def next_stage(stage: StageRecord) -> None:
    """Narrow the smoothing in `stage`. An easy stage is followed by a bolder one."""
    if stage.steps <= 2:
        factor = 0.1
    elif stage.steps <= 8:
        factor = 0.3
    else:
        factor = 0.6
    stage.smoothing = max(factor * stage.smoothing, stage.least_smoothing)
    stage.steps = 0


@helper
def new_line_search() -> LineSearch:
    return LineSearch(0.0, 0.0, np.inf, 0.0, 0.0, 0.0)


@helper(inline=False)
def next_length(
    search: LineSearch, trial: int, slope: float, curvature: float
) -> tuple[bool, LineSearch]:
    """Take in the slope and the curvature at `search.length`.

    Returns whether that length will do, and otherwise the search with the next length to try.
    """
    length, low, high, low_slope, high_slope, decrement = search
    if trial == 0:
        if not -np.inf < slope < 0:
            return True, search
        return False, LineSearch(1.0, low, high, slope, high_slope, -slope)
    if abs(slope) <= 1e-3 * decrement:
        return True, search
    if slope < 0:
        low = length
        low_slope = slope
    else:
        high = length
        high_slope = slope
    length -= slope / curvature
    if not low < length < high:
        # Newton's guess has left the bracket. Secant steps and bisections take turns instead.
        if high == np.inf:
            length = 4 * low
        elif trial % 2 == 1 and high_slope < np.inf:
            length = low - low_slope * (high - low) / (high_slope - low_slope)
        else:
            length = math.sqrt(low * high) if low > 0 else high / 16
    return False, LineSearch(length, low, high, low_slope, high_slope, decrement)
