"""Estimates of what each method would cost, from which the plan chooses. All are nanoseconds."""

import math

from dualsvm._kernels.costs import SMALL
from dualsvm._linear.descent import sweep_cost
from dualsvm._linear.design import Design
from dualsvm._linear.joint import joint_entry_cost
from dualsvm._linear.joint_newton import system_costs
from dualsvm._linear.lane_descent import LANES, lane_entry_cost, suits_lanes
from dualsvm._linear.problem import (
    CrammerSinger,
    LinearForm,
    LinearProblems,
    ManyTargets,
    ParallelProblems,
    Regression,
)
from dualsvm._linear.systems import MOST_ITERATIONS, direct_costs, is_small, iteration_cost
from dualsvm._plan import LinearShape
from dualsvm._qp.sweeps import dual_entry_cost

# The steps that Newton's method usually takes under a squared loss, and under the others.
_SMOOTH_STEPS = 5
_KINKED_STEPS = 40
_ITERATIONS = 30  # Conjugate gradients take so many in a Newton step, where C |x|² is about 1.
_FEWEST_SWEEPS = 12  # Coordinate descent usually takes so many under a squared loss,
_KINK_FACTOR = 5  # and so many times more under the others.
_EASY_STIFFNESS = 10  # Up to this C |x|², the sweeps hardly depend on it.


def linear_shape(
    design: Design, problems: LinearProblems, n_problems: int, polish: bool, suits_descent: bool
) -> LinearShape:
    """The shape of `n_problems` of these problems."""
    lanes_cost = math.inf
    if isinstance(problems, CrammerSinger):
        is_small_system = design.width * problems.n_functions <= SMALL
        newton_cost = _joint_newton_cost(design, problems)
        row_cost = sweep_cost(design, joint_entry_cost(design, problems))
        descent_cost = _FEWEST_SWEEPS * design.rows.n_rows * row_cost
    else:
        is_small_system = is_small(design)
        newton_cost = _newton_cost(design, problems)
        descent_cost = _descent_cost(design, problems.form, dual_entry_cost(design.rows))
        if design.rows.n_rows > 10 * design.width:
            # Only the loss's ridge then curves the dual, so the sweeps grow with C.
            descent_cost *= max(1.0, _stiffness(design, problems) / _EASY_STIFFNESS)
        are_many = n_problems >= 3 and not problems.form.is_l1
        if are_many and not isinstance(problems, Regression) and suits_lanes(design, problems):
            group_cost = _descent_cost(design, problems.form, lane_entry_cost(design))
            lanes_cost = group_cost * lane_group_count(n_problems) / n_problems
    return LinearShape(
        n_entries=len(design.rows.values),
        is_joint=isinstance(problems, CrammerSinger),
        is_l1=not isinstance(problems, CrammerSinger) and problems.form.is_l1,
        is_small=is_small_system,
        polish=polish,
        suits_descent=suits_descent,
        newton_cost=newton_cost,
        descent_cost=descent_cost,
        lanes_cost=lanes_cost,
    )


def lane_group_count(n_problems: int) -> int:
    """An even number, so that two threads share it. It must not depend on the threads' number."""
    return 1 if n_problems < 6 else 2 * math.ceil(n_problems / (2 * LANES))


def _stiffness(design: Design, problems: ParallelProblems | Regression) -> float:
    """1 + C |x|², for an average row."""
    cost = problems.cost if isinstance(problems, Regression | ManyTargets) else problems.own.mean()
    return float(1 + cost * (problems.weights @ design.squared_lengths) / design.rows.n_rows)


def _newton_cost(design: Design, problems: ParallelProblems | Regression) -> float:
    """Roughly what Newton's method takes for one problem."""
    n_rows = design.rows.n_rows
    stiffness = _stiffness(design, problems)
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


def _descent_cost(design: Design, form: LinearForm, entry_cost: float) -> float:
    """What coordinate descent takes if all goes well."""
    n_sweeps = _FEWEST_SWEEPS if form.is_squared else _FEWEST_SWEEPS * _KINK_FACTOR
    return n_sweeps * design.rows.n_rows * sweep_cost(design, entry_cost)


def _joint_newton_cost(design: Design, joint: CrammerSinger) -> float:
    n_rows = design.rows.n_rows
    n_classes = joint.n_functions
    n_free = min(n_rows, design.width * n_classes)
    by_columns, by_rows, by_iteration = system_costs(design, n_classes, n_free)
    _, _, gradient_cost = system_costs(design, n_classes, 3 * n_rows)
    return _KINKED_STEPS * (min(by_columns, by_rows, _ITERATIONS * by_iteration) + gradient_cost)
