"""The way into the linear solvers.

Outlying targets and huge columns would drown the methods in round-off. Such problems are first
solved with the targets clipped and the columns rescaled. Every answer is then judged on the real
problem, so a stand-in can cost time but never spoil a certificate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.judge import Judge
from dualsvm._linear.large_columns import Rescaling, large_columns_of, penalised_norm, rescaling_of
from dualsvm._linear.methods import run_methods
from dualsvm._linear.outliers import with_far_targets_clipped
from dualsvm._linear.problem import LinearProblems, ManyTargets, Regression
from dualsvm._linear.run import LinearRun, LinearSettings
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats

# If the penalty on the rescaled columns proves to matter, they are tried again at a larger size.
_RESCALED_SIZES = (1.0, 300.0, 1e5)
_FINER = 0.25  # A stand-in is solved to this share of tol, since it differs from the real problem.

Start = tuple[Floats | None, Floats | None]


class _StandIn(NamedTuple):
    """An easier problem with nearly the same optimum."""

    problems: LinearProblems
    rescaling: Rescaling | None
    clipped_loss: float  # Clipping the targets has taken this constant off the objective.


def solve(
    design: Design,
    problems: LinearProblems,
    settings: LinearSettings,
    pool: ThreadPool,
    starts: Sequence[Start] = (),
) -> list[LinearRun]:
    """`starts` has a w and a β for each problem, which need not fit the problem or each other."""
    runs = runs_from(problems.size, settings, starts)
    resume(design, problems, runs, settings, pool)
    return runs


def runs_from(
    n_problems: int, settings: LinearSettings, starts: Sequence[Start]
) -> list[LinearRun]:
    runs = [LinearRun(problem_id, settings) for problem_id in range(n_problems)]
    for run, start in zip(runs, starts, strict=False):
        run.w, run.beta = start
    return runs


def resume(
    design: Design,
    problems: LinearProblems,
    runs: Sequence[LinearRun],
    settings: LinearSettings,
    pool: ThreadPool,
) -> None:
    """Go on with these runs, under these settings."""
    for run in runs:
        run.settings = settings
        run.deadline = settings.deadline
    with np.errstate(all="ignore"):
        if isinstance(problems, ManyTargets):
            _solve_targets(design, problems, runs, settings, pool)
            return
        may_descend = True
        for stand_in in _stand_ins(design, problems, pool):
            # Beside a large column all rows are nearly parallel, and coordinate descent crawls.
            may_descend = may_descend and stand_in.rescaling is None
            _solve_stand_in(design, problems, stand_in, runs, pool, may_descend)
            runs = [run for run in runs if not run.is_optimal and run.wants_more(pool)]
            if not runs:
                return
        run_methods(design, problems, runs, pool, may_descend)


def _solve_targets(
    design: Design,
    problems: ManyTargets,
    runs: Sequence[LinearRun],
    settings: LinearSettings,
    pool: ThreadPool,
) -> None:
    """A target that needs stand-ins of its own is solved alone, and the others side by side."""
    together = []
    for index, run in enumerate(runs):
        regression = problems.alone(run.problem_id)
        if next(_stand_ins(design, regression, pool), None) is None:
            together.append(run)
        else:
            n_shares = len(together) + len(runs) - index
            resume(design, regression, [run], settings.with_share_of_time(n_shares), pool)
    if together:
        run_methods(design, problems, together, pool, may_descend=True)


def _stand_ins(design: Design, problems: LinearProblems, pool: ThreadPool) -> Iterator[_StandIn]:
    """There are none for ordinary data."""
    clipped_loss = 0.0
    if isinstance(problems, Regression) and (clipped := with_far_targets_clipped(problems)):
        clipped_loss = problems.cost * problems.weights @ np.abs(problems.targets - clipped.targets)
        problems = clipped
    large = large_columns_of(design, problems)
    # With no more rows than that, the large columns fit every row, and only the penalty counts.
    if 0 < len(large) < design.rows.n_rows:
        unit = penalised_norm(problems)
        for size in _RESCALED_SIZES:
            rescaling = rescaling_of(design, large, unit, size, not problems.form.is_l1, pool)
            yield _StandIn(problems, rescaling, clipped_loss)
            if (rescaling.factors == 1).all():
                break
    if clipped_loss > 0:
        yield _StandIn(problems, None, clipped_loss)


def _solve_stand_in(
    design: Design,
    problems: LinearProblems,
    stand_in: _StandIn,
    runs: Sequence[LinearRun],
    pool: ThreadPool,
    may_descend: bool,
) -> None:
    """Solve the stand-in from where the runs stand, and offer them its answers."""
    rescaling = stand_in.rescaling
    settings = runs[0].settings
    trial_settings = replace(settings, tol=_FINER * settings.tol)
    trials = []
    for run in runs:
        trial = LinearRun(run.problem_id, trial_settings)
        trial.steps = run.steps
        trial.beta = run.beta
        if run.w is not None:
            trial.w = rescaling.rescaled_weights(run.w) if rescaling else run.w
        trials.append(trial)
    trial_design = rescaling.design if rescaling else design
    run_methods(trial_design, stand_in.problems, trials, pool, may_descend)

    for run, trial in zip(runs, trials, strict=True):
        for row in trial.history:
            if row.steps > run.steps:
                primal = row.primal + stand_in.clipped_loss
                dual = row.dual + stand_in.clipped_loss
                run.history.append(row._replace(primal=primal, dual=dual))
        run.steps = trial.steps
        w, beta = trial.answer()
        if rescaling:
            w = rescaling.original_weights(w)
        Judge(design, problems, run.problem_id).submit(run, w, beta, finely=True)
