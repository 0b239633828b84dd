"""The only way into the solver, for fits, folds, probabilities and leave-one-out."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._qp.problems import Problems, ProblemSet
from dualsvm._qp.state import Settings
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Ints
from dualsvm._solvers import fallbacks
from dualsvm._solvers.audit import prescribing, residuals_at, results_of
from dualsvm._solvers.certificate import CONVEXITY, MEASURES
from dualsvm._solvers.loop import Observer, run_loop
from dualsvm._solvers.primal_weights import WeightSpace
from dualsvm._solvers.sampling import sampled_start
from dualsvm._solvers.solutions import Solutions
from dualsvm._solvers.stopping import MAX_TIME, OPTIMAL, STALLED


def solve(
    backend: Backend, problems: ProblemSet, settings: Settings, observers: Sequence[Observer] = ()
) -> Solutions:
    """Under a time limit each problem gets an equal slice, and the unfinished get what is left."""
    solutions = _solve_for_multipliers(backend, problems, settings, observers)
    if backend.kernel.is_linear and backend.has_local_rows:
        for number in _stalled(solutions)[:, None]:
            _try_weights(backend, problems.take(number), solutions, number, settings)
    return solutions


def _solve_for_multipliers(
    backend: Backend, problems: ProblemSet, settings: Settings, observers: Sequence[Observer] = ()
) -> Solutions:
    count = len(problems.starts) - 1
    problems = sampled_start(backend, problems, settings, _solve_for_multipliers)
    seconds = (settings.deadline - time.perf_counter()) / count if count > 1 else math.inf
    solutions = run_loop(backend, problems, settings, observers, seconds_each=seconds)
    status = solutions.results["status"]
    if not status.any():
        return solutions
    if len(late := np.flatnonzero(status == MAX_TIME)) and time.perf_counter() < settings.deadline:
        _resume(backend, problems, solutions, late, settings, observers)
    if len(stalled := _stalled(solutions)) and (extended := backend.extended()):
        _resume(backend := extended, problems, solutions, stalled, settings, observers)
    for fallback in fallbacks.FALLBACKS:
        if len(stalled := _stalled(solutions)):
            _try(fallback, backend, problems.take(stalled), solutions, stalled, settings)
    if len(stalled := _stalled(solutions)) and backend.kernel.is_normalised:
        _judge_closely(backend, problems.take(stalled), solutions, stalled, settings.tol)
    return solutions


def _stalled(solutions: Solutions) -> Ints:
    return np.flatnonzero(solutions.results["status"] == STALLED)


def _judge_closely(
    backend: Backend, problems: Problems, solutions: Solutions, numbers: Ints, tol: float
) -> None:
    """The loop's quick estimate of the round-off may be all that kept an answer from `tol`."""
    stuck = solutions.take(numbers)
    multipliers = stuck.results["equality_multipliers"]
    judged = prescribing(problems.starting_at(stuck.beta), *multipliers.T)
    found = results_of(residuals_at(backend, judged, tol), tol)
    is_optimal = found["status"] == OPTIMAL
    for name in "status", *MEASURES:
        solutions.results[name][numbers[is_optimal]] = found[name][is_optimal]


def _try_weights(
    backend: Backend, problem: Problems, solutions: Solutions, number: Ints, settings: Settings
) -> None:
    """Keep an answer with a w of its own, if it is optimal or a clearly better model."""
    stuck = solutions.take(number)
    before = stuck.results[0]
    rest = replace(settings, max_steps=settings.max_steps - int(before["steps"]))
    space = WeightSpace(backend, problem, settings.tol)
    for answer in space.answers(stuck, rest, _solve_for_multipliers):
        after, best = answer.results[0], solutions.results[number[0]]
        is_optimal = after["status"] == OPTIMAL
        is_better = after["primal"] < best["primal"] - settings.tol * abs(best["primal"])
        if is_optimal or (after["unit"] and (is_better or not best["unit"])):
            after["status"] = OPTIMAL if is_optimal else STALLED
            after["steps"] += before["steps"]
            after["convex"] = before["convex"]
            _log_end(answer, settings)
            solutions.put(number, answer)
        if is_optimal:
            return


def _resume(
    backend: Backend,
    problems: ProblemSet,
    solutions: Solutions,
    numbers: Ints,
    settings: Settings,
    observers: Sequence[Observer],
) -> None:
    first = solutions.take(numbers)
    resumed, steps = problems.take(numbers).starting_at(first.beta), first.results["steps"]
    _adopt(solutions, numbers, run_loop(backend, resumed, settings, observers, numbers, steps))


def _try(
    fallback: fallbacks.Fallback,
    backend: Backend,
    problems: Problems,
    solutions: Solutions,
    numbers: Ints,
    settings: Settings,
) -> None:
    """Solve related problems, judge their answers on the real ones, and keep the better."""
    stuck = solutions.take(numbers)
    related, applies = fallback(problems, stuck, backend.round_off.norm_bounds)
    if not len(places := np.flatnonzero(applies)):
        return
    before = stuck.results[places]
    steps_left = settings.max_steps - int(before["steps"].max())
    rest = replace(settings, max_steps=steps_left)
    related, problems = related.take(places), problems.take(places)
    if related.form != problems.form:  # a relaxation, whose certificate holds where it is feasible
        found = _solve_for_multipliers(backend, related, rest)
        is_feasible = ragged.sums(np.abs(found.beta), related.variable_starts) <= np.ptp(
            problems.constants["totals"], axis=1
        )
    else:
        found, is_feasible = run_loop(backend, related, rest), np.ones(len(places), bool)
        steps, multipliers = found.results["steps"], found.results["equality_multipliers"]
        judged = prescribing(problems.starting_at(found.beta), *multipliers.T)
        found = run_loop(backend, judged, replace(settings, max_steps=0), steps=steps)
        found.results["status"] = np.where(found.results["status"] == OPTIMAL, OPTIMAL, STALLED)
    after = found.results
    after["steps"] += before["steps"]
    is_better = (
        (after["status"] == OPTIMAL)
        | ~(after["primal"] >= before["primal"])
        | ~(before["primal"] > 0)
    )
    if len(kept := np.flatnonzero(is_better & is_feasible & np.isfinite(after["dual"]))):
        best = found.take(kept)
        _log_end(best, settings)
        _adopt(solutions, numbers[places[kept]], best)


def _log_end(solutions: Solutions, settings: Settings) -> None:
    """Add a row of history for each answer."""
    results = solutions.results
    seconds = np.full(len(results), time.perf_counter() - settings.started)
    columns = results["steps"], seconds, results["dual"], results["kkt_violation"]
    solutions.history.append(np.column_stack([np.arange(len(results)), *columns]))


def _adopt(solutions: Solutions, numbers: Ints, later: Solutions) -> None:
    """Negative curvature that an earlier run met is not forgotten."""
    was_curved = solutions.results["convex"][numbers] == CONVEXITY.index(False)
    later.results["convex"][was_curved] = CONVEXITY.index(False)
    solutions.put(numbers, later)
