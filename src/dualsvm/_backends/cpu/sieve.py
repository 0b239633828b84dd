"""Bringing Kβ up to date for a certificate, at no more precision than each row needs.

A row that is not a support vector, and is clearly on the right side of its condition, adds exactly
0 to the gap and nothing to the objectives. For it a sound bound on the error will do. Rows pass
through three sieves, and stop at the first that leaves no doubt:

1. the old value, which is off by at most |x| × the distance that w has since travelled;
2. float32 kernel values, with their worst-case error;
3. float64 kernel values.
"""

import math

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.survey import (
    EPSILON,
    HIGH,
    LOW,
    Variables,
    gradient_of,
    offsets_of,
    row_of,
    survey,
)
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.jit import leaf
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Bools, Floats, Ints


class Sieve:
    def __init__(
        self, matrix: KernelMatrix, problem: Problem, amplitudes: Floats, team: Team
    ) -> None:
        self._matrix, self._problem, self._amplitudes, self._team = (
            matrix,
            problem,
            amplitudes,
            team,
        )
        count = len(problem.rows)
        self._weights: Floats = np.zeros(count)  # β by row, at the last refresh
        self._output = np.zeros(count)
        self._rounded = np.zeros(count)  # a bound on each output's error when it was computed
        self._stale = np.zeros(count)  # and on how far it has moved since

    def refresh(self, variables: Variables, watched: Ints) -> Bools:
        """Rewrite `variables.output`, and say for which rows it is current.

        The `watched` rows get float64 values, as do the support vectors.
        """
        weights = self._problem.by_row(variables.beta)
        change, self._weights = weights - self._weights, weights
        exact = (change != 0) | (self._problem.by_row(np.abs(variables.beta)) != 0)
        exact[watched] = True
        was_current = self._stale == 0

        rows = np.flatnonzero(exact)
        moved = self._times(rows, change, np.float64)
        self._output[rows] += moved
        self._stale[~exact] += self._amplitudes[~exact] * self._distance(rows, change, moved)
        self._recompute(rows[(self._rounded[rows] > 0) | ~was_current[rows]], np.float64)

        judged = variables._replace(output=self._output)
        while len(doubtful := self._doubtful(judged)):
            stale = self._stale[doubtful] > 0
            if not stale.any():
                self._recompute(doubtful, np.float64)
                continue
            self._advance(doubtful[stale & was_current[doubtful]], change)
            self._recompute(doubtful[stale & ~was_current[doubtful]], np.float32)
        variables.output[:] = self._output
        return np.asarray(self._stale == 0)

    def _distance(self, rows: Ints, change: Floats, moved: Floats) -> float:
        """|Δw|, rounded up."""
        if not change.any():
            return 0.0
        if not self._matrix.is_convex:
            return math.inf
        weight = float((np.abs(change) * self._amplitudes).sum())
        return math.sqrt(abs(float((change[rows] * moved).sum())) + 1e4 * EPSILON * weight**2)

    def _doubtful(self, variables: Variables) -> Ints:
        doubt = self._rounded + self._stale
        sure = np.flatnonzero(np.resize(doubt == 0, len(variables.beta)))
        found = survey(variables, sure, self._problem.n_groups)
        flags = np.zeros(len(doubt), bool)
        _flag_doubtful(variables, doubt, found, offsets_of(found), flags)
        return np.flatnonzero(flags)

    def _advance(self, rows: Ints, change: Floats) -> None:
        self._output[rows] += self._times(rows, change, np.float32)
        self._rounded[rows] += self._float32_error(rows, change)
        self._stale[rows] = 0

    def _recompute(self, rows: Ints, precision: Precision) -> None:
        self._output[rows] = self._times(rows, self._weights, precision)
        rounds = precision is np.float32
        self._rounded[rows] = self._float32_error(rows, self._weights) if rounds else 0
        self._stale[rows] = 0

    def _times(self, rows: Ints, weights: Floats, precision: Precision) -> Floats:
        if not len(rows):
            return np.empty(0)
        ids, terms = self._problem.rows, np.flatnonzero(weights)
        return self._matrix.times(ids[rows], ids[terms], weights[terms], precision, self._team)

    def _float32_error(self, rows: Ints, weights: Floats) -> Floats:
        if not len(rows):
            return np.empty(0)
        ids, terms = self._problem.rows, np.flatnonzero(weights)
        return self._matrix.float32_error(ids[rows], ids[terms], weights[terms])


@leaf
def _flag_doubtful(
    variables: Variables, doubt: Floats, found: Floats, offsets: Floats, flags: Bools
) -> None:
    """Flag each row whose error could change the violation, an offset or the gap."""
    for v in range(len(variables.beta)):
        row, group, gradient = row_of(variables, v), variables.group[v], gradient_of(variables, v)
        clear = True
        if variables.beta[v] < variables.upper[v]:
            clear &= gradient + doubt[row] < min(offsets[group], found[group, HIGH])
        if variables.beta[v] > variables.lower[v]:
            clear &= gradient - doubt[row] > max(offsets[group], found[group, LOW])
        flags[row] |= doubt[row] > 0 and not clear
