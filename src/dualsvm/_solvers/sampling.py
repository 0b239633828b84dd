"""A start for large problems, from the answer on a sample of their rows.

Where classes overlap, most support vectors end on their upper bound, and a model of a sample knows
roughly which. Putting them there at once saves the rounds in which they would come and go.
"""

from dataclasses import replace

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._qp.problems import MARGIN, TUBE, Problems, ProblemSet, count_problems, joined
from dualsvm._qp.state import Settings
from dualsvm._runtime.types import Floats
from dualsvm._solvers.loop import Solve
from dualsvm._solvers.solutions import Solutions

_THINNING = 6  # The sample has one row in so many, and a pilot sample is thinned twice.
_STIFFENING = 3.0  # The sample's C is so many times larger, since its loss has fewer terms.
_TOLERANCE = 0.1
# The start is given up if more than these shares of a sample's support vectors are free.
_MOST_FREE_IN_PILOT = 0.9
_MOST_FREE = 0.5


def sampled_start(
    backend: Backend, problems: ProblemSet, settings: Settings, solve: Solve
) -> ProblemSet:
    """The problems with starts from their samples, where the plan asks for that and it helps."""
    # A fit that a limit may cut short keeps the plain start, whose every stage is a fair model.
    if settings.is_limited or problems.starts[-1] < backend.plan.sampled_start_from:
        return problems
    if problems.form.kind not in (MARGIN, TUBE) or problems.form.n_groups > 1:
        return problems
    if np.diff(problems.starts).min() < backend.plan.sampled_start_from:
        return problems

    rough = replace(settings, tol=_TOLERANCE, keeps_output=False)
    started: list[Problems] = []
    for problem_id in range(count_problems(problems)):
        problem = problems.take(np.array([problem_id]))
        if problem.start.any() or not np.isfinite(problem.upper - problem.lower).all():
            return problems
        start = _start_from_sample(backend, problem, rough, solve)
        if start is None and problem_id == 0:  # The other problems are likely to be no better.
            return problems
        started.append(problem if start is None else problem.starting_at(start))
    return joined(started)


def _start_from_sample(
    backend: Backend, problem: Problems, settings: Settings, solve: Solve
) -> Floats | None:
    """A start, or None if too many of the support vectors are free."""
    n_rows = len(problem.rows)
    pilot = _sample(problem, n_rows // _THINNING**2)
    if not _has_few_free(pilot, solve(backend, pilot, settings), _MOST_FREE_IN_PILOT):
        return None
    sample = _sample(problem, n_rows // _THINNING)
    answer = solve(backend, sample, settings)
    if not _has_few_free(sample, answer, _MOST_FREE):
        return None
    weights = sample.by_row(answer.beta)
    vectors = np.flatnonzero(weights)
    output = backend.matrix.matvec(
        problem.rows, sample.rows[vectors], weights[vectors], np.float32, backend.pool
    )
    return _on_bounds(problem, problem.target - np.tile(output, problem.form.copies))


def _has_few_free(problem: Problems, answer: Solutions, share: float) -> bool:
    is_free = (problem.lower < answer.beta) & (answer.beta < problem.upper)
    return bool(np.count_nonzero(is_free) < share * np.count_nonzero(answer.beta))


def _sample(problem: Problems, size: int) -> Problems:
    n_rows = len(problem.rows)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    variables = rows if problem.form.copies == 1 else np.concatenate([rows, rows + n_rows])
    return replace(
        problem,
        starts=np.array([0, size]),
        rows=problem.rows[rows],
        target=problem.target[variables],
        lower=_STIFFENING * problem.lower[variables],
        upper=_STIFFENING * problem.upper[variables],
        group=problem.group[variables],
        start=problem.start[variables],
    )


def _on_bounds(problem: Problems, gradient: Floats) -> Floats:
    """The β that gains most along `gradient`, with Σβ as near 0 as the bounds alone allow.

    The variables with the largest gradients go to their upper bounds, and the rest to their lower.
    """
    order = np.argsort(-gradient, kind="stable")
    total_rise = (problem.upper - problem.lower)[order].cumsum()
    raised = order[: np.searchsorted(total_rise, -problem.lower.sum(), side="right")]
    beta = problem.lower.copy()
    beta[raised] = problem.upper[raised]
    return beta
