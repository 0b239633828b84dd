"""A slower and sharper check, for answers whose ordinary bounds are lost in round-off.

It sums u = Xᵀβ in extended precision, takes the dual at an exact β close by if there are large
columns, and sums the gap row by row. docs/linear.md derives the bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.linear import EXTENSION
from dualsvm._linear import gap
from dualsvm._linear.design import Design
from dualsvm._linear.gap import Bounds
from dualsvm._linear.joint import joint_bounds
from dualsvm._linear.large_columns import Balancer
from dualsvm._linear.outliers import gap_of_rows, typical_size
from dualsvm._linear.problem import CrammerSinger, LinearProblem
from dualsvm._qp.feasibility import EPSILON
from dualsvm._runtime.types import Floats, Ints

_BALANCING_ROUNDS = 2
_MOST_ROOM = 1e3  # In multiples of the median cost.
_MOST_EFFECTS = 1 << 25  # Entries of the matrix that Crammer and Singer's problem factorises.


class Combination(NamedTuple):
    """u = Xᵀβ′, to within `errors`, for some feasible β′ near β.

    β′ is β plus a sum of moves, whose amounts have a norm of at most `distance`.
    """

    values: Floats
    errors: Floats
    distance: float = 0.0


def fine_combination(design: Design, beta: Floats) -> Combination:
    values = design.combined_finely(beta)
    spread = EPSILON * (1 + math.sqrt(len(beta)) / 2) * float(np.linalg.norm(beta, axis=0).max())
    if beta.ndim == 1:
        errors = EXTENSION * spread * design.column_norms
    else:
        errors = np.outer(EXTENSION * spread * design.column_norms, np.ones(beta.shape[1]))
    return Combination(values, errors + EPSILON * np.abs(values))


def balanced_combination(
    start: Combination,
    balancer: Balancer,
    large: Ints,
    wanted: Floats,
    column_norms: Floats,
    largest_move: float,
) -> Combination | None:
    """u after the exact change that takes its `large` entries to `wanted`, if that is feasible."""
    mismatch = wanted - start.values[large]
    distance = balancer.distance(mismatch.ravel(), start.errors[large].ravel())
    if not distance < 1:
        return None
    values = start.values.copy()
    errors = (start.errors.T + distance * largest_move * column_norms).T
    errors[large] = start.errors[large] + distance * balancer.effect_norms.reshape(wanted.shape)
    is_set = balancer.is_controlled.reshape(wanted.shape)
    if is_set.ndim == 2:
        # A row of u sums to 0 over the classes, so its last entry follows from the others.
        is_set |= is_set.sum(axis=1, keepdims=True) == wanted.shape[-1] - 1
    values[large] = np.where(is_set, wanted, values[large])
    errors[large] = np.where(is_set, 0.0, errors[large])
    return Combination(values, errors, distance)


def dual_at(sums: Floats, combination: Combination, linear_change: float, is_l1: bool) -> float:
    """The dual at β′. Moves of norm 1 change its linear term by at most `linear_change`."""
    sums = sums.copy()
    sums[gap.LINEAR] -= combination.distance * linear_change
    sums[gap.QUADRATIC] *= (1 + combination.distance) ** 2
    largest = (np.abs(combination.values) + combination.errors).ravel()
    zeros = np.zeros(len(largest))
    _, dual = gap.objectives(sums, zeros, largest, zeros, is_l1)
    return float(dual)


def fine_bounds(
    design: Design, problem: LinearProblem | CrammerSinger, large: Ints, w: Floats, beta: Floats
) -> Bounds:
    """`large` lists the design's large columns."""
    if isinstance(problem, CrammerSinger):
        return _fine_joint_bounds(design, problem, large, w, beta)
    form = problem.form
    values = design.values(w)
    residual = problem.target - values
    plain = fine_combination(design, beta)
    bounds = gap.bounds_from(design, problem, w, beta, values, plain.values)

    # The ordinary bound on a row's round-off is loose where one cell dominates its column.
    value_errors = np.minimum(design.error_norms * gap.reach_of(design, w), design.errors_at(w))
    sums = np.empty(gap.N_SUMS)
    gap.sum_rows(problem, residual, beta, value_errors, 1.0, sums)
    primal, _ = gap.objectives(sums, w, plain.values, design.column_norms, form.is_l1)
    bounds = bounds.improved(primal=primal)

    combinations = [plain]
    room = _room_of(problem, beta)
    if len(large) > 0 and room.any():
        balancer = Balancer(_effects_of(design, large, room))
        wanted = _wanted(problem, w[large], plain.values[large])
        norms = design.column_norms
        if balanced := balanced_combination(plain, balancer, large, wanted, norms, room.max()):
            combinations.append(balanced)
    for combination in combinations:
        linear_change = float(room @ (np.abs(problem.target) + form.epsilon))
        bounds = bounds.improved(dual=dual_at(sums, combination, linear_change, form.is_l1))
        if not form.is_squared:
            residual_errors = value_errors + EPSILON * np.abs(residual)
            by_rows = gap_of_rows(problem, residual, beta, residual_errors)
            by_moves = combination.distance * room @ (np.abs(residual) + form.epsilon)
            by_weights = np.square(np.abs(w - combination.values) + combination.errors).sum() / 2
            bounds = bounds.improved(gap=float(by_rows + by_moves + by_weights))
    return bounds


def balanced_multipliers(
    design: Design, problem: LinearProblem | CrammerSinger, large: Ints, w: Floats, beta: Floats
) -> Floats:
    """A feasible β near this one, whose u matches w on the large columns as well as float64 can."""
    for _ in range(_BALANCING_ROUNDS if len(large) > 0 else 0):
        combined = design.combined_finely(beta)[large]
        mismatch = (_wanted(problem, w[large], combined) - combined).ravel()
        changed = beta.copy()
        if isinstance(problem, CrammerSinger):
            moves = _transfers_of(design, problem, large, beta)
            if moves is None:
                break
            amounts = Balancer(moves.effects).amounts(mismatch)
            np.add.at(changed, (moves.rows, moves.receivers), moves.room * amounts)
            np.subtract.at(changed, (moves.rows, moves.givers), moves.room * amounts)
        else:
            room = _room_of(problem, beta)
            if not room.any():
                break
            amounts = Balancer(_effects_of(design, large, room)).amounts(mismatch)
            changed[room > 0] += room[room > 0] * amounts
        if not np.abs(amounts).max() < 1:
            break
        beta = problem.feasible(changed)
    return beta


def _wanted(problem: LinearProblem | CrammerSinger, w: Floats, combined: Floats) -> Floats:
    """The penalty's gradient at w, which u equals at the optimum."""
    if isinstance(problem, CrammerSinger):
        return np.asarray(w - w.mean(axis=1, keepdims=True))
    if problem.form.is_l1:
        return np.where(w != 0, np.sign(w), combined.clip(-1, 1))
    return w


def _room_of(problem: LinearProblem, beta: Floats) -> Floats:
    """How far each multiplier can move both ways, within its limits and keeping its sign."""
    room = np.abs(beta)
    if not problem.form.is_squared:
        room = np.minimum(room, problem.cost - room).clip(0)
    elif not problem.form.is_hinge:
        return room
    # The bound charges for the largest move, so heavy rows get no more room than ordinary ones.
    return np.minimum(room, _MOST_ROOM * typical_size(problem.cost))


def _effects_of(design: Design, large: Ints, room: Floats) -> Floats:
    rows = np.flatnonzero(room)
    return room[rows, None] * design.dense_columns(large, rows)


class _Transfers(NamedTuple):
    """The moves of Crammer and Singer's β, each from one class of a row to another."""

    rows: Ints
    givers: Ints
    receivers: Ints
    room: Floats
    effects: Floats


def _transfers_of(
    design: Design, joint: CrammerSinger, large: Ints, beta: Floats
) -> _Transfers | None:
    """Each row's class that is furthest from its bound trades with its other free classes."""
    n_rows, n_classes = beta.shape
    every_row = np.arange(n_rows)
    distances = -beta
    distances[every_row, joint.codes] += joint.cost
    furthest = distances.argmax(axis=1)
    distances[every_row, furthest] = 0
    rows, receivers = np.nonzero(distances > 0)
    if not 0 < len(rows) * len(large) * n_classes <= _MOST_EFFECTS:
        return None
    givers = furthest[rows]
    room = distances[rows, receivers] / n_classes
    block = room[:, None] * design.dense_columns(large, rows)
    effects = np.zeros((len(rows), len(large), n_classes))
    effects[np.arange(len(rows)), :, receivers] = block
    effects[np.arange(len(rows)), :, givers] = -block
    return _Transfers(rows, givers, receivers, room, effects.reshape(len(rows), -1))


def _fine_joint_bounds(
    design: Design, joint: CrammerSinger, large: Ints, w: Floats, beta: Floats
) -> Bounds:
    # In float64 a row's multipliers sum to 0 only roughly, which a large column would magnify.
    remainders = np.zeros(beta.shape)
    remainders[joint.own_entries] = [-math.fsum(row) for row in beta.tolist()]
    plain = fine_combination(design, beta)
    plain = plain._replace(values=plain.values + design.transposed_times(remainders))
    sums = np.zeros(gap.N_SUMS)
    sums[gap.COUNT] = len(beta)
    sums[gap.LINEAR] = sums[gap.LINEAR_SIZE] = joint.linear_term(beta)
    bounds = joint_bounds(design, joint, w, beta)
    bounds = bounds.improved(dual=dual_at(sums, plain, 0.0, is_l1=False))
    if moves := _transfers_of(design, joint, large, beta):
        wanted = _wanted(joint, w[large], plain.values[large])
        largest_move = moves.room.max() * math.sqrt(beta.shape[1])
        balanced = balanced_combination(
            plain, Balancer(moves.effects), large, wanted, design.column_norms, largest_move
        )
        if balanced:
            bounds = bounds.improved(dual=dual_at(sums, balanced, moves.room.sum(), is_l1=False))
    return bounds
