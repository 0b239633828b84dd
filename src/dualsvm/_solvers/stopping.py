"""The stopping rule: how far to aim, at what precision, when to check, and when to give up."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._qp.gap import FINEST_TOLERANCE, RESIDUALS, ResidualsRecords
from dualsvm._qp.orders import ProgressRecords, RequestRecords
from dualsvm._qp.problems import Variables, one, row_of
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats1D, Ints1D, Writable

# The first five are places in the certificate's STATUSES.
OPTIMAL, STALLED, MAX_ITER, MAX_TIME, SUBOPTIMAL, UNBOUNDED, STEPPING, CHECKING = range(8)

_FLOAT32_REACH = 1e6  # kernel value × bound, in units of the gradient
_REDUCTION_PER_CHECK = 1e-4  # as far as a rounded gradient and a shrunk problem can be trusted
_GROWTH_PER_CHECK = 1e3  # of the dual objective, which may be running away
_ENDLESS = 1e90  # a step goes further than this only where there is no curvature
_CREEP = 0.01  # of the dual objective, from one check to the next
_FUTILE = 1e-12  # of the gap
_NEAR_ROUND_OFF = 16
_SHORT_OF_AIM = 0.9  # so that the working gradient's error does not fail the check
_STRETCHED_VIOLATION = 2  # times the plain one: see `_try_stretching` in _qp/gap.py
_IDLE_CHECKS, _IDLE_CHECKS_FAR_OFF = 3, 12

RUN = np.dtype(
    [
        ("status", np.int64),
        ("steps", np.int64),
        ("dual", np.float64),  # these two by the working gradient
        ("violation", np.float64),
        ("least_violation", np.float64),  # since the last check
        ("idle_rounds", np.int64),  # since that fell
        ("patience", np.int64),  # idle rounds before a check
        ("checked_dual", np.float64),  # the best that any check has found
        ("checked_violation", np.float64),
        ("idle_checks", np.int64),  # since either improved
        ("scale", np.float64),  # of the gradient at the start
        ("is_boxed", np.bool_),  # every bound is finite
        ("best", RESIDUALS),  # of the answer that would be returned
    ],
    align=True,
)
RunRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(RUN, 1)]


@compiled
def begin(
    every: Variables,
    norm_bounds: Floats1D,
    suits_float32: bool,
    small: int,
    runs: Writable[RunRecords],
    requests: Writable[RequestRecords],
) -> None:
    """Start in float32 if its error in a kernel value × a multiplier is below the gradient."""
    for p in range(len(runs)):
        variables, run = one(every, p), runs[p]
        norm = bound = target = 0.0
        for v in range(len(variables.beta)):
            norm = max(norm, norm_bounds[variables.rows[row_of(variables, v)]])
            bound = max(bound, variables.upper[v], -variables.lower[v])
            target = max(target, abs(variables.target[v]))
        value, is_small = norm**2, len(variables.rows) <= small
        in_reach = 1e-12 < value < 1e12 and value * bound <= _FLOAT32_REACH * (target or value)
        requests[p].precise = is_small or not (suits_float32 and in_reach)
        run.status, run.scale, run.is_boxed = CHECKING, target, bound < np.inf
        run.checked_dual, run.checked_violation = -np.inf, np.inf
        run.patience = 0 if is_small else 100 + len(variables.beta) // 100


@compiled
def record(
    numbers: Ints1D,
    runs: Writable[RunRecords],
    requests: Writable[RequestRecords],
    progress: ProgressRecords,
    is_late: bool,
) -> None:
    """Take note of a round, and decide whether the next thing is a check."""
    for p in numbers:
        run, request, made = runs[p], requests[p], progress[p]
        run.steps, run.dual, run.violation = (
            run.steps + made.steps,
            run.dual + made.gain,
            made.violation,
        )
        request.max_steps, request.rounds = request.max_steps - made.steps, request.rounds + 1
        # Float64 is used where round-off threatens, so there only a check proves a gain. A round
        # with Newton steps counts for many, as it costs as much.
        has_improved = run.violation < run.least_violation and not request.precise
        run.idle_rounds = 0 if has_improved else run.idle_rounds + (25 if made.zigzagged else 1)
        run.least_violation = min(run.least_violation, run.violation)
        if (
            not run.violation > request.goal
            or not made.gain > 0
            or (made.zigzagged and not request.precise)
            or run.idle_rounds > run.patience
            or (not run.is_boxed and run.dual > _GROWTH_PER_CHECK * run.checked_dual)
            or request.max_steps <= 0
            or is_late
        ):
            run.status = CHECKING


@compiled
def put_off_checks(
    every: Variables,
    numbers: Ints1D,
    runs: Writable[RunRecords],
    requests: Writable[RequestRecords],
    tol: float,
) -> int:
    """Give a finer goal to the classifiers whose check would only ask for one, and count them.

    With no multiplier on its upper bound the answer will be stretched, as a rule.
    """
    count = 0
    finer_goal = _SHORT_OF_AIM * tol / _STRETCHED_VIOLATION
    for p in numbers:
        run = runs[p]
        if not (requests[p].rounds and finer_goal < run.violation <= requests[p].goal <= tol):
            continue
        variables = one(every, p)
        is_any_bounded = False
        for v in range(len(variables.beta)):
            is_any_bounded |= 0 < abs(variables.beta[v]) == variables.upper[v] - variables.lower[v]
        if run.is_boxed and not is_any_bounded and not requests[p].precise:
            requests[p].goal = finer_goal
            run.status = STEPPING
            count += 1
    return count


@compiled
def judge(
    every: Variables,
    numbers: Ints1D,
    residuals: ResidualsRecords,
    runs: Writable[RunRecords],
    requests: Writable[RequestRecords],
    progress: ProgressRecords,
    aims: Floats1D,
    tol: float,
    is_late: bool,
    best: Variables,
) -> None:
    """After a check, stop or set the next goal. `best` keeps the β and Kβ to be returned."""
    tol = max(tol, FINEST_TOLERANCE)
    for p in numbers:
        run, request, found = runs[p], requests[p], residuals[p]
        is_first, was_precise = not request.rounds, request.precise
        is_misled = _note_progress(run, found, is_first)
        if is_first or not _is_step_back(found, run, was_precise, tol):
            run.best, now, kept = found, one(every, p), one(best, p)
            for v in range(len(now.beta)):
                kept.beta[v] = found.stretch * now.beta[v]
                kept.output[row_of(now, v)] = found.stretch * now.output[row_of(now, v)]
        request.precise |= is_misled or progress[p].zigzagged or run.idle_checks >= _IDLE_CHECKS

        # The aim may be finer than `tol` asks.
        aim = max(found.violation_limit * found.unit * aims[p], 2 * found.round_off)
        if _is_optimal(found, tol) and found.violation <= aim:
            run.status = OPTIMAL
        elif not (is_first or run.is_boxed) and _has_run_away(run, found):
            run.status = UNBOUNDED
        elif request.max_steps <= 0 or is_late:
            run.status = MAX_ITER if request.max_steps <= 0 else MAX_TIME
        elif not 0 < found.violation < np.inf or (was_precise and _is_stuck(run, found)):
            run.status = STALLED
        else:
            request.goal = _next_goal(found, aim, tol, is_small=not run.patience)
            run.patience *= 2 if run.idle_rounds > run.patience and not run.idle_checks else 1
            run.status, run.least_violation, run.idle_rounds = STEPPING, np.inf, 0
        if run.status in (STALLED, MAX_ITER, MAX_TIME) and _is_optimal(run.best, tol):
            run.status = OPTIMAL


@helper
def _is_optimal(found: Any, tol: float) -> bool:
    return found.kkt_violation <= found.violation_limit and found.relative_gap <= tol


@helper
def _note_progress(run: Any, found: Any, is_first: bool) -> bool:
    """Returns whether the last steps followed a gradient that was mostly error."""
    has_halved = found.violation < run.checked_violation / 2
    # Free variables are never shrunk, so only round-off can hide their spread from the steps.
    is_misled = not has_halved and found.free_spread - run.violation > found.violation / 4
    # A rise that could not close the gap in any number of checks is no progress.
    futile = np.inf if is_misled else _FUTILE * found.gap if run.is_boxed else 0.0
    least_rise = max(2 * found.objective_error, min(_CREEP * abs(found.objective), futile))
    has_risen = found.objective > run.checked_dual + least_rise
    run.idle_checks = 0 if has_halved or has_risen else run.idle_checks + 1
    run.checked_violation = min(run.checked_violation, found.violation)
    run.checked_dual = max(run.checked_dual, found.objective)
    run.dual, run.violation = found.objective, found.violation
    run.scale = max(run.scale, found.violation) if is_first else run.scale
    return is_misled


@helper
def _is_step_back(found: Any, run: Any, was_precise: bool, tol: float) -> bool:
    """Whether round-off has spoilt an earlier answer."""
    if _is_optimal(found, tol):
        return False
    if _is_optimal(run.best, tol) or not abs(found.dual) < np.inf:
        return True
    is_idle = run.idle_checks > 0 and was_precise and run.best.weight > 0
    return is_idle and found.relative_gap > run.best.relative_gap


@helper
def _has_run_away(run: Any, found: Any) -> bool:
    """Whether round-off swamps the gradient. Along a kernel of zeros there is no round-off."""
    return not found.round_off < 0.05 * run.scale or found.weight > _ENDLESS * run.scale


@helper
def _is_stuck(run: Any, found: Any) -> bool:
    if not found.unit and abs(found.quadratic) <= 2 * found.objective_error:  # w has vanished
        return run.idle_checks > 0 or run.patience > 0
    is_near = min(run.checked_violation, found.violation) <= _NEAR_ROUND_OFF * found.round_off
    return run.idle_checks >= (_IDLE_CHECKS if is_near else _IDLE_CHECKS_FAR_OFF)


@helper
def _next_goal(found: Any, aim: float, tol: float, is_small: bool) -> float:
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
