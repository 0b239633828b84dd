"""Judging answers that were found elsewhere, by the rule that judges our own."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._backends.protocol import Backend
from dualsvm._kernels.matrix import Products
from dualsvm._qp.feasibility import feasible
from dualsvm._qp.gap import FINEST_TOLERANCE, RESIDUALS, RoundOff, find_residuals
from dualsvm._qp.kkt import extremes_of
from dualsvm._qp.problems import Problems, Variables
from dualsvm._qp.state import Settings, State
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import UNKNOWN_CONVEXITY
from dualsvm._solvers.solutions import results_from
from dualsvm._solvers.stopping import NEAR_ROUND_OFF, OPTIMAL, SUBOPTIMAL

# A solver that works in each precision can miss feasibility by these shares of Σ|β|.
_FLOAT32_INFEASIBILITY = 1e-5
_FLOAT64_INFEASIBILITY = 1e-12
_NO_ROW_ERRORS = np.empty(0)


class InfeasibleError(ValueError):
    """The multipliers cannot be those of these problems."""


def audit(backend: Backend, problems: Problems, tol: float) -> NDArray[Any]:
    """The results of the problems' starts, with any equality multipliers that they prescribe.

    A start may be slightly infeasible. The primal bound is still its own, and the dual bound and
    the violation are those of the nearest feasible point.
    """
    beta = problems.start
    starts = problems.variable_starts
    repaired = nearest_feasible(problems, backend.round_off.norm_bounds)
    moves = ragged.sums(np.abs(repaired - beta), starts)
    sizes = ragged.sums(np.abs(beta), starts)
    if not (moves <= _FLOAT32_INFEASIBILITY * sizes).all():
        raise InfeasibleError
    found = residuals_at(backend, problems.starting_at(repaired), tol)
    moved = np.flatnonzero(moves)
    if len(moved):
        primal = found["primal"].copy()
        as_given = residuals_at(backend, problems.take(moved), tol)
        primal[moved] = np.maximum(as_given["primal"], found["dual"][moved])
        set_objectives(found, primal, found["dual"])
    results = results_of(found, tol)
    unproven = np.flatnonzero(results["status"] != OPTIMAL)
    if len(unproven) and (extended := backend.extended()):
        results[unproven] = audit(extended, problems.take(unproven), tol)
    return results


def results_of(residuals: NDArray[Any], tol: float) -> NDArray[Any]:
    """Results with the status that the residuals earn, and with convexity unknown."""
    results = results_from(residuals)
    is_optimal = residuals["relative_gap"] <= max(tol, FINEST_TOLERANCE)
    is_optimal &= residuals["kkt_violation"] <= residuals["violation_limit"]
    results["status"] = np.where(is_optimal, OPTIMAL, SUBOPTIMAL)
    results["convex"] = UNKNOWN_CONVEXITY
    return results


def set_objectives(residuals: NDArray[Any], primal: Floats, dual: Floats) -> None:
    """Put these in place of the residuals' own, with the gaps that follow from them."""
    with np.errstate(invalid="ignore"):
        gap = primal - dual
        relative_gap = gap / np.maximum(np.abs(primal), np.abs(dual))
    relative_gap[np.isnan(relative_gap)] = np.inf
    relative_gap[primal == dual] = 0.0
    residuals["primal"] = primal
    residuals["dual"] = dual
    residuals["gap"] = gap
    residuals["relative_gap"] = relative_gap


def nearest_feasible(problems: Problems, norm_bounds: Floats) -> Floats:
    """A feasible β close to the problems' start.

    If the sums of β are off by float32's round-off, then so may be the multipliers on their bounds.
    Those are snapped to their bounds first, or they would pass for free ones.
    """
    beta = problems.start
    starts = problems.variable_starts
    moves = ragged.sums(np.abs(feasible(problems, beta, norm_bounds) - beta), starts)
    is_from_float32 = moves > _FLOAT64_INFEASIBILITY * ragged.sums(np.abs(beta), starts)
    bounds = np.where(beta > 0, problems.upper, problems.lower)
    is_near = np.abs(bounds - beta) <= _FLOAT32_INFEASIBILITY * np.abs(beta)
    snapped = np.where(is_near & ragged.repeated(is_from_float32, starts), bounds, beta)
    return feasible(problems, snapped, norm_bounds)


def residuals_at(backend: Backend, problems: Problems, tol: float) -> NDArray[Any]:
    """The residuals of the problems' starts as they are, feasible or not."""
    state = State(problems, backend.round_off, Settings(tol=0.0, started=0.0), deadline=np.inf)
    products = state.list_changes(np.arange(len(problems)))
    backend.matrix.add_products(products, np.float64, backend.pool)
    variables = state.variables._replace(output=state.exact)
    masses = state.last_check.masses
    found = residuals_of(problems, variables, masses, state.round_off, _NO_ROW_ERRORS, tol)
    # A closer look at the round-off helps only where the violation is little more than that.
    is_near = found["violation"] <= NEAR_ROUND_OFF * found["round_off"]
    if backend.kernel.is_normalised and (is_near & (found["relative_gap"] > tol)).any():
        row_errors = _row_errors(backend, products)
        found = residuals_of(problems, variables, masses, state.round_off, row_errors, tol)
    return found


def residuals_of(
    problems: Problems,
    variables: Variables,
    masses: Floats,
    round_off: RoundOff,
    row_errors: Floats,
    tol: float,
) -> NDArray[Any]:
    """`find_residuals` for all the problems."""
    residuals = np.zeros(len(problems), RESIDUALS)
    find_residuals(
        variables,
        np.arange(len(problems)),
        problems.form,
        problems.constants,
        extremes_of(variables),
        masses,
        round_off,
        row_errors,
        tol,
        residuals,
    )
    return residuals


def _row_errors(backend: Backend, products: Products) -> Floats:
    """The round-off of each row's Kβ, in units of ε, for a kernel with values from 0 to 1.

    The usual estimate takes every value to be 1. This one uses the values, for two more passes.
    """

    def kernel_times(weights: Floats) -> Floats:
        out = np.zeros(len(products.out))
        backend.matrix.add_products(
            products._replace(weights=weights, out=out), np.float64, backend.pool
        )
        return out

    with np.errstate(all="ignore"):  # The weights outside the spans are not initialised.
        sizes = np.abs(products.weights)
        squares = sizes**2
    return kernel_times(sizes) + backend.round_off.value_error * np.sqrt(kernel_times(squares))


def prescribing(problems: Problems, first: Any, second: Any) -> Problems:
    """The problems with these equality multipliers prescribed for their first and second group."""
    constants = problems.constants.copy()
    constants["equality_multipliers"] = np.column_stack([first, second])
    return replace(problems, constants=constants)
