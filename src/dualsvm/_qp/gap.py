"""The certificate's numbers, from β and a float64 Kβ. docs/mathematics.md derives each.

Every number is found twice: as computed, and *at worst*, with each gradient moved by its round-off
in the direction that hurts. The second is reported unless the two agree to the finest tolerance.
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
    row_of,
    variables_of,
    weight_of,
)
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, Floats1D, Floats3D, Ints1D, Writable

FINEST_TOLERANCE = 1e-12
_LEAST_UNIT = 1e-150  # The unit's square must not underflow.
# The violation has the unit of f. Where f typically varies by more than this, `tol` applies to the
# violation in proportion, since float64 could not resolve the absolute amount.
LARGEST_PLAIN_SPREAD = 1e6

# These three are multiples of the round-off.
_ROOM = 4  # A one-class boundary leaves this much for the sums of other predictors.
_INFINITE_BOUND_ROOM = 4  # In regression with C = inf, a smaller residual counts as 0.
_RESOLVABLE = 64  # A limit on the violation is never scaled down below this.

RESIDUALS = np.dtype(
    [
        # These are in the QP's own scale.
        ("equality_multipliers", np.float64, 2),
        ("violation", np.float64),
        ("free_spread", np.float64),  # The violation among the free variables.
        ("round_off", np.float64),  # That of the gradients which set the violation.
        ("objective", np.float64),  # The dual objective, as computed.
        ("objective_error", np.float64),
        ("quadratic", np.float64),  # βᵀKβ
        ("weight", np.float64),  # Σ|β|, with each row's variables added up first.
        ("unit", np.float64),  # The gradient that stands for f = 1, or 0 if lost in round-off.
        ("violation_limit", np.float64),  # The largest `kkt_violation` that meets the tolerance.
        ("stretch", np.float64),  # The answer is β and b times this; see `_try_stretching`.
        # These are as the certificate reports them.
        ("primal", np.float64),
        ("dual", np.float64),
        ("gap", np.float64),
        ("relative_gap", np.float64),
        ("kkt_violation", np.float64),
    ]
)
ResidualsRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(RESIDUALS, 1)]


class RoundOff(NamedTuple):
    """What sets the size of the errors in Kβ."""

    norm_bounds: Floats1D  # For each row of the data, an a with |K[i, j]| ≤ a[i] a[j].
    value_error: float  # This and `asymmetry` are the matrix's `Accuracy`.
    asymmetry: float
    origin_norm: float  # The length of the shift that was subtracted from the linear kernel's rows.
    extension: float = 1.0  # The ε of the precision in which w was summed, over that of float64.


class _Errors(NamedTuple):
    """A gradient's round-off is ε (a × `per_norm` + |t| + `shared`), for a row of norm bound a.

    `by_row`, unless it is empty, takes the place of the first term.
    """

    norm_bounds: Floats
    per_norm: float
    shared: float
    by_row: Floats


class _Sums(NamedTuple):
    """Sums over one problem's support vectors, where a is a row's norm bound."""

    quadratic: float  # βᵀKβ
    weight: float  # Σ|β|
    squared_shares: float  # Σ (a β / mass)²
    largest_norm: float
    n_vectors: int


@compiled
def find_residuals(
    all_variables: Variables,
    indices: Ints1D,
    form: Form,
    constants: ConstantsRecords,
    extremes: Floats3D,
    masses: Floats1D,
    round_off: RoundOff,
    row_errors: Floats1D,
    tol: float,
    residuals: Writable[ResidualsRecords],
) -> None:
    """Write the `residuals` of the problems at `indices`.

    `constants`, `extremes`, `masses` and `residuals` have an entry for each problem. A mass is
    Σ a|β| over all the terms that were summed into Kβ.

    `row_errors` is empty, or (n_rows,) with the error of each row's Kβ in units of ε. It then
    replaces the estimate from the norm bounds.
    """
    norm_bounds = round_off.norm_bounds
    for p in indices:
        variables = variables_of(all_variables, p)
        found = residuals[p]
        sums = _sum_over_vectors(variables, norm_bounds, masses[p])
        found.quadratic = sums.quadratic
        found.weight = sums.weight
        found.violation = violation_of(extremes[p])

        # Values err independently, so their errors add in quadrature (Higham and Mary, 2019).
        float64_error = masses[p] * (1 + round_off.value_error * math.sqrt(sums.squared_shares))
        rounding_of_beta = masses[p] * math.sqrt(sums.squared_shares) / 2
        w_norm = math.sqrt(abs(sums.quadratic))
        per_norm = float64_error
        if round_off.extension < 1:
            # With w summed in extended precision, what remains is the rounding of w itself, of
            # rows that were shifted, and of β / ρ.
            per_norm = round_off.extension * float64_error
            if form.kind == NU_MARGIN or round_off.origin_norm > 0:
                per_norm += rounding_of_beta
            per_norm += round_off.value_error * w_norm
        shared = round_off.origin_norm * (sums.largest_norm if form.kind == BOUNDARY else w_norm)
        by_row = row_errors[all_variables.starts[p] : all_variables.starts[p + 1]]

        multipliers = found.equality_multipliers
        is_prescribed = not math.isnan(constants[p].equality_multipliers[0])
        if is_prescribed:
            multipliers[0] = constants[p].equality_multipliers[0]
            multipliers[1] = constants[p].equality_multipliers[1]
        else:
            multipliers[0] = equality_multiplier(extremes[p, 0])
            multipliers[1] = equality_multiplier(extremes[p, -1])
            if form.kind == BOUNDARY:
                # Predictors sum in float64, even where this check was more precise.
                predictor_errors = _Errors(
                    norm_bounds, max(per_norm, float64_error), shared, by_row
                )
                asymmetry = round_off.asymmetry * sums.weight
                boundary = _boundary(variables, predictor_errors, sums.n_vectors, asymmetry)
                multipliers[:] = max(multipliers[0], boundary)
            elif form.kind == TUBE:
                _make_tube_representable(multipliers, constants[p].level)

        shared += max(abs(multipliers[0]), abs(multipliers[1]))
        errors = _Errors(norm_bounds, per_norm, shared, by_row)
        _find_kkt_violation(variables, form, errors, found)
        _find_objectives(variables, form, constants[p].totals, errors, found)
        _find_violation_limit(variables, form, constants[p].violation_scale, tol, found)

        found.stretch = 1.0
        if form.kind == MARGIN and not is_prescribed and found.relative_gap > FINEST_TOLERANCE:
            stretched_errors = _Errors(norm_bounds, per_norm + rounding_of_beta, shared, by_row)
            _try_stretching(variables, stretched_errors, found)


@helper
def objective_scale(form: Form, unit: float) -> float:
    """The factor from the QP's objectives to those that the estimator reports."""
    if form.kind != NU_MARGIN:
        return 1 / form.unit
    return 1 / unit**2 if unit else 1.0


@helper
def _sum_over_vectors(variables: Variables, norm_bounds: Floats, mass: float) -> _Sums:
    quadratic = 0.0
    total_weight = 0.0
    squared_shares = 0.0
    largest_norm = 0.0
    n_vectors = 0
    for row in range(len(variables.rows)):
        weight = weight_of(variables, row)
        norm = norm_bounds[variables.rows[row]]
        quadratic += weight * variables.output[row]
        total_weight += abs(weight)
        if weight * norm != 0:  # Otherwise the mass may be 0.
            squared_shares += (weight * norm / mass) ** 2
        if weight != 0:
            largest_norm = max(largest_norm, norm)
            n_vectors += 1
    return _Sums(quadratic, total_weight, squared_shares, largest_norm, n_vectors)


@helper
def _error_of(variables: Variables, errors: _Errors, v: int) -> float:
    """The round-off of variable v's gradient."""
    row = row_of(variables, v)
    if len(errors.by_row):
        in_output = errors.by_row[row]
    else:
        in_output = errors.norm_bounds[variables.rows[row]] * errors.per_norm
    return EPSILON * (in_output + abs(variables.target[v]) + errors.shared)


@helper
def _boundary(variables: Variables, errors: _Errors, n_vectors: int, asymmetry: float) -> float:
    """The least b that leaves every row below its upper bound inside, for any predictor."""
    least = -np.inf
    for v in range(len(variables.beta)):
        if variables.beta[v] < variables.upper[v]:
            summing_error = n_vectors * EPSILON / 2 * abs(variables.output[v])
            room = _ROOM * _error_of(variables, errors, v) + summing_error + asymmetry
            least = max(least, gradient_of(variables, v) + room)
    return least


@helper
def _make_tube_representable(multipliers: Floats, level: float) -> None:
    """Change the two multipliers, which are b ± the tube's half width, to ones a model can hold.

    The width cannot be negative, and b is rounded when the model adds `level` to it.
    """
    middle = (multipliers[0] + multipliers[1]) / 2
    half_width = max(0.0, multipliers[0] - multipliers[1]) / 2
    middle = (middle + level) - level
    multipliers[0] = middle + half_width
    multipliers[1] = middle - half_width


@helper
def _find_kkt_violation(variables: Variables, form: Form, errors: _Errors, found: Any) -> None:
    """Write `kkt_violation` and its `unit`, and what `_violation_at_worst` writes."""
    at_worst = _violation_at_worst(variables, errors, found)
    found.unit = form.unit
    if form.kind == NU_MARGIN:
        margin = (found.equality_multipliers[1] - found.equality_multipliers[0]) / 2
        found.unit = margin if margin > max(4 * found.round_off, _LEAST_UNIT) else 0.0
    if found.unit == 0:
        found.kkt_violation = np.inf
    elif at_worst - found.violation <= FINEST_TOLERANCE * found.unit:
        found.kkt_violation = found.violation / found.unit
    else:
        found.kkt_violation = at_worst / found.unit


@helper
def _violation_at_worst(variables: Variables, errors: _Errors, found: Any) -> float:
    """The largest violation that round-off could hide. It writes `round_off` and `free_spread`."""
    worst = -np.inf
    found.round_off = 0.0
    found.free_spread = 0.0
    for group in range(variables.n_groups):
        # Each variable is paired only with those before it, so that none is paired with itself.
        high = -np.inf
        low = np.inf
        high_error = 0.0
        low_error = 0.0
        free_high = -np.inf
        free_low = np.inf
        for v in range(len(variables.beta)):
            is_member = variables.group[v] == group
            can_rise = is_member & (variables.beta[v] < variables.upper[v])
            can_fall = is_member & (variables.beta[v] > variables.lower[v])
            gradient = gradient_of(variables, v)
            error = _error_of(variables, errors, v)
            if can_rise & (gradient + error - low > worst):
                worst = gradient + error - low
                found.round_off = (error + low_error) / 2
            if can_fall & (high - (gradient - error) > worst):
                worst = high - (gradient - error)
                found.round_off = (error + high_error) / 2
            if can_rise & (gradient + error > high):
                high = gradient + error
                high_error = error
            if can_fall & (gradient - error < low):
                low = gradient - error
                low_error = error
            if can_rise & can_fall:
                free_high = max(free_high, gradient)
                free_low = min(free_low, gradient)
        found.free_spread = max(found.free_spread, free_high - free_low)
        if worst == -np.inf:
            found.round_off = max(found.round_off, high_error, low_error)
    return max(worst, 0.0)


@helper
def _find_violation_limit(
    variables: Variables, form: Form, scale: float, tol: float, found: Any
) -> None:
    if form.kind == BOUNDARY:
        spread = _typical_residual(variables, found.equality_multipliers[0])
        scale = max(scale, spread / LARGEST_PLAIN_SPREAD)
    tolerance = max(tol, FINEST_TOLERANCE)
    resolvable = min(tolerance, _RESOLVABLE * found.round_off)
    found.violation_limit = max(tolerance * scale, resolvable)


@helper
def _typical_residual(variables: Variables, b: float) -> float:
    """The geometric mean of 1 + |f|, which a few distant rows hardly move."""
    logarithms = 0.0
    for v in range(len(variables.beta)):
        logarithms += math.log1p(abs(gradient_of(variables, v) - b))
    return math.exp(logarithms / len(variables.beta))


@helper
def _find_objectives(
    variables: Variables, form: Form, totals: Floats, errors: _Errors, found: Any
) -> None:
    """Write `objective` and its error, `primal`, `dual` and the two gaps."""
    linear_term = 0.0
    gap = 0.0
    gap_at_worst = 0.0
    error_sum = 0.0
    least_margin = np.inf
    least_margin_at_worst = np.inf
    is_hard = False
    for v in range(len(variables.beta)):
        beta = variables.beta[v]
        room_up = variables.upper[v] - beta
        room_down = variables.lower[v] - beta
        if room_up == room_down:  # The variable is held out.
            continue
        target = variables.target[v]
        row = row_of(variables, v)
        error = _error_of(variables, errors, v)
        b = found.equality_multipliers[variables.group[v]]
        residual = gradient_of(variables, v) - b

        linear_term += target * beta
        # A row's share of βᵀKβ is counted once, at its first variable.
        quadratic_error = abs(weight_of(variables, row)) * error if v == row else 0.0
        error_sum += EPSILON * abs(target * beta) + quadratic_error

        is_unbounded = room_up - room_down == np.inf
        is_hard |= is_unbounded
        margin = target * (variables.output[row] + b)
        least_margin = min(least_margin, margin)
        least_margin_at_worst = min(least_margin_at_worst, margin - error)
        if form.kind == TUBE and is_unbounded and abs(residual) <= _INFINITE_BOUND_ROOM * error:
            continue
        gap += _gap_term(room_up, room_down, residual, 0.0)
        gap_at_worst += _gap_term(room_up, room_down, residual, error)

    dual = linear_term - found.quadratic / 2
    dual_error = error_sum / 2
    for group in range(variables.n_groups):  # The dual is a bound only if each Σβ is exact.
        shortfall, _ = shortfall_of(variables, group, totals[group])
        dual_error += abs(shortfall * found.equality_multipliers[group])
    found.objective = dual
    found.objective_error = dual_error

    primal = dual + gap
    primal_at_worst = dual + gap_at_worst + dual_error
    # With C = inf any slack costs infinitely much, but (w, b) / the least margin has no slack.
    if form.kind == MARGIN and is_hard and found.quadratic >= 0:
        if least_margin > 0:
            primal = min(primal, max(dual, found.quadratic / (2 * least_margin**2)))
        if least_margin_at_worst > 0:
            rescaled = (found.quadratic + error_sum) / (2 * least_margin_at_worst**2)
            primal_at_worst = min(primal_at_worst, rescaled)

    widening = (primal_at_worst - primal if primal_at_worst > primal else 0.0) + dual_error
    if not widening <= FINEST_TOLERANCE * abs(dual):
        primal = max(primal, primal_at_worst)
        dual -= dual_error

    scale = objective_scale(form, found.unit)
    found.primal = primal * scale
    found.dual = dual * scale
    found.gap = found.primal - found.dual
    size = max(abs(found.primal), abs(found.dual))
    if found.primal == found.dual:
        found.relative_gap = 0.0
    else:
        found.relative_gap = found.gap / size if size < np.inf else np.inf


@helper
def _gap_term(room_up: float, room_down: float, residual: float, error: float) -> float:
    """A variable's share of the gap, at worst. Its room to move may be infinite."""
    highest = residual + error
    lowest = residual - error
    gain_by_rising = room_up * highest if highest > 0 else 0.0
    gain_by_falling = room_down * lowest if lowest < 0 else 0.0
    return max(gain_by_rising, gain_by_falling)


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
    positive = -np.inf
    negative = -np.inf
    positive_at_worst = -np.inf
    negative_at_worst = -np.inf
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
    violation_at_worst = stretch * (positive_at_worst + negative_at_worst) - 2
    if violation_at_worst - violation > FINEST_TOLERANCE:
        violation = violation_at_worst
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
