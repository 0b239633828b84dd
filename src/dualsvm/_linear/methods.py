"""Choosing a method for each problem from a model of their costs, and running it."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np

from dualsvm._kernels.costs import SMALL
from dualsvm._linear.descent import descend, sweep_cost
from dualsvm._linear.design import Design
from dualsvm._linear.dual_descent import DualDescent
from dualsvm._linear.gap import bounds_from
from dualsvm._linear.joint import JointDescent, joint_entry_cost
from dualsvm._linear.joint_newton import JointNewton, system_costs
from dualsvm._linear.judge import Judge
from dualsvm._linear.l1_interior import L1Interior
from dualsvm._linear.lane_descent import LANES, LaneDescent, lane_entry_cost, suits_lanes
from dualsvm._linear.newton import Newton
from dualsvm._linear.primal import SecondOrderMethod, by_newton, descend_l1
from dualsvm._linear.problem import (
    CrammerSinger,
    LinearForm,
    LinearProblem,
    LinearProblems,
    ManyTargets,
    ParallelProblems,
    Regression,
)
from dualsvm._linear.proximal import ProximalNewton
from dualsvm._linear.run import LinearRun
from dualsvm._linear.systems import MOST_ITERATIONS, direct_costs, is_small, iteration_cost
from dualsvm._linear.wide import combine_wide, multiply_wide
from dualsvm._qp.sweeps import dual_entry_cost
from dualsvm._runtime.threads import ThreadPool, serial_blas
from dualsvm._runtime.types import Floats

# The steps that Newton's method usually takes under a squared loss, and under the others.
_SMOOTH_STEPS = 5
_KINKED_STEPS = 40
_ITERATIONS = 30  # Conjugate gradients take so many in a Newton step, where C |x|² is about 1.
_FEWEST_SWEEPS = 12  # Coordinate descent usually takes so many under a squared loss,
_KINK_FACTOR = 5  # and so many times more under the others.
_TINY = 1 << 15  # With fewer entries in the data, threads cost more than they save.


def run_methods(
    design: Design,
    problems: LinearProblems,
    runs: Sequence[LinearRun],
    pool: ThreadPool,
    may_descend: bool,
) -> None:
    """Take these runs on from where they stand, until each is done or has reached a limit."""
    is_tiny = len(design.rows.values) < _TINY and is_small(design)
    uses_blas = not is_tiny or isinstance(problems, CrammerSinger) or problems.form.is_l1
    with serial_blas() if uses_blas else nullcontext():
        if isinstance(problems, CrammerSinger):
            _solve_jointly(design, problems, runs[0], pool, may_descend)
            return
        if is_tiny:
            pool = pool.limited(1)
        newton_cost = _newton_cost(design, problems)
        if runs[0].settings.polish and is_small(design):
            may_descend = False
        if may_descend and _gains_from_lanes(design, problems, len(runs), newton_cost):
            assert not isinstance(problems, Regression)
            indices = np.array_split(np.arange(len(runs)), _group_count(len(runs)))
            groups = [[runs[index] for index in group] for group in indices]
            _share_out(partial(_solve_in_lanes, design, problems, newton_cost), groups, pool)
            may_descend = False
        unfinished = [[run] for run in runs if not run.is_done]
        budget = newton_cost if may_descend else 0.0
        _share_out(partial(_solve_alone, design, problems, budget), unfinished, pool)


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


def _group_count(n_problems: int) -> int:
    """An even number, so that two threads share it. It must not depend on the threads' number."""
    return 1 if n_problems < 6 else 2 * math.ceil(n_problems / (2 * LANES))


def _newton_cost(design: Design, problems: ParallelProblems | Regression) -> float:
    """Roughly the nanoseconds that Newton's method takes for one problem."""
    n_rows = design.rows.n_rows
    cost = problems.cost if isinstance(problems, Regression | ManyTargets) else problems.own.mean()
    stiffness = 1 + cost * (problems.weights @ design.squared_lengths) / n_rows
    if problems.form.is_squared:
        n_steps = _SMOOTH_STEPS
        n_free = n_rows / 4
        # Later steps only amend the first step's matrix.
        direct = min(direct_costs(design, n_free / n_steps))
    else:
        n_steps = _KINKED_STEPS
        n_free = min(n_rows / 2, n_rows / 10 + design.width)
        direct = min(direct_costs(design, n_free))
    iterations = min(_ITERATIONS * math.sqrt(stiffness), MOST_ITERATIONS)
    system_cost = min(direct, iterations * iteration_cost(design, n_free))
    step_cost = system_cost + iteration_cost(design, n_rows)
    # With few rows to each column, a large C makes many more steps necessary.
    slowdown = 1 + math.log10(stiffness) * min(1.0, 10 * design.width / n_rows)
    return step_cost * n_steps * slowdown


def _least_descent_cost(design: Design, form: LinearForm, entry_cost: float) -> float:
    """The nanoseconds that coordinate descent takes if all goes well."""
    n_sweeps = _FEWEST_SWEEPS if form.is_squared else _FEWEST_SWEEPS * _KINK_FACTOR
    return n_sweeps * design.rows.n_rows * sweep_cost(design, entry_cost)


def _gains_from_lanes(
    design: Design, problems: ParallelProblems | Regression, n_problems: int, newton_cost: float
) -> bool:
    if isinstance(problems, Regression) or n_problems < 3:
        return False
    if problems.form.is_l1 or not suits_lanes(design, problems):
        return False
    group_cost = _least_descent_cost(design, problems.form, lane_entry_cost(design))
    return group_cost * _group_count(n_problems) < newton_cost * n_problems


def _solve_in_lanes(
    design: Design,
    problems: ParallelProblems,
    newton_cost: float,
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
    descend(LaneDescent(design, problems, problem_ids, starts), design, runs, newton_cost, pool)


def _solve_alone(
    design: Design,
    problems: ParallelProblems | Regression,
    descent_budget: float,
    runs: list[LinearRun],
    pool: ThreadPool,
) -> None:
    """Try coordinate descent if it may finish within its budget, and then Newton's method."""
    (run,) = runs
    judge = Judge(design, problems, run.problem_id)
    problem = judge.problem
    assert isinstance(problem, LinearProblem)
    beta = _check_start(judge, run, (design.rows.n_rows,))
    if run.is_done:
        return
    if problem.form.is_l1:
        w = _primal_start(judge, run, beta)
        descend_l1(ProximalNewton(design, problem, w, pool), design, run, pool)
    elif _least_descent_cost(design, problem.form, dual_entry_cost(design.rows)) < descent_budget:
        start = _dual_start(problem, run) if run.is_checked else beta
        descend(DualDescent(design, problem, start), design, runs, descent_budget, pool)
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
    design: Design, joint: CrammerSinger, run: LinearRun, pool: ThreadPool, may_descend: bool
) -> None:
    n_rows = design.rows.n_rows
    n_classes = joint.n_functions
    n_weights = design.width * n_classes
    judge = Judge(design, joint, 0)
    beta = _check_start(judge, run, (n_rows, n_classes))

    by_columns, by_rows, by_iteration = system_costs(design, n_classes, min(n_rows, n_weights))
    _, _, gradient_cost = system_costs(design, n_classes, 3 * n_rows)
    step_cost = min(by_columns, by_rows, _ITERATIONS * by_iteration) + gradient_cost
    newton_cost = _KINKED_STEPS * step_cost
    descent_cost = _FEWEST_SWEEPS * n_rows * sweep_cost(design, joint_entry_cost(design, joint))
    if run.settings.polish and n_weights <= SMALL:
        may_descend = False
    if may_descend and descent_cost < newton_cost and not run.is_done:
        start = _dual_start(joint, run) if run.is_checked else beta
        descend(JointDescent(design, joint, start), design, [run], 2 * newton_cost, pool)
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
