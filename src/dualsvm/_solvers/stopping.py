"""The stopping rule: how far to aim, at what precision, when to check, and when to give up.

The arrays of records here are (n_problems,), and `indices` lists the problems to work on.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._qp.gap import FINEST_TOLERANCE, RESIDUALS, ResidualsRecords
from dualsvm._qp.problems import ConstantsRecords, Variables, norm_bound_of, variables_of
from dualsvm._qp.requests import Round
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats1D, Ints1D, Writable

# A problem's status. The first five are indices in the certificate's STATUSES.
OPTIMAL = 0
STALLED = 1
MAX_ITER = 2
MAX_TIME = 3
SUBOPTIMAL = 4
UNBOUNDED = 5
# An unfinished problem waits for one of these two things.
STEPPING = 6
CHECKING = 7

_FLOAT32_REACH = 1e6  # Float32 rounds need kernel value × bound below so many times the targets.
# A rounded gradient and a shrunk problem can be trusted until the violation falls to this share.
_REDUCTION_PER_CHECK = 1e-4
# A dual objective that grows by this factor gets a check, since it may be unbounded.
_GROWTH_PER_CHECK = 1e3
_ENDLESS = 1e90  # β grows this large only along a direction without curvature.
# Between two checks, a rise of the dual objective is progress if it is this share of that
# objective, or this share of the gap.
_LEAST_RISE_OF_DUAL = 0.01
_LEAST_RISE_OF_GAP = 1e-12
NEAR_ROUND_OFF = 16  # A violation within so many round-offs can hardly fall further.
_SHORT_OF_AIM = 0.9  # Rounds go a little further, or their gradient's error would fail the check.
_STRETCHED_VIOLATION = 2  # Stretching multiplies the violation by about this; see `_qp/gap.py`.
_ZIGZAG_ROUNDS = 25  # A round in which SMO zigzags costs as much as so many ordinary ones.
# A problem is stalled after so many checks without progress, near round-off and far from it.
_IDLE_CHECKS = 3
_IDLE_CHECKS_FAR_OFF = 12

# What the stopping rule remembers about one problem.
MONITOR = np.dtype(
    [
        ("status", np.int64),
        ("steps", np.int64),
        ("dual", np.float64),  # Between checks, this and `violation` follow the working gradient.
        ("violation", np.float64),
        ("least_violation", np.float64),  # Since the last check.
        ("idle_rounds", np.int64),  # Since `least_violation` last fell.
        ("patience", np.int64),  # More idle rounds than this call for a check. It is 0 if small.
        ("checked_dual", np.float64),  # This and the next are the best that any check has found.
        ("checked_violation", np.float64),
        ("idle_checks", np.int64),  # Since either of those improved.
        ("scale", np.float64),  # The size of the gradient at the start.
        ("is_boxed", np.bool_),  # Every bound is finite.
        ("best", RESIDUALS),  # Those of the answer that would be returned.
    ],
    align=True,
)
MonitorRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(MONITOR, 1)]


class Rule(NamedTuple):
    """When the problems of a batch should stop. It has their constants, and three `Settings`."""

    tol: float
    max_steps: int
    polish: bool
    constants: ConstantsRecords


@compiled
def begin(
    all_variables: Variables,
    norm_bounds: Floats1D,
    float32_rounds: bool,
    float64_up_to: int,
    rule: Rule,
    earlier_steps: Ints1D,
    monitors: Writable[MonitorRecords],
    round_: Round,
) -> int:
    """Write each problem's first monitor and request. Returns the rows of the largest problem.

    `float32_rounds` and `float64_up_to` are the plan's. `earlier_steps` is (n_problems,).
    Float32 suits a problem if its error in a kernel value × a multiplier is well below the targets.
    """
    most_rows = 0
    for p in range(len(monitors)):
        variables = variables_of(all_variables, p)
        largest_norm = 0.0
        largest_bound = 0.0
        largest_target = 0.0
        for v in range(len(variables.beta)):
            largest_norm = max(largest_norm, norm_bound_of(variables, norm_bounds, v))
            largest_bound = max(largest_bound, variables.upper[v], -variables.lower[v])
            largest_target = max(largest_target, abs(variables.target[v]))
        largest_value = largest_norm**2
        gradient_size = largest_target if largest_target > 0 else largest_value
        suits_float32 = (
            1e-12 < largest_value < 1e12
            and largest_value * largest_bound <= _FLOAT32_REACH * gradient_size
        )
        is_small = len(variables.rows) <= float64_up_to
        round_.requests[p].precise = is_small or not (float32_rounds and suits_float32)

        monitor = monitors[p]
        monitor.status = CHECKING
        # A backend may have taken steps to find a start.
        monitor.steps = earlier_steps[p] + round_.progress[p].steps
        round_.requests[p].max_steps = rule.max_steps - monitor.steps
        monitor.scale = largest_target
        monitor.is_boxed = largest_bound < np.inf
        monitor.checked_dual = -np.inf
        monitor.checked_violation = np.inf
        monitor.patience = 0 if is_small else 100 + len(variables.beta) // 100
        most_rows = max(most_rows, len(variables.rows))
    return most_rows


@compiled
def record(
    indices: Ints1D, monitors: Writable[MonitorRecords], round_: Round, is_late: bool
) -> None:
    """Take note of a round, and decide whether a check comes next.

    It writes `monitors` and the requests. `is_late` says that the deadline has passed.
    """
    for p in indices:
        monitor = monitors[p]
        request = round_.requests[p]
        progress = round_.progress[p]
        monitor.steps += progress.steps
        monitor.dual += progress.gain
        monitor.violation = progress.violation
        request.max_steps -= progress.steps
        request.rounds += 1
        # Float64 is used where round-off threatens, so there only a check can prove a gain.
        if monitor.violation < monitor.least_violation and not request.precise:
            monitor.idle_rounds = 0
        else:
            monitor.idle_rounds += _ZIGZAG_ROUNDS if progress.zigzagged else 1
        monitor.least_violation = min(monitor.least_violation, monitor.violation)
        may_be_unbounded = (
            not monitor.is_boxed and monitor.dual > _GROWTH_PER_CHECK * monitor.checked_dual
        )
        # The negated comparisons are also true of NaN.
        if (
            not monitor.violation > request.goal
            or not progress.gain > 0
            or (progress.zigzagged and not request.precise)
            or monitor.idle_rounds > monitor.patience
            or may_be_unbounded
            or request.max_steps <= 0
            or is_late
        ):
            monitor.status = CHECKING


@compiled
def put_off_checks(
    all_variables: Variables,
    indices: Ints1D,
    monitors: Writable[MonitorRecords],
    round_: Round,
    tol: float,
) -> int:
    """Give a finer goal to the classifiers whose check would only ask for one, and count them.

    With no multiplier on its upper bound, the answer will be stretched as a rule, and that raises
    its violation. It writes `monitors` and the requests.
    """
    count = 0
    finer_goal = _SHORT_OF_AIM * tol / _STRETCHED_VIOLATION
    for p in indices:
        monitor = monitors[p]
        request = round_.requests[p]
        has_met_plain_goal = finer_goal < monitor.violation <= request.goal <= tol
        if request.rounds == 0 or request.precise or not (has_met_plain_goal and monitor.is_boxed):
            continue
        if not _has_bounded_vector(variables_of(all_variables, p)):
            request.goal = finer_goal
            monitor.status = STEPPING
            count += 1
    return count


@helper
def _has_bounded_vector(variables: Variables) -> bool:
    for v in range(len(variables.beta)):
        if 0 < abs(variables.beta[v]) == variables.upper[v] - variables.lower[v]:
            return True
    return False


@compiled
def judge(
    all_variables: Variables,
    indices: Ints1D,
    residuals: ResidualsRecords,
    monitors: Writable[MonitorRecords],
    round_: Round,
    rule: Rule,
    is_late: bool,
    best: Variables,
) -> None:
    """After a check, either stop each problem or set its next goal.

    It writes `monitors`, the requests, and in `best` the β and Kβ that would be returned.
    """
    tol = max(rule.tol, FINEST_TOLERANCE)
    for p in indices:
        monitor = monitors[p]
        request = round_.requests[p]
        found = residuals[p]
        is_first = request.rounds == 0
        was_precise = request.precise
        was_misled = _note_progress(monitor, found, is_first)
        if is_first or not _is_step_back(found, monitor, was_precise, tol):
            monitor.best = found
            _copy_answer(variables_of(all_variables, p), found.stretch, variables_of(best, p))
        if was_misled or round_.progress[p].zigzagged or monitor.idle_checks >= _IDLE_CHECKS:
            request.precise = True

        share_of_limit = 0.0 if rule.polish else rule.constants[p].aim
        aim = max(found.violation_limit * found.unit * share_of_limit, 2 * found.round_off)
        if _is_optimal(found, tol) and found.violation <= aim:
            monitor.status = OPTIMAL
        elif not (is_first or monitor.is_boxed) and _has_run_away(monitor, found):
            monitor.status = UNBOUNDED
        elif request.max_steps <= 0:
            monitor.status = MAX_ITER
        elif is_late:
            monitor.status = MAX_TIME
        elif not 0 < found.violation < np.inf or (was_precise and _is_stuck(monitor, found)):
            monitor.status = STALLED
        else:
            request.goal = _next_goal(found, aim, tol, monitor.patience == 0)
            # If impatience called this check and it found progress, it came too soon.
            if monitor.idle_rounds > monitor.patience and monitor.idle_checks == 0:
                monitor.patience *= 2
            monitor.status = STEPPING
            monitor.least_violation = np.inf
            monitor.idle_rounds = 0
        # The aim may be finer than `tol` asks, so a problem that falls short may still be optimal.
        if monitor.status in (STALLED, MAX_ITER, MAX_TIME) and _is_optimal(monitor.best, tol):
            monitor.status = OPTIMAL


@helper
def _copy_answer(variables: Variables, stretch: float, best: Variables) -> None:
    for v in range(len(variables.beta)):
        best.beta[v] = stretch * variables.beta[v]
    for row in range(len(variables.output)):
        best.output[row] = stretch * variables.output[row]


@helper
def _is_optimal(found: Any, tol: float) -> bool:
    return found.kkt_violation <= found.violation_limit and found.relative_gap <= tol


@helper
def _note_progress(monitor: Any, found: Any, is_first: bool) -> bool:
    """Compare a check with the earlier ones. Returns whether round-off misled the last steps."""
    has_halved = found.violation < monitor.checked_violation / 2
    # Free variables are never shrunk, so only round-off can hide their spread from the steps.
    was_misled = not has_halved and found.free_spread - monitor.violation > found.violation / 4

    # A rise that could not close the gap in any reasonable number of checks is no progress.
    least_rise = _LEAST_RISE_OF_DUAL * abs(found.objective)
    if not was_misled:
        least_rise = min(least_rise, _LEAST_RISE_OF_GAP * found.gap if monitor.is_boxed else 0.0)
    least_rise = max(2 * found.objective_error, least_rise)
    has_risen = found.objective > monitor.checked_dual + least_rise

    monitor.idle_checks = 0 if has_halved or has_risen else monitor.idle_checks + 1
    monitor.checked_violation = min(monitor.checked_violation, found.violation)
    monitor.checked_dual = max(monitor.checked_dual, found.objective)
    monitor.dual = found.objective
    monitor.violation = found.violation
    if is_first:
        monitor.scale = max(monitor.scale, found.violation)
    return was_misled


@helper
def _is_step_back(found: Any, monitor: Any, was_precise: bool, tol: float) -> bool:
    """Whether round-off has made this answer worse than the best so far."""
    if _is_optimal(found, tol):
        return False
    if _is_optimal(monitor.best, tol) or not abs(found.dual) < np.inf:
        return True
    is_idle = monitor.idle_checks > 0 and was_precise and monitor.best.weight > 0
    return is_idle and found.relative_gap > monitor.best.relative_gap


@helper
def _has_run_away(monitor: Any, found: Any) -> bool:
    """Whether β has grown until round-off swamps the gradient.

    A kernel of zeros has no round-off, so the size of β is tested too.
    """
    return not found.round_off < 0.05 * monitor.scale or found.weight > _ENDLESS * monitor.scale


@helper
def _is_stuck(monitor: Any, found: Any) -> bool:
    """Whether more rounds in float64 are pointless."""
    has_w_vanished = found.unit == 0 and abs(found.quadratic) <= 2 * found.objective_error
    if has_w_vanished:  # Only a small problem is worth another try, while it still makes progress.
        return monitor.idle_checks > 0 or monitor.patience > 0
    is_near = min(monitor.checked_violation, found.violation) <= NEAR_ROUND_OFF * found.round_off
    return monitor.idle_checks >= (_IDLE_CHECKS if is_near else _IDLE_CHECKS_FAR_OFF)


@helper
def _next_goal(found: Any, aim: float, tol: float, is_small: bool) -> float:
    """The violation at which the next rounds should stop for a check."""
    goal = _SHORT_OF_AIM * min(aim, found.violation_limit * found.unit)
    if found.stretch > 1:
        goal /= _STRETCHED_VIOLATION
        if found.violation <= goal and found.kkt_violation > found.violation_limit:
            # This stretch magnified the violation more than usual. The goal is met already, so
            # without a finer one no step would be taken.
            goal = _SHORT_OF_AIM * found.violation * found.violation_limit / found.kkt_violation
    if found.relative_gap > tol and found.violation < 10 * goal:
        # Near the optimum the gap falls in step with the violation.
        goal = min(goal, found.violation * max(0.5 * tol / found.relative_gap, 1e-3))
    if not is_small:
        goal = max(goal, _REDUCTION_PER_CHECK * found.violation)
    return max(goal, found.round_off / 32)
