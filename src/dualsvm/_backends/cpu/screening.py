"""Safe screening at a check: bringing Kβ up to date at no more precision than each row needs.

A row that is not a support vector, and is clearly on the right side of its condition, adds exactly
0 to the gap and nothing to the objectives. For such a row a sound bound on the error will do
(compare Ogawa et al., ICML 2013). Each row stops at the first of these that leaves no doubt:

1. the old value, which is off by at most |φ(x)| × the distance that w has since travelled;
2. the value of w's Nyström projection, off by at most |φ(x)| × its distance from w;
3. float32 kernel values, with their worst-case error;
4. float64 kernel values.
"""

import math

import numpy as np

from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.projection import project
from dualsvm._kernels.recent_rows import RecentRows
from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.kkt import HIGH, LOW, equality_multiplier, extremes_of, violation_of
from dualsvm._qp.problems import Variables, gradient_of, row_of
from dualsvm._qp.state import State
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Bools1D, Floats, Floats1D, Floats2D, Ints, Writable

# An error bound above this share of the targets decides too few rows to pay for float32.
_LARGEST_FLOAT32_ERROR = 0.5
# The same for a projection, which also leaves its error in the working gradient.
_LARGEST_PROJECTION_ERROR = 0.1
_FAR_OFF = 10  # A violation of so many times the largest error is surely real.


class Screening:
    """The checks of one problem. Once it has done one, any check that it does not do must be fresh.

    It projects w if there are `nystrom_from` doubtful rows, and as many support vectors.
    """

    def __init__(
        self, state: State, matrix: KernelMatrix, nystrom_from: float, pool: ThreadPool
    ) -> None:
        self._state = state
        self._matrix = matrix
        self._nystrom_from = nystrom_from
        self._pool = pool
        self._ids = state.problems.rows
        self._norm_bounds = state.round_off.norm_bounds[self._ids]
        self._cache: RecentRows | None = None
        self._has_checked = False
        self._extremes = state.extremes[0]  # Among the rows that are not in doubt.
        # Each row's Kβ, a bound on its error when it was computed, and one on its drift since.
        self._output = state.exact.copy()
        self._rounding = np.zeros(len(self._ids))
        self._drift = np.zeros(len(self._ids))

    def refresh(self, watched: Ints, cache: RecentRows | None = None) -> Bools:
        """Rewrite `state.exact`, and say at which rows it is stale. `cache` has float32 values.

        Support vectors, held-out rows and rows that moved get float64 values. So do the `watched`
        rows, if they are few.
        """
        state = self._state
        last_check = state.last_check
        self._cache = cache
        # After a fresh first check, all that is known here is Kβ at β = 0.
        starts_from_zero = not self._has_checked and last_check.is_fresh[0]
        change = last_check.weights if starts_from_zero else last_check.change
        self._has_checked = True

        before = self._output.copy()
        error_before = self._rounding + self._drift
        was_current = self._drift == 0
        can_add = (error_before == 0) & (not last_check.is_fresh[0])

        def make_exact(rows: Ints) -> None:
            added = rows[can_add[rows]]
            self._output[added] = before[added] + self._float64_sums(added, change)
            summed = rows[~can_add[rows]]
            self._output[summed] = self._float64_sums(summed, last_check.weights)
            self._rounding[rows] = 0
            self._drift[rows] = 0

        is_exact = self._must_be_exact(change, watched)
        make_exact(np.flatnonzero(is_exact))
        distance = self._distance(change, self._output - before, error_before)
        self._drift[~is_exact] += self._norm_bounds[~is_exact] * distance

        if self._nystrom_from < math.inf:
            self._project(self._doubtful())
        while len(doubtful := self._doubtful()):
            stale = doubtful[self._drift[doubtful] > 0]
            if len(stale):
                self._advance(stale[was_current[stale]], change)
                # A row that has missed an earlier change too is summed from 0.
                restarted = stale[~was_current[stale]]
                self._output[restarted] = 0
                self._rounding[restarted] = 0
                self._advance(restarted, last_check.weights)
            elif self._is_far_off():
                state.is_rough = True
                break
            else:
                make_exact(doubtful)
        state.exact[:] = self._output
        return np.asarray(self._drift > 0)

    def _must_be_exact(self, change: Floats, watched: Ints) -> Bools:
        problems = self._state.problems
        is_vector = problems.by_row(np.abs(self._state.variables.beta)) != 0
        is_held_out = problems.by_row(problems.upper - problems.lower) == 0
        is_exact = np.asarray((change != 0) | is_vector | is_held_out)
        if len(watched) <= np.count_nonzero(is_exact):
            is_exact[watched] = True
        return is_exact

    def _distance(self, change: Floats, output_change: Floats, error_before: Floats) -> float:
        """An upper bound on |Δw|, whose square is changeᵀ K change."""
        rows = np.flatnonzero(change)
        if not len(rows):
            return 0.0
        if not self._matrix.is_convex:
            return math.inf
        sizes = np.abs(change[rows])
        mass = float((sizes * self._norm_bounds[rows]).sum())
        round_off = 1e4 * EPSILON * mass * (mass + self._state.last_check.masses[0])
        error = (sizes * error_before[rows]).sum() + round_off
        return math.sqrt(abs(float((change[rows] * output_change[rows]).sum())) + error)

    def _doubtful(self) -> Ints:
        """The rows whose error could matter. It also brings `_extremes` up to date."""
        errors = self._rounding + self._drift
        variables = self._state.variables._replace(output=self._output)
        certain = np.flatnonzero(np.tile(errors == 0, variables.copies))
        self._extremes = extremes_of(variables, certain)[0]
        return np.flatnonzero(_is_doubtful(variables, errors, self._extremes))

    def _is_far_off(self) -> bool:
        """Whether the violation dwarfs all that is in doubt, so that the fit is sure to go on."""
        state = self._state
        if state.round.requests["precise"][0] or state.is_limited:
            return False
        least = max(self._target_size(), _FAR_OFF * self._rounding.max())
        return bool(violation_of(self._extremes) > least)

    def _target_size(self) -> float:
        return float(np.abs(self._state.variables.target).mean())

    def _project(self, rows: Ints) -> None:
        """Give these rows the values of w's projection, if that is close to w."""
        state = self._state
        ids = self._ids
        weights = state.last_check.weights
        vectors = np.flatnonzero(weights)
        if min(len(rows), len(vectors)) < self._nystrom_from:
            return
        outputs = self._output[vectors]
        short = project(self._matrix, ids[vectors], weights[vectors], outputs, self._pool)
        if short is None:
            self._nystrom_from = math.inf
            return
        # Allow for round-off in the distance, as the certificate does for that in βᵀKβ.
        long_terms = weights * self._norm_bounds
        short_terms = short.weights * state.round_off.norm_bounds[short.rows]
        mass = state.last_check.masses[0] + np.abs(short_terms).sum()
        spread = math.sqrt(np.square(long_terms).sum() + np.square(short_terms).sum())
        round_off = EPSILON * mass * (mass + state.round_off.value_error * spread)
        errors = self._norm_bounds[rows] * math.sqrt(short.squared_distance + round_off)
        scale = self._target_size() or np.abs(outputs).mean()
        if np.median(errors) < _LARGEST_PROJECTION_ERROR * scale:
            self._output[rows] = self._matrix.matvec(
                ids[rows], short.rows, short.weights, np.float64, self._pool
            )
            self._rounding[rows] = errors
            self._drift[rows] = 0

    def _advance(self, rows: Ints, weights: Floats) -> None:
        """Add K weights at these rows, in float32 where the working gradient says that will do."""
        if not len(rows):
            return
        ids = self._ids
        used = np.flatnonzero(weights)
        errors = np.zeros(len(ids))
        errors[rows] = self._matrix.float32_error(ids[rows], ids[used], weights[used])
        if self._state.round.requests["rounds"][0]:
            needs_float64 = _is_doubtful(self._state.variables, errors, self._extremes)[rows]
        else:  # There is no working gradient yet.
            needs_float64 = errors[rows] > _LARGEST_FLOAT32_ERROR * (self._target_size() or np.inf)
        precise = rows[needs_float64]
        self._output[precise] += self._float64_sums(precise, weights)
        rounded = rows[~needs_float64]
        if len(rounded):
            matvec = self._cache.recalled_matvec if self._cache else self._matrix.matvec
            self._output[rounded] += matvec(
                ids[rounded], ids[used], weights[used], np.float32, self._pool
            )
            self._rounding[rounded] += errors[rounded]
        self._drift[rows] = 0

    def _float64_sums(self, rows: Ints, weights: Floats) -> Floats:
        """(K weights)[rows]. Among rows that have weights, only half the values are computed."""
        sums = np.zeros(len(rows))
        if not len(rows):
            return sums
        ids = self._ids
        used = np.flatnonzero(weights)
        is_used = weights[rows] != 0
        in_both = rows[is_used]
        sums[is_used] = self._matrix.gram_matvec(ids[in_both], weights[in_both], self._pool)
        other_columns = np.setdiff1d(used, in_both, assume_unique=True)
        for is_own, columns in (is_used, other_columns), (~is_used, used):
            if is_own.any():
                sums[is_own] += self._matrix.matvec(
                    ids[rows[is_own]], ids[columns], weights[columns], np.float64, self._pool
                )
        return sums


def _is_doubtful(variables: Variables, errors: Floats, extremes: Floats) -> Bools:
    flags = np.zeros(len(errors), bool)
    _flag_doubtful(variables, errors, extremes, flags)
    return flags


@compiled
def _flag_doubtful(
    variables: Variables, errors: Floats1D, extremes: Floats2D, flags: Writable[Bools1D]
) -> None:
    """Set `flags` (n_rows,) at each row whose error could change the violation, b or the gap.

    `errors` is (n_rows,), and `extremes` has a row for each group.
    """
    for group in range(len(extremes)):
        b = equality_multiplier(extremes[group])
        below = min(b, extremes[group, HIGH])
        above = max(b, extremes[group, LOW])
        for v in range(len(variables.beta)):
            row = row_of(variables, v)
            gradient = gradient_of(variables, v)
            is_clear = True
            if variables.beta[v] < variables.upper[v]:
                is_clear &= gradient + errors[row] < below
            if variables.beta[v] > variables.lower[v]:
                is_clear &= gradient - errors[row] > above
            flags[row] |= variables.group[v] == group and errors[row] > 0 and not is_clear
