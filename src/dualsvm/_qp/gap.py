"""The certificate's numbers, from β and a float64 Kβ. docs/mathematics.md derives each.

Every number is found twice: as computed, and with each gradient moved by its round-off in the
direction that hurts. The second is reported unless the two agree to the finest tolerance.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._qp.feasibility import EPSILON, shortfall_of
from dualsvm._qp.kkt import equality_multiplier, violation_of
from dualsvm._qp.problems import (
    BOUNDARY,
    MARGIN,
    NU_MARGIN,
    TUBE,
    ConstantsRecords,
    Form,
    Variables,
    gradient_of,
    one,
    row_of,
    weight_of,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, Floats1D, Floats3D, Ints1D, Writable

FINEST_TOLERANCE = 1e-12
_LEAST_UNIT = 1e-150  # its square must not underflow
_ROOM = 4  # round-offs, that a one-class boundary leaves for the sums of other predictors
_INFINITE_BOUND_ROOM = 4  # round-offs, within which a residual counts as 0 against C = inf
# The violation has the unit of f. Where f typically varies by more than this, `tol` applies to the
# violation in proportion, since float64 could not resolve the absolute amount.
LARGEST_PLAIN_SPREAD = 1e6
_RESOLVABLE = 64  # round-offs: a violation that is scaled down need not go below this

RESIDUALS = np.dtype(
    [
        # In the QP's own scale.
        ("equality_multipliers", np.float64, 2),
        ("violation", np.float64),
        ("free_spread", np.float64),  # the violation among the free variables
        ("round_off", np.float64),  # of the gradients that set the violation
        ("objective", np.float64),  # the dual, as computed
        ("objective_error", np.float64),
        ("quadratic", np.float64),  # βᵀKβ
        ("weight", np.float64),  # Σ|β|, by row
        ("unit", np.float64),  # the size of f's 1 in the gradient; 0 if lost in round-off
        ("violation_limit", np.float64),  # the largest `kkt_violation` that meets the tolerance
        ("stretch", np.float64),  # the answer is β and b times this; see `_try_stretching`
        # As the certificate reports them.
        ("primal", np.float64),
        ("dual", np.float64),
        ("gap", np.float64),
        ("relative_gap", np.float64),
        ("kkt_violation", np.float64),
    ]
)
ResidualsRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(RESIDUALS, 1)]


class RoundOff(NamedTuple):
    """What sizes the errors in Kβ."""

    norm_bounds: Floats1D  # by row of the data
    value_error: float
    asymmetry: float
    origin_norm: float  # of the point that the linear kernel's rows were moved by
    extension: float = 1.0  # of the precision in which w was summed: its ε over that of float64


class _Errors(NamedTuple):
    """A gradient's round-off is ε (a × `per_norm` + |t| + `shared`), for a row of norm bound a.

    `by_row`, unless it is empty, takes the place of the first term.
    """

    norm_bounds: Floats
    per_norm: float
    shared: float
    by_row: Floats


@compiled
def find_residuals(
    every: Variables,
    numbers: Ints1D,
    form: Form,
    constants: ConstantsRecords,
    extremes: Floats3D,
    masses: Floats1D,
    round_off: RoundOff,
    row_errors: Floats1D,
    tol: float,
    residuals: Writable[ResidualsRecords],
) -> None:
    """`masses` are Σ a|β|, over all the terms that were summed into Kβ.

    `row_errors` is empty, or has the error of each row's Kβ in units of ε. It then replaces the
    estimate from the norm bounds.
    """
    for p in numbers:
        variables, found = one(every, p), residuals[p]
        quadratic = weight = squares = largest = 0.0
        n_vectors = 0
        for row in range(len(variables.rows)):
            own, norm = weight_of(variables, row), round_off.norm_bounds[variables.rows[row]]
            quadratic, weight = quadratic + own * variables.output[row], weight + abs(own)
            squares += (own * norm / masses[p]) ** 2 if own * norm else 0.0
            n_vectors, largest = n_vectors + (own != 0), max(largest, norm * (own != 0))
        found.quadratic, found.weight, found.violation = (
            quadratic,
            weight,
            violation_of(extremes[p]),
        )
        # Values err independently, so their errors add in quadrature (Higham and Mary, 2019).
        per_norm = in_float64 = masses[p] * (1 + round_off.value_error * math.sqrt(squares))
        rounding_of_beta = masses[p] * math.sqrt(squares) / 2
        if round_off.extension < 1:  # what is left is the rounding of w, of moved rows and of β / ρ
            is_rounded = form.kind == NU_MARGIN or round_off.origin_norm > 0
            per_norm = round_off.extension * per_norm + (rounding_of_beta if is_rounded else 0.0)
            per_norm += round_off.value_error * math.sqrt(abs(quadratic))
        reach = largest if form.kind == BOUNDARY else math.sqrt(abs(quadratic))
        shared = round_off.origin_norm * reach
        by_row = row_errors[every.starts[p] : every.starts[p + 1]]

        chosen = found.equality_multipliers
        for group in range(2):
            chosen[group] = equality_multiplier(extremes[p, min(group, every.n_groups - 1)])
        if form.kind == BOUNDARY:  # predictors sum in float64, whatever this check did
            theirs = _Errors(round_off.norm_bounds, max(per_norm, in_float64), shared, by_row)
            inside = _boundary(variables, theirs, n_vectors, round_off.asymmetry * weight)
            chosen[0] = chosen[1] = max(chosen[0], inside)
        if form.kind == TUBE:  # a tube's width is not negative, and b is what float64 can hold
            middle, half_width = (chosen[0] + chosen[1]) / 2, max(0.0, chosen[0] - chosen[1]) / 2
            middle = (middle + constants[p].level) - constants[p].level
            chosen[0], chosen[1] = middle + half_width, middle - half_width
        is_prescribed = not math.isnan(constants[p].equality_multipliers[0])
        if is_prescribed:
            for group in range(2):
                chosen[group] = constants[p].equality_multipliers[group]

        shared += max(abs(chosen[0]), abs(chosen[1]))
        errors = _Errors(round_off.norm_bounds, per_norm, shared, by_row)
        violation = _bound_violation(variables, errors, found)
        found.unit = form.unit
        if form.kind == NU_MARGIN:
            margin = (chosen[1] - chosen[0]) / 2
            found.unit = margin if margin > max(4 * found.round_off, _LEAST_UNIT) else 0.0
        is_close = violation - found.violation <= FINEST_TOLERANCE * found.unit
        found.kkt_violation = (found.violation if is_close else violation) / found.unit
        found.kkt_violation = found.kkt_violation if found.unit else np.inf
        _find_objectives(variables, form, constants[p].totals, errors, found)

        scale = constants[p].violation_scale
        if form.kind == BOUNDARY:
            scale = max(scale, _typical_residual(variables, chosen[0]) / LARGEST_PLAIN_SPREAD)
        tolerance = max(tol, FINEST_TOLERANCE)
        resolvable = min(tolerance, _RESOLVABLE * found.round_off)
        found.violation_limit = max(tolerance * scale, resolvable)

        found.stretch = 1.0
        if form.kind == MARGIN and not is_prescribed and found.relative_gap > FINEST_TOLERANCE:
            stretched = _Errors(round_off.norm_bounds, per_norm + rounding_of_beta, shared, by_row)
            _try_stretching(variables, stretched, found)


@helper
def objective_scale(form: Form, unit: float) -> float:
    return 1 / form.unit if form.kind != NU_MARGIN else 1 / unit**2 if unit else 1.0


@helper
def _error_of(variables: Variables, errors: _Errors, v: int) -> float:
    row = row_of(variables, v)
    if len(errors.by_row):
        in_output = errors.by_row[row]
    else:
        in_output = errors.norm_bounds[variables.rows[row]] * errors.per_norm
    return EPSILON * (in_output + abs(variables.target[v]) + errors.shared)


@helper
def _typical_residual(variables: Variables, b: float) -> float:
    """The geometric mean of 1 + |f|, which a few distant rows hardly move."""
    logarithms = 0.0
    for v in range(len(variables.beta)):
        logarithms += math.log1p(abs(gradient_of(variables, v) - b))
    return math.exp(logarithms / len(variables.beta))


@helper
def _boundary(variables: Variables, errors: _Errors, n_vectors: int, asymmetry: float) -> float:
    """The least b that leaves every row below its upper bound inside, for any predictor."""
    least = -np.inf
    for v in range(len(variables.beta)):
        if variables.beta[v] < variables.upper[v]:
            summing = n_vectors * EPSILON / 2 * abs(variables.output[v])
            room = _ROOM * _error_of(variables, errors, v) + summing + asymmetry
            least = max(least, gradient_of(variables, v) + room)
    return least


@helper
def _bound_violation(variables: Variables, errors: _Errors, found: Any) -> float:
    """The largest violation that round-off could hide. Also notes that round-off."""
    worst, found.round_off, found.free_spread = -np.inf, 0.0, 0.0
    for group in range(variables.n_groups):
        # Each variable meets those before it, so that none is paired with itself.
        high = free_high = -np.inf
        low = free_low = np.inf
        high_error = low_error = 0.0
        for v in range(len(variables.beta)):
            rises = (variables.group[v] == group) & (variables.beta[v] < variables.upper[v])
            falls = (variables.group[v] == group) & (variables.beta[v] > variables.lower[v])
            gradient, error = gradient_of(variables, v), _error_of(variables, errors, v)
            if rises & (gradient + error - low > worst):
                worst, found.round_off = gradient + error - low, (error + low_error) / 2
            if falls & (high - (gradient - error) > worst):
                worst, found.round_off = high - (gradient - error), (error + high_error) / 2
            if rises & (gradient + error > high):
                high, high_error = gradient + error, error
            if falls & (gradient - error < low):
                low, low_error = gradient - error, error
            if rises & falls:
                free_high, free_low = max(free_high, gradient), min(free_low, gradient)
        found.free_spread = max(found.free_spread, free_high - free_low)
        if worst == -np.inf:
            found.round_off = max(found.round_off, high_error, low_error)
    return max(worst, 0.0)


@helper
def _find_objectives(
    variables: Variables, form: Form, totals: Floats, errors: _Errors, found: Any
) -> None:
    linear = gap = widest_gap = error_sum = 0.0
    margin = least_margin = np.inf
    is_hard = False
    for v in range(len(variables.beta)):
        beta, target, row = variables.beta[v], variables.target[v], row_of(variables, v)
        up, down = variables.upper[v] - beta, variables.lower[v] - beta
        if up == down:
            continue
        error, b = _error_of(variables, errors, v), found.equality_multipliers[variables.group[v]]
        residual = gradient_of(variables, v) - b
        linear += target * beta
        error_sum += (
            EPSILON * abs(target * beta) + (v == row) * abs(weight_of(variables, row)) * error
        )
        is_hard |= up - down == np.inf
        own_margin = target * (variables.output[row] + b)
        margin, least_margin = min(margin, own_margin), min(least_margin, own_margin - error)
        if (
            form.kind == TUBE
            and up - down == np.inf
            and abs(residual) <= _INFINITE_BOUND_ROOM * error
        ):
            continue
        gap += _gap_term(up, down, residual, 0.0)
        widest_gap += _gap_term(up, down, residual, error)
    dual, dual_error = linear - found.quadratic / 2, error_sum / 2
    for group in range(variables.n_groups):  # the bound needs Σβ to be what it should
        shortfall = shortfall_of(variables, group, totals[group])[0]
        dual_error += abs(shortfall * found.equality_multipliers[group])
    primal, highest = dual + gap, dual + widest_gap + dual_error
    # With C = inf any slack costs infinitely much, but (w, b) over the least margin has none.
    if form.kind == MARGIN and is_hard and found.quadratic >= 0:
        if margin > 0:
            primal = min(primal, max(dual, found.quadratic / (2 * margin**2)))
        if least_margin > 0:
            highest = min(highest, (found.quadratic + error_sum) / (2 * least_margin**2))
    found.objective, found.objective_error = dual, dual_error
    widening = (highest - primal if highest > primal else 0.0) + dual_error
    if not widening <= FINEST_TOLERANCE * abs(dual):
        primal, dual = max(primal, highest), dual - dual_error
    scale = objective_scale(form, found.unit)
    primal, dual = found.primal, found.dual = primal * scale, dual * scale
    found.gap, size = primal - dual, max(abs(primal), abs(dual))
    found.relative_gap = (
        0.0 if primal == dual else (primal - dual) / size if size < np.inf else np.inf
    )


@helper
def _try_stretching(variables: Variables, errors: _Errors, found: Any) -> None:
    """Describe β and b times a factor just above 1, if that is a better answer.

    Before the optimum is reached, the free rows scatter on both sides of the margin, and a large C
    charges dearly for those inside it. If no row is far inside, a factor that moves them all out
    leaves no slack, and costs only a little more ‖w‖². No multiplier may reach its bound.
    """
    b = found.equality_multipliers[0]
    least_margin = np.inf
    most_stretch = np.inf
    alpha_sum = 0.0
    error_sum = 0.0
    # For each class, the largest margin of a support vector, as computed and with its round-off.
    positive = negative = positive_at_worst = negative_at_worst = -np.inf
    for v in range(len(variables.beta)):
        alpha = abs(variables.beta[v])
        bound = variables.upper[v] - variables.lower[v]
        if bound == 0:
            continue
        error = _error_of(variables, errors, v)
        margin = variables.target[v] * (variables.output[v] + b)
        least_margin = min(least_margin, margin - 2 * error)
        if alpha == 0:
            continue
        if alpha == bound:
            return
        most_stretch = min(most_stretch, bound / alpha)
        alpha_sum += alpha
        error_sum += alpha * error
        if variables.target[v] > 0:
            positive = max(positive, margin)
            positive_at_worst = max(positive_at_worst, margin + error)
        else:
            negative = max(negative, margin)
            negative_at_worst = max(negative_at_worst, margin + error)
    if not (found.quadratic > 0 and 0 < least_margin < 1):
        return
    stretch = 1 / least_margin
    if not stretch * (1 + _ROOM * EPSILON) < most_stretch:
        return

    # Every margin is now at least 1, so only the support vectors beyond it violate a condition.
    violation = stretch * (positive + negative) - 2
    widest_violation = stretch * (positive_at_worst + negative_at_worst) - 2
    if widest_violation - violation > FINEST_TOLERANCE:
        violation = widest_violation
    primal = stretch**2 * (found.quadratic + error_sum) / 2
    dual = stretch * alpha_sum - primal - found.objective_error
    relative_gap = (primal - dual) / max(primal, abs(dual))
    if not max(relative_gap, violation) < max(found.relative_gap, found.kkt_violation):
        return
    found.stretch = stretch
    found.primal = primal
    found.dual = dual
    found.gap = primal - dual
    found.relative_gap = relative_gap
    found.kkt_violation = violation
    found.quadratic *= stretch**2
    for group in range(2):
        found.equality_multipliers[group] *= stretch


@helper
def _gap_term(up: float, down: float, residual: float, error: float) -> float:
    """A variable's share of the gap, at worst. Its room to move may be infinite."""
    rising, falling = residual + error, residual - error
    return max(up * rising if rising > 0 else 0.0, down * falling if falling < 0 else 0.0)
