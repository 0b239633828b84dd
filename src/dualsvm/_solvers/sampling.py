"""A start for large problems, from the answer on a sample of their rows.

Where classes overlap, most support vectors end on their upper bound, and a model of a sample knows
roughly which. Putting them there at once saves the rounds in which they would come and go.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dualsvm._backends.protocol import Backend
from dualsvm._qp.problems import MARGIN, TUBE, Problems, ProblemSet, joined
from dualsvm._qp.state import Settings
from dualsvm._runtime.types import Floats
from dualsvm._solvers.solutions import Solutions

_THINNING = 6  # rows for each one in the sample
_STIFFENING = 3.0  # of C, since the sample's loss has fewer terms
_TOLERANCE = 0.1
# Shares of the support vectors that may be free: in a pilot sample of the sample, and in that.
_PILOT_FREE, _MOST_FREE = 0.9, 0.5

Solve = Callable[[Backend, ProblemSet, Settings], Solutions]


def sampled_start(
    backend: Backend, problems: ProblemSet, settings: Settings, solve: Solve
) -> ProblemSet:
    """Limits on steps or time keep the plain start, whose every stage is a fair model."""
    form, sizes = problems.form, np.diff(problems.starts)
    if (
        settings.is_limited
        or form.kind not in (MARGIN, TUBE)
        or form.n_groups > 1
        or not len(sizes)
    ):
        return problems
    if sizes.min() < backend.plan.sampled_start_from:
        return problems
    rough = replace(settings, tol=_TOLERANCE, keeps_output=False)
    started: list[Problems] = []
    for number in np.arange(len(sizes))[:, None]:
        problem = problems.take(number)
        if problem.start.any() or not np.isfinite(problem.upper - problem.lower).all():
            return problems
        start = _start(backend, problem, rough, solve)
        if start is None and not started:  # the first stands for all
            return problems
        started.append(problem if start is None else problem.starting_at(start))
    return joined(started)


def _start(backend: Backend, problem: Problems, settings: Settings, solve: Solve) -> Floats | None:
    for thinning, most_free in (_THINNING**2, _PILOT_FREE), (_THINNING, _MOST_FREE):
        sample = _sample(problem, len(problem.rows) // thinning)
        beta = solve(backend, sample, settings).beta
        is_free = (sample.lower < beta) & (beta < sample.upper)
        if not np.count_nonzero(is_free) < most_free * np.count_nonzero(beta):
            return None
    weights = sample.by_row(beta)
    used = np.flatnonzero(weights)
    output = backend.matrix.matvec(
        problem.rows, sample.rows[used], weights[used], np.float32, backend.pool
    )
    return _on_bounds(problem, problem.target - np.tile(output, problem.form.copies))


def _sample(problem: Problems, size: int) -> Problems:
    count = len(problem.rows)
    rows = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
    own = (rows + count * np.arange(problem.form.copies)[:, None]).ravel()
    return replace(
        problem,
        starts=np.array([0, size]),
        rows=problem.rows[rows],
        lower=_STIFFENING * problem.lower[own],
        upper=_STIFFENING * problem.upper[own],
        **{name: getattr(problem, name)[own] for name in ("target", "group", "start")},
    )


def _on_bounds(problem: Problems, gradient: Floats) -> Floats:
    """The β with Σβ = 0 that gains most along `gradient`: the steepest rise, and the rest fall."""
    order, beta = np.argsort(-gradient, kind="stable"), problem.lower.copy()
    raised = (problem.upper - problem.lower)[order].cumsum()
    top = order[: np.searchsorted(raised, -problem.lower.sum(), side="right")]
    beta[top] = problem.upper[top]
    return beta
