"""The only way into the solver, for fits, folds, probabilities and leave-one-out."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._qp.problems import Problems, ProblemSet, count_problems
from dualsvm._qp.state import Settings
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Bools, Ints
from dualsvm._solvers.audit import prescribing, residuals_at, results_of
from dualsvm._solvers.certificate import MEASURES, NOT_CONVEX
from dualsvm._solvers.fallbacks import FALLBACKS, Fallback
from dualsvm._solvers.history import DUAL, HISTORY_COLUMNS, PROBLEM, SECONDS, STEPS, VIOLATION
from dualsvm._solvers.loop import Observer, run_loop
from dualsvm._solvers.primal_weights import WeightSpace
from dualsvm._solvers.sampling import sampled_start
from dualsvm._solvers.solutions import Solutions
from dualsvm._solvers.stopping import MAX_TIME, OPTIMAL, STALLED


def solve(
    backend: Backend, problems: ProblemSet, settings: Settings, observers: Sequence[Observer] = ()
) -> Solutions:
    """Solve the problems, and try the fallbacks on any that stall.

    With several problems, the time to the deadline is divided equally among them. Time that a
    problem does not use goes to those that have not converged.
    """
    solutions = _solve_for_multipliers(backend, problems, settings, observers)
    if backend.kernel.is_linear and backend.can_take_all_rows:
        for problem_id in _stalled(solutions).tolist():
            _try_weights(backend, problems, solutions, problem_id, settings)
    return solutions


def _solve_for_multipliers(
    backend: Backend, problems: ProblemSet, settings: Settings, observers: Sequence[Observer] = ()
) -> Solutions:
    n_problems = count_problems(problems)
    problems = sampled_start(backend, problems, settings, _solve_for_multipliers)
    seconds_each = math.inf
    if n_problems > 1:
        seconds_each = (settings.deadline - time.perf_counter()) / n_problems
    solutions = run_loop(backend, problems, settings, observers, seconds_each=seconds_each)
    status = solutions.results["status"]
    if not np.count_nonzero(status):  # OPTIMAL is 0.
        return solutions

    late = np.flatnonzero(status == MAX_TIME)
    if len(late) and time.perf_counter() < settings.deadline:
        _resume(backend, problems, solutions, late, settings, observers)
    if len(stalled := _stalled(solutions)) and (extended := backend.extended()):
        backend = extended
        _resume(backend, problems, solutions, stalled, settings, observers)
    for fallback in FALLBACKS:
        if len(stalled := _stalled(solutions)):
            _try_fallback(fallback, backend, problems.take(stalled), solutions, stalled, settings)
    if len(stalled := _stalled(solutions)) and backend.kernel.is_normalised:
        _judge_closely(backend, problems.take(stalled), solutions, stalled, settings.tol)
    return solutions


def _stalled(solutions: Solutions) -> Ints:
    return (solutions.results["status"] == STALLED).nonzero()[0]


def _resume(
    backend: Backend,
    problems: ProblemSet,
    solutions: Solutions,
    problem_ids: Ints,
    settings: Settings,
    observers: Sequence[Observer],
) -> None:
    """Take some of the problems through the loop again, from where they stopped."""
    earlier = solutions.take(problem_ids)
    later = run_loop(
        backend,
        problems.take(problem_ids).starting_at(earlier.beta),
        settings,
        observers,
        original_ids=problem_ids,
        earlier_steps=earlier.results["steps"],
    )
    _adopt(solutions, problem_ids, later)


def _try_fallback(
    fallback: Fallback,
    backend: Backend,
    stalled: Problems,
    solutions: Solutions,
    problem_ids: Ints,
    settings: Settings,
) -> None:
    """Solve problems related to the stalled ones, and keep those answers that are better."""
    stuck = solutions.take(problem_ids)
    related, applies = fallback(stalled, stuck, backend.round_off.norm_bounds)
    indices = np.flatnonzero(applies)
    if not len(indices):
        return
    real = stalled.take(indices)
    related = related.take(indices)
    before = stuck.results[indices]
    remaining = replace(settings, max_steps=settings.max_steps - int(before["steps"].max()))
    if related.form == real.form:
        found = _judged(backend, real, run_loop(backend, related, remaining), settings)
        is_feasible = np.ones(len(indices), bool)
    else:  # A relaxation's own certificate holds, if its answer is feasible for the real problem.
        found = _solve_for_multipliers(backend, related, remaining)
        is_feasible = _is_within_budget(real, found)

    after = found.results
    after["steps"] += before["steps"]
    # The negated comparisons are also true of NaN. An earlier primal objective that is not above 0
    # gives nothing to compare with.
    is_better = (
        (after["status"] == OPTIMAL)
        | ~(after["primal"] >= before["primal"])
        | ~(before["primal"] > 0)
    )
    kept = np.flatnonzero(is_better & is_feasible & np.isfinite(after["dual"]))
    if len(kept):
        better = found.take(kept)
        _log_end(better, settings)
        _adopt(solutions, problem_ids[indices[kept]], better)


def _judged(backend: Backend, real: Problems, answers: Solutions, settings: Settings) -> Solutions:
    """The answers to related problems, with their results on the real ones."""
    judged = run_loop(
        backend,
        _claiming(real, answers),
        replace(settings, max_steps=0),
        earlier_steps=answers.results["steps"],
    )
    judged.results["status"] = np.where(judged.results["status"] == OPTIMAL, OPTIMAL, STALLED)
    return judged


def _claiming(problems: Problems, answers: Solutions) -> Problems:
    """The problems with these answers' β as their start, and their intercepts prescribed."""
    multipliers = answers.results["equality_multipliers"]
    return prescribing(problems.starting_at(answers.beta), multipliers[:, 0], multipliers[:, 1])


def _is_within_budget(nu_regressions: Problems, answers: Solutions) -> Bools:
    """Whether each answer's Σ|β| is at most what nu allows."""
    spent = ragged.sums(np.abs(answers.beta), nu_regressions.variable_starts)
    budgets = np.ptp(nu_regressions.constants["totals"], axis=1)
    return np.asarray(spent <= budgets)


def _judge_closely(
    backend: Backend, stalled: Problems, solutions: Solutions, problem_ids: Ints, tol: float
) -> None:
    """Estimate the round-off closely, since the quick estimate may be all that failed `tol`."""
    claimed = _claiming(stalled, solutions.take(problem_ids))
    results = results_of(residuals_at(backend, claimed, tol), tol)
    is_optimal = results["status"] == OPTIMAL
    for name in "status", *MEASURES:
        solutions.results[name][problem_ids[is_optimal]] = results[name][is_optimal]


def _try_weights(
    backend: Backend,
    problems: ProblemSet,
    solutions: Solutions,
    problem_id: int,
    settings: Settings,
) -> None:
    """Keep an answer with a w of its own, if it is optimal or a clearly better model."""
    problem_ids = np.array([problem_id])
    stuck = solutions.take(problem_ids)
    before = stuck.results[0]
    remaining = replace(settings, max_steps=settings.max_steps - int(before["steps"]))
    space = WeightSpace(backend, problems.take(problem_ids), settings.tol)
    for answer in space.answers(stuck, remaining, _solve_for_multipliers):
        after = answer.results[0]
        best = solutions.results[problem_id]
        is_optimal = after["status"] == OPTIMAL
        has_lower_primal = after["primal"] < best["primal"] - settings.tol * abs(best["primal"])
        # A unit of 0 means that NuSVC's margin is lost in round-off, so there is no model.
        is_better = after["unit"] != 0 and (has_lower_primal or best["unit"] == 0)
        if is_optimal or is_better:
            after["status"] = OPTIMAL if is_optimal else STALLED
            after["steps"] += before["steps"]
            after["convex"] = before["convex"]
            _log_end(answer, settings)
            solutions.put(problem_ids, answer)
        if is_optimal:
            return


def _log_end(solutions: Solutions, settings: Settings) -> None:
    """Add a line of history for each answer."""
    results = solutions.results
    lines = np.empty((len(results), HISTORY_COLUMNS))
    lines[:, PROBLEM] = np.arange(len(results))
    lines[:, STEPS] = results["steps"]
    lines[:, SECONDS] = time.perf_counter() - settings.started
    lines[:, DUAL] = results["dual"]
    lines[:, VIOLATION] = results["kkt_violation"]
    solutions.history.append(lines)


def _adopt(solutions: Solutions, problem_ids: Ints, later: Solutions) -> None:
    """Take the later answers, but keep `convex=False` if the first run found negative curvature."""
    was_curved = solutions.results["convex"][problem_ids] == NOT_CONVEX
    later.results["convex"][was_curved] = NOT_CONVEX
    solutions.put(problem_ids, later)
