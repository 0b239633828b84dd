"""Running the methods that the plan chooses: a first stage, and then a second-order method."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np

from dualsvm._linear.costs import lane_group_count, linear_shape
from dualsvm._linear.descent import descend
from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import DualDescent
from dualsvm._linear.gap import bounds_from
from dualsvm._linear.joint import JointDescent
from dualsvm._linear.joint_newton import JointNewton
from dualsvm._linear.judge import Judge
from dualsvm._linear.l1_interior import L1Interior
from dualsvm._linear.lane_descent import LaneDescent
from dualsvm._linear.newton import Newton
from dualsvm._linear.primal import SecondOrderMethod, by_newton, descend_l1
from dualsvm._linear.problem import (
    CrammerSinger,
    LinearProblem,
    LinearProblems,
    ParallelProblems,
    Regression,
)
from dualsvm._linear.proximal import ProximalNewton
from dualsvm._linear.run import LinearRun
from dualsvm._linear.wide import combine_wide, multiply_wide
from dualsvm._plan import LinearPlan, make_linear_plan
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats


def run_methods(
    design: Design,
    problems: LinearProblems,
    runs: Sequence[LinearRun],
    pool: ThreadPool,
    may_descend: bool,
) -> None:
    """Take these runs on from where they stand, until each is done or has reached a limit."""
    settings = runs[0].settings
    plan = make_linear_plan(linear_shape(design, problems, len(runs), settings.polish, may_descend))
    if settings.plan_observer is not None:
        settings.plan_observer(plan)
    with serial_blas() if plan.uses_blas else nullcontext():
        if isinstance(problems, CrammerSinger):
            _solve_jointly(design, problems, plan, runs[0], pool)
            return
        if not plan.threads:
            pool = pool.limited(1)
        if plan.first_stage == "lanes":
            assert not isinstance(problems, Regression)
            indices = np.array_split(np.arange(len(runs)), lane_group_count(len(runs)))
            groups = [[runs[index] for index in group] for group in indices]
            _share_out(partial(_solve_in_lanes, design, problems, plan), groups, pool)
        unfinished = [[run] for run in runs if not run.is_done]
        _share_out(partial(_solve_alone, design, problems, plan), unfinished, pool)


def _share_out(
    work: Callable[[list[LinearRun], ThreadPool], None],
    groups: Sequence[list[LinearRun]],
    pool: ThreadPool,
) -> None:
    """Under a time limit each group gets an equal share of what is left when its turn comes."""

    def take_turn(index: int) -> None:
        now = time.perf_counter()
        turns_left = math.ceil((len(groups) - index) / pool.size)
        for run in groups[index]:
            run.deadline = now + (run.settings.deadline - now) / turns_left
        with np.errstate(all="ignore"):  # Each thread has its own error state.
            work(groups[index], pool.split(len(groups)))

    pool.map(take_turn, range(len(groups)))


def _solve_in_lanes(
    design: Design,
    problems: ParallelProblems,
    plan: LinearPlan,
    runs: list[LinearRun],
    pool: ThreadPool,
) -> None:
    starts: list[Floats | None] = [None] * len(runs)
    if all(run.w is not None and run.beta is not None for run in runs):
        ws = np.array([run.answer()[0] for run in runs])
        betas = [problems.one(run.problem_id).feasible(run.answer()[1]) for run in runs]
        all_values = multiply_wide(design, ws)
        all_combined = combine_wide(design, betas)
        for lane, run in enumerate(runs):
            problem = problems.one(run.problem_id)
            values = np.ascontiguousarray(all_values[lane])
            bounds = bounds_from(design, problem, ws[lane], betas[lane], values, all_combined[lane])
            run.offer(ws[lane], betas[lane], bounds)
            starts[lane] = _dual_start(problem, run)
    problem_ids = np.array([run.problem_id for run in runs])
    method = LaneDescent(design, problems, problem_ids, starts)
    descend(method, design, runs, plan.descent_budget, pool)


def _solve_alone(
    design: Design,
    problems: ParallelProblems | Regression,
    plan: LinearPlan,
    runs: list[LinearRun],
    pool: ThreadPool,
) -> None:
    """Take one problem through the first stage, unless the lanes have done that, and the second."""
    (run,) = runs
    judge = Judge(design, problems, run.problem_id)
    problem = judge.problem
    assert isinstance(problem, LinearProblem)
    beta = _check_start(judge, run, (design.rows.n_rows,))
    if run.is_done:
        return
    if plan.first_stage == "proximal Newton":
        w = _primal_start(judge, run, beta)
        descend_l1(ProximalNewton(design, problem, w, pool), design, run, pool)
    elif plan.first_stage == "dual descent":
        start = _dual_start(problem, run) if run.is_checked else beta
        descend(DualDescent(design, problem, start), design, runs, plan.descent_budget, pool)
    if not run.wants_more(pool):
        return
    if run.is_checked:
        _, beta = run.answer()
    w = _primal_start(judge, run, beta)
    method: SecondOrderMethod
    if problem.form.is_l1:
        method = L1Interior(design, problem, w, beta, pool)
    else:
        method = Newton(design, problem, w, beta, pool)
    by_newton(method, judge, run, pool)


def _solve_jointly(
    design: Design, joint: CrammerSinger, plan: LinearPlan, run: LinearRun, pool: ThreadPool
) -> None:
    judge = Judge(design, joint, 0)
    beta = _check_start(judge, run, (design.rows.n_rows, joint.n_functions))
    if plan.first_stage == "joint descent" and not run.is_done:
        start = _dual_start(joint, run) if run.is_checked else beta
        descend(JointDescent(design, joint, start), design, [run], plan.descent_budget, pool)
    if run.wants_more(pool):
        if run.is_checked:
            _, beta = run.answer()
        w = _primal_start(judge, run, beta)
        by_newton(JointNewton(design, joint, w, beta, pool), judge, run, pool)


def _check_start(judge: Judge, run: LinearRun, beta_shape: tuple[int, ...]) -> Floats:
    """Check a start that the run was given, and return a feasible β."""
    beta = np.zeros(beta_shape) if run.beta is None else judge.problem.feasible(run.beta)
    if run.w is not None and not run.is_checked:
        run.offer(run.w, beta, judge.bounds(run.w, beta))
    return beta


def _dual_start(problem: LinearProblem | CrammerSinger, run: LinearRun) -> Floats:
    """The multiple θβ at which the dual was taken. After a fall in C, β itself is far worse."""
    _, beta = run.answer()
    linear = problem.linear_term(beta)
    return beta * (min(1.0, 2 * run.bounds.dual / linear) if linear > 0 else 0.0)


def _primal_start(judge: Judge, run: LinearRun, beta: Floats) -> Floats:
    """The run's w, or zeros: coordinate descent on the dual can leave a w that is far worse."""
    if run.w is not None and run.bounds.stakes.removed > 0:
        return run.w
    return np.zeros((judge.design.width, *beta.shape[1:]))
