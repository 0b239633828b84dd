"""Safe screening at a check: bringing Kβ up to date at no more precision than each row needs.

A row that is not a support vector, and is clearly on the right side of its condition, adds exactly
0 to the gap and nothing to the objectives. For it a sound bound on the error will do (compare
Ogawa et al., ICML 2013). Each row stops at the first of these that leaves no doubt:

1. the old value, which is off by at most |x| × the distance that w has since travelled;
2. a short expansion's value, off by at most |x| × its distance from w, if that is small;
3. float32 kernel values, with their worst-case error;
4. float64 kernel values.
"""

import math

import numpy as np

from dualsvm._kernels.cache import KernelCache
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._kernels.projection import project
from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.kkt import HIGH, LOW, equality_multiplier, extremes_of, violation_of
from dualsvm._qp.problems import Variables, gradient_of, row_of
from dualsvm._qp.state import State
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Bools, Bools1D, Floats, Floats1D, Floats2D, Ints, Writable

_ROUGH = 0.5  # of the targets: an error bound above this decides too few rows to pay
_CLOSE = 0.1  # the same for a projection, which leaves its error in the working gradient
_FAR_OFF = 10


class Screening:
    """For one problem. Once it has done a check, any check that it does not do must be fresh."""

    def __init__(
        self, state: State, matrix: KernelMatrix, nystrom_from: float, pool: ThreadPool
    ) -> None:
        self._state, self._matrix, self._pool = state, matrix, pool
        self._ids, count = state.problems.rows, len(state.exact)
        self._norm_bounds = state.round_off.norm_bounds[self._ids]
        self._output, self._has_checked = state.exact.copy(), False
        self._cache: KernelCache | None = None
        self._nystrom_from = nystrom_from
        self._extremes = state.extremes[0]  # among the rows that are not in doubt
        self._rounded = np.zeros(count)  # a bound on each output's error when it was computed
        self._stale = np.zeros(count)  # and on how far it has moved since

    def refresh(self, watched: Ints, cache: KernelCache | None = None) -> Bools:
        """Rewrite `state.exact`, and say at which rows it is stale. `cache` has float32 values.

        Support vectors, held-out rows and those that moved get float64 values, as do the
        `watched` rows if they are few.
        """
        state, problems, self._cache = self._state, self._state.problems, cache
        is_new = (
            not self._has_checked and state.last_check.is_fresh[0]
        )  # all that is known is Kβ at β = 0
        change = state.last_check.weights if is_new else state.last_check.change
        output, self._has_checked = self._output, True
        is_exact = (change != 0) | (problems.by_row(np.abs(state.variables.beta)) != 0)
        is_exact |= problems.by_row(problems.upper - problems.lower) == 0
        is_exact[watched] |= len(watched) <= np.count_nonzero(is_exact)
        was_current, doubt = self._stale == 0, self._rounded + self._stale

        before, can_add = output.copy(), (doubt == 0) & ~state.last_check.is_fresh[0]

        def make_exact(rows: Ints) -> None:
            old, new = rows[can_add[rows]], rows[~can_add[rows]]
            output[old] = before[old] + self._matvec(old, change, np.float64)
            output[new] = self._matvec(new, state.last_check.weights, np.float64)
            self._rounded[rows] = self._stale[rows] = 0

        make_exact(np.flatnonzero(is_exact))
        distance = self._distance(change, output - before, doubt)
        self._stale[~is_exact] += self._norm_bounds[~is_exact] * distance

        if self._nystrom_from < math.inf:
            self._project(self._doubtful())
        while len(doubtful := self._doubtful()):
            is_stale = self._stale[doubtful] > 0
            if not is_stale.any() and self._is_far_off():
                state.is_rough = True
                break
            if not is_stale.any():
                make_exact(doubtful)
                continue
            self._advance(doubtful[is_stale & was_current[doubtful]], change)
            restarted = doubtful[is_stale & ~was_current[doubtful]]
            output[restarted] = self._rounded[restarted] = 0
            self._advance(restarted, state.last_check.weights)
        state.exact[:] = output
        return np.asarray(self._stale > 0)

    def _distance(self, change: Floats, moved: Floats, doubt: Floats) -> float:
        """|Δw|, rounded up."""
        rows = np.flatnonzero(change)
        if not len(rows):
            return 0.0
        if not self._matrix.is_convex:
            return math.inf
        size = np.abs(change[rows])
        mass = float((size * self._norm_bounds[rows]).sum())
        error = (size * doubt[rows]).sum() + 1e4 * EPSILON * mass * (
            mass + self._state.last_check.masses[0]
        )
        return math.sqrt(abs(float((change[rows] * moved[rows]).sum())) + error)

    def _doubtful(self) -> Ints:
        doubt, judged = (
            self._rounded + self._stale,
            self._state.variables._replace(output=self._output),
        )
        self._extremes = extremes_of(judged, np.flatnonzero(np.tile(doubt == 0, judged.copies)))[0]
        return np.flatnonzero(_flagged(judged, doubt, self._extremes))

    def _is_far_off(self) -> bool:
        """Whether the violation dwarfs all that is in doubt, and the fit is sure to go on."""
        state, size = self._state, np.abs(self._state.variables.target).mean()
        if state.round.requests["precise"][0] or state.is_limited:
            return False
        return bool(violation_of(self._extremes) > max(size, _FAR_OFF * self._rounded.max()))

    def _project(self, rows: Ints) -> None:
        state, ids, used = self._state, self._ids, np.flatnonzero(self._state.last_check.weights)
        if min(len(rows), len(used)) < self._nystrom_from:
            return
        short = project(
            self._matrix, ids[used], state.last_check.weights[used], self._output[used], self._pool
        )
        if short is None:
            self._nystrom_from = math.inf
            return
        # The round-off in its distance, as the certificate allows for that in βᵀKβ.
        norm_bounds, value_error = state.round_off[:2]
        terms = np.r_[
            state.last_check.weights * self._norm_bounds, short.weights * norm_bounds[short.rows]
        ]
        mass = state.last_check.masses[0] + np.abs(terms[len(ids) :]).sum()
        error = EPSILON * mass * (mass + value_error * math.sqrt(np.square(terms).sum()))
        errors = self._norm_bounds[rows] * math.sqrt(short.squared_distance + error)
        if np.median(errors) < _CLOSE * (
            np.abs(state.variables.target).mean() or np.abs(self._output[used]).mean()
        ):
            self._output[rows] = self._matrix.matvec(ids[rows], *short[:2], np.float64, self._pool)
            self._rounded[rows], self._stale[rows] = errors, 0

    def _advance(self, rows: Ints, weights: Floats) -> None:
        """Add K weights, in float32 where the working gradient suggests that it will do."""
        if not len(rows):
            return
        ids, used, working = self._ids, np.flatnonzero(weights), self._state.variables
        errors = np.zeros(len(ids))
        errors[rows] = self._matrix.float32_error(ids[rows], ids[used], weights[used])
        if self._state.round.requests["rounds"][0]:
            is_rough = _flagged(working, errors, self._extremes)[rows]
        else:  # there is none yet
            is_rough = errors[rows] > _ROUGH * (np.abs(working.target).mean() or np.inf)
        self._output[rows[is_rough]] += self._matvec(rows[is_rough], weights, np.float64)
        self._stale[rows], rows = 0, rows[~is_rough]
        self._output[rows] += self._matvec(rows, weights, np.float32)
        self._rounded[rows] += errors[rows]

    def _matvec(self, rows: Ints, weights: Floats, precision: Precision) -> Floats:
        if not len(rows):
            return np.empty(0)
        ids, pool, out = self._ids, self._pool, np.zeros(len(rows))
        matvec, used = self._matrix.matvec, np.flatnonzero(weights)
        if precision is np.float32:
            matvec = self._cache.recalled_matvec if self._cache else matvec
            return matvec(ids[rows], ids[used], weights[used], precision, pool)
        is_used = weights[rows] != 0  # among these the matrix is symmetric
        both, others = rows[is_used], np.setdiff1d(used, rows[is_used], assume_unique=True)
        out[is_used] = self._matrix.gram_matvec(ids[both], weights[both], pool)
        for own, columns in (is_used, others), (~is_used, used):
            if own.any():
                out[own] += matvec(ids[rows[own]], ids[columns], weights[columns], precision, pool)
        return out


def _flagged(variables: Variables, doubt: Floats, extremes: Floats) -> Bools:
    flags = np.zeros(len(doubt), bool)
    _flag_doubtful(variables, doubt, extremes, flags)
    return flags


@compiled
def _flag_doubtful(
    variables: Variables, doubt: Floats1D, extremes: Floats2D, flags: Writable[Bools1D]
) -> None:
    """Flag each row whose error could change the violation, b or the gap."""
    for group in range(len(extremes)):
        b = equality_multiplier(extremes[group])
        below, above = min(b, extremes[group, HIGH]), max(b, extremes[group, LOW])
        for v in range(len(variables.beta)):
            row, gradient = row_of(variables, v), gradient_of(variables, v)
            is_clear = True
            if variables.beta[v] < variables.upper[v]:
                is_clear &= gradient + doubt[row] < below
            if variables.beta[v] > variables.lower[v]:
                is_clear &= gradient - doubt[row] > above
            flags[row] |= variables.group[v] == group and doubt[row] > 0 and not is_clear
