"""The way into the linear solvers, which chooses a method from the data."""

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
from dualsvm._linear.gap import bounds_at, bounds_from, reach_of
from dualsvm._linear.joint import (
    JointDescent,
    joint_bounds,
    joint_entry_cost,
    joint_errors,
    residuals_of,
)
from dualsvm._linear.joint_newton import JointNewton, system_costs
from dualsvm._linear.l1_interior import L1Interior
from dualsvm._linear.lane_descent import (
    LANES,
    LaneDescent,
    lane_entry_cost,
    suits_lanes,
)
from dualsvm._linear.newton import Newton
from dualsvm._linear.primal import Judge, NewtonSteps, by_newton, descend_l1
from dualsvm._linear.problem import (
    CrammerSinger,
    LinearForm,
    LinearProblem,
    LinearProblems,
    OneVsRest,
    Regression,
)
from dualsvm._linear.proximal import ProximalNewton
from dualsvm._linear.run import LinearRun, LinearSettings
from dualsvm._linear.systems import (
    MOST_ITERATIONS,
    direct_costs,
    is_small,
    iteration_cost,
)
from dualsvm._linear.wide import combine_wide, multiply_wide
from dualsvm._qp.sweeps import dual_entry_cost
from dualsvm._runtime.threads import Team, serial_blas
from dualsvm._runtime.types import Floats, Ints

_SMOOTH_STEPS, _KINKED_STEPS = 5, 40  # that Newton's method usually takes
_ITERATIONS = 30  # of conjugate gradients in one of them, where C |x|² is about 1
_FEWEST_SWEEPS = 12  # that coordinate descent usually takes under a squared loss
_KINK_FACTOR = 5  # and how many times more under the others
_TINY = 1 << 15  # entries of the data, below which threads cost more than they save


def solve(
    design: Design,
    problems: LinearProblems,
    settings: LinearSettings,
    team: Team,
    starts: Sequence[tuple[Floats | None, Floats | None]] = (),
) -> list[LinearRun]:
    """`starts` has a w and a β for each problem, which need not fit it or each other."""
    runs = [LinearRun(p, settings) for p in range(problems.size)]
    for run, start in zip(runs, starts, strict=False):
        run.w, run.beta = start
    is_tiny = len(design.rows.values) < _TINY and is_small(design)
    uses_blas = not is_tiny or isinstance(problems, CrammerSinger) or problems.form.is_l1
    with np.errstate(all="ignore"), serial_blas() if uses_blas else nullcontext():
        if isinstance(problems, CrammerSinger):
            _jointly(design, problems, runs[0], team)
            return runs
        team = team.limited(1) if is_tiny else team
        rival = _newton_cost(design, problems)
        descends = not (settings.polish and is_small(design))
        if (
            descends
            and isinstance(problems, OneVsRest)
            and _gains_from_lanes(design, problems, rival)
        ):
            groups = np.array_split(np.arange(len(runs)), _group_count(len(runs)))
            _share_out(partial(_in_lanes, design, problems, rival), groups, runs, team)
            descends = False
        left = [np.array([run.number]) for run in runs if not run.is_done]
        _share_out(partial(_alone, design, problems, rival * descends), left, runs, team)
    return runs


def _share_out(
    work: Callable[[list[LinearRun], Team], None],
    groups: Sequence[Ints],
    runs: list[LinearRun],
    team: Team,
) -> None:
    """Under a time limit each group gets an equal slice of what is left when its turn comes."""

    def take_turn(place: int) -> None:
        own, now = [runs[p] for p in groups[place]], time.perf_counter()
        turns = math.ceil((len(groups) - place) / team.size)
        for run in own:
            run.deadline = now + (run.settings.deadline - now) / turns
        with np.errstate(all="ignore"):
            work(own, team.split(len(groups)))

    team.map(take_turn, range(len(groups)))


def _group_count(n_problems: int) -> int:
    """An even number, for the threads to share. Theirs plays no part, so the bits are the same."""
    return 1 if n_problems < 6 else 2 * math.ceil(n_problems / (2 * LANES))


def _newton_cost(design: Design, problems: OneVsRest | Regression) -> float:
    """Nanoseconds for one problem, roughly."""
    n_rows, form = design.rows.n_rows, problems.form
    cost = problems.cost if isinstance(problems, Regression) else problems.own.mean()
    stiffness = 1 + cost * (problems.weights @ design.squared_lengths) / n_rows
    n_free = n_rows / 4 if form.is_squared else min(n_rows / 2, n_rows / 10 + design.width)
    # Under a squared loss, later steps only amend the first one's matrix.
    direct = min(direct_costs(design, n_free / _SMOOTH_STEPS if form.is_squared else n_free))
    iterations = min(_ITERATIONS * math.sqrt(stiffness), MOST_ITERATIONS)
    system = min(direct, iterations * iteration_cost(design, n_free))
    step = system + iteration_cost(design, n_rows)
    steps = _SMOOTH_STEPS if form.is_squared else _KINKED_STEPS
    # With few rows to each column, a large C makes many more steps necessary.
    return step * steps * (1 + math.log10(stiffness) * min(1.0, 10 * design.width / n_rows))


def _fewest_sweeps(form: LinearForm) -> float:
    return _FEWEST_SWEEPS * (1 if form.is_squared else _KINK_FACTOR)


def _gains_from_lanes(design: Design, classes: OneVsRest, rival: float) -> bool:
    if classes.size < 3 or classes.form.is_l1 or not suits_lanes(design, classes):
        return False
    sweep = design.rows.n_rows * sweep_cost(design, lane_entry_cost(design))
    return _fewest_sweeps(classes.form) * sweep * _group_count(classes.size) < rival * classes.size


def _in_lanes(
    design: Design, classes: OneVsRest, rival: float, runs: list[LinearRun], team: Team
) -> None:
    starts: list[Floats | None] = [None] * len(runs)
    if all(run.w is not None and run.beta is not None for run in runs):
        ws = np.array([run.answer()[0] for run in runs])
        betas = [classes.one(run.number).feasible(run.answer()[1]) for run in runs]
        values, combined = multiply_wide(design, ws), combine_wide(design, betas)
        for lane, run in enumerate(runs):
            problem, w, f = classes.one(run.number), ws[lane], np.ascontiguousarray(values[lane])
            run.offer(
                w, betas[lane], bounds_from(design, problem, w, betas[lane], f, combined[lane])
            )
            starts[lane] = _dual_start(problem, run)
    numbers = np.array([run.number for run in runs])
    descend(LaneDescent(design, classes, numbers, starts), design, runs, rival, team)


def _dual_start(problem: LinearProblem | CrammerSinger, run: LinearRun) -> Floats:
    """The multiple of β at which the dual was taken: after a fall in C, all of it is far worse."""
    beta = run.answer()[1]
    linear = problem.linear_term(beta)
    return beta * (min(1.0, 2 * run.bounds.dual / linear) if linear > 0 else 0.0)


def _alone(
    design: Design,
    problems: OneVsRest | Regression,
    rival: float,
    runs: list[LinearRun],
    team: Team,
) -> None:
    """Coordinate descent if it may beat `rival`, the cost of Newton's method; then that."""
    (run,) = runs
    problem = problems.one(run.number)
    if run.beta is not None:
        run.beta = problem.feasible(run.beta)
    beta, judge = _or_zeros(run.beta, design.rows.n_rows), partial(bounds_at, design, problem)
    if run.w is not None and not run.is_checked:
        run.offer(run.w, beta, judge(run.w, beta))
    if problem.form.is_l1 and not run.is_done:
        w = _start(run, np.zeros(design.width), beta, judge)
        descend_l1(ProximalNewton(design, problem, w, team), design, run, team)
    elif (
        _fewest_sweeps(problem.form)
        * design.rows.n_rows
        * sweep_cost(design, dual_entry_cost(design.rows))
        < rival
        and not run.is_done
    ):
        start = _dual_start(problem, run) if run.is_checked else beta
        descend(DualDescent(design, problem, start), design, runs, rival, team)
    if run.wants_more(team):
        beta = _or_zeros(run.beta, design.rows.n_rows)
        w = _start(run, np.zeros(design.width), beta, judge)
        method: NewtonSteps = (L1Interior if problem.form.is_l1 else Newton)(
            design, problem, w, beta, team
        )
        least_margin = partial(_least_margin, design, problem) if problem.form.is_hinge else None
        by_newton(method, judge, least_margin, run, team)


def _jointly(design: Design, joint: CrammerSinger, run: LinearRun, team: Team) -> None:
    n_rows, n_classes = design.rows.n_rows, len(joint.own)
    beta = np.zeros((n_rows, n_classes)) if run.beta is None else joint.feasible(run.beta)
    judge = partial(joint_bounds, design, joint)
    if run.w is not None:
        run.offer(run.w, beta, judge(run.w, beta))
    *direct, each = system_costs(design, n_classes, min(n_rows, design.width * n_classes))
    step = min(*direct, _ITERATIONS * each) + system_costs(design, n_classes, 3 * n_rows)[2]
    sweep = n_rows * sweep_cost(design, joint_entry_cost(design, joint))
    is_exact = run.settings.polish and design.width * n_classes <= SMALL
    if _FEWEST_SWEEPS * sweep < _KINKED_STEPS * step and not (is_exact or run.is_done):
        start = _dual_start(joint, run) if run.is_checked else beta
        descend(JointDescent(design, joint, start), design, [run], 2 * _KINKED_STEPS * step, team)
    if run.wants_more(team):
        beta = beta if run.beta is None or not run.is_checked else run.beta
        w = _start(run, np.zeros((design.width, n_classes)), beta, judge)
        method = JointNewton(design, joint, w, beta, team)
        by_newton(method, judge, partial(_least_lead, design, joint), run, team)


def _start(run: LinearRun, zeros: Floats, beta: Floats, judge: Judge) -> Floats:
    """Coordinate descent on the dual can leave a w that is far worse than none."""
    return run.w if run.w is not None and run.bounds.primal < judge(zeros, beta).primal else zeros


def _least_margin(design: Design, problem: LinearProblem, w: Floats, beta: Floats) -> float:
    """Among the rows that should have no slack."""
    margins = problem.target * design.values(w) - 4 * design.error_norms * reach_of(design, w)
    is_clear = np.abs(beta) < problem.cost * (1 - 1e-9)
    return float(margins[is_clear].min(initial=1.0))


def _least_lead(design: Design, joint: CrammerSinger, w: Floats, beta: Floats) -> float:
    residual, own = residuals_of(design, joint, w), (np.arange(len(beta)), joint.codes)
    residual[own] = np.inf
    margins = 1 + residual.min(axis=1) - 4 * joint_errors(design, w)
    return float(margins[beta[own] < joint.cost * (1 - 1e-9)].min(initial=1.0))


def _or_zeros(beta: Floats | None, n_rows: int) -> Floats:
    return np.zeros(n_rows) if beta is None else beta
