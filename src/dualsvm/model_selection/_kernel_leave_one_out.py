"""Leave-one-out for kernel estimators, refitting only what the missing row can change."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._estimators.classifiers import SVC
from dualsvm._estimators.regressors import SVR
from dualsvm._problems.decoding import Functions
from dualsvm._problems.warm_start import rescaled
from dualsvm._qp.problems import MARGIN, Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Bools, Floats, Ints
from dualsvm._solvers.solutions import Solutions
from dualsvm.model_selection._folds import Fold, Path, Shortfall
from dualsvm.model_selection._kernel_solver import (
    KernelSolver,
    PosedFold,
    may_have_several_optima,
    shortfalls_in,
    uses_gamma,
)
from dualsvm.model_selection._walk import rows_at_once, solve_paths

_VARIABLES_AT_ONCE = 1 << 20
# A decision value is in doubt by this many KKT violations, and by this much beside them.
_DOUBT = 20
_LEAST_DOUBT = 1e-6


class KernelLeaveOneOut:
    """Solves `whole`, the fold of all the rows, and starts every refit from that solution.

    Attributes
    ----------
    answers : What the fold's one method says of each row, without that row.
    is_answered : It is False for a row whose refit failed.
    shortfalls, n_fits : The fits that stopped short, and how many fits there were in all.
    """

    def __init__(self, whole: Fold) -> None:
        self._whole = whole
        self._estimator = estimator = whole.candidates[0].final
        (self._method,) = whole.methods
        n_rows = len(whole.asked)
        n_kernels = n_rows if uses_gamma(estimator) and estimator.gamma == "scale" else 1
        started = time.perf_counter()
        self._solver = solver = KernelSolver(
            whole.dataset, estimator, [], n_rows, n_kernels, started
        )
        self._posed = posed = PosedFold(estimator, whole)
        self._settings = solver.settings_of(estimator, whole)
        solver.use(solver.kernel_of(estimator, posed), estimator)
        self._problems = posed.problems(estimator, posed.examples(estimator, solver.backend))
        self._solutions = solver.solve(self._problems, self._settings)
        self.shortfalls: list[Shortfall] = shortfalls_in(
            estimator, self._solutions.results, posed.n_functions
        )
        self.n_fits = 1

        values = solver.values([posed], [whole.asked], self._problems, self._solutions)[0][0]
        changes_problem = self._changes_the_problem()
        if not changes_problem.all():
            for number in range(posed.n_functions):
                self._correct(number, ~changes_problem, values[:, number])
        read = posed.answers.predictions if self._method == "predict" else posed.answers.decisions
        self.answers: NDArray[Any] = read(values)
        self.is_answered = ~changes_problem
        self._refit(np.flatnonzero(changes_problem))

    def _changes_the_problem(self) -> Bools:
        """The rows without which the kernel, the others' bounds or sums, or the classes differ."""
        estimator = self._estimator
        whole = self._whole
        takes_part = whole.weights_by_row(self._posed.weights) > 0
        if (
            not isinstance(estimator, SVC | SVR)
            or may_have_several_optima(estimator)
            or (uses_gamma(estimator) and estimator.gamma == "scale")
            or getattr(estimator, "class_weight", None) == "balanced"
        ):
            return takes_part
        is_alone = np.zeros(len(takes_part), bool)
        if self._posed.classes is not None:
            _, codes, counts = np.unique(whole.y, return_inverse=True, return_counts=True)
            is_alone[whole.train[0]] = counts[codes] == 1
        return takes_part & is_alone

    def _correct(self, number: int, wanted: Bools, values: Floats) -> None:
        """Correct the `values` of function `number`, at each `wanted` row, for taking it out."""
        problem = self._problems.take(np.array([number]))
        solution = self._solutions.take(np.array([number]))
        beta = solution.beta
        is_binary = self._posed.is_binary
        # Without a free multiplier, b is the middle of a range that any row may narrow.
        is_b_fixed = ((beta > problem.lower) & (beta < problem.upper)).any()
        matters = (problem.by_row(np.abs(beta)) > 0) | ~is_b_fixed
        is_convex_margin = problem.form.kind == MARGIN and self._solver.backend.matrix.is_convex
        if self._method == "predict" and is_binary and is_convex_margin and is_b_fixed:
            # A row on the wrong side stays there without its own pull, and only the side is asked.
            doubt = _DOUBT * solution.results["kkt_violation"][0] + _LEAST_DOUBT
            matters &= problem.target * values[problem.rows] < doubt
        positions = np.flatnonzero(matters & wanted[problem.rows])
        at_once = max(1, _VARIABLES_AT_ONCE // len(beta))
        settings = replace(self._settings, keeps_output=True)
        for first in range(0, len(positions), at_once):
            portion = positions[first : first + at_once]
            refits: Solutions = self._solver.solve(self._without(problem, beta, portion), settings)
            self.shortfalls += shortfalls_in(self._estimator, refits.results, n_functions=1)
            self.n_fits += len(portion)
            scales, intercepts = Functions.of(refits, is_binary)
            own_outputs = refits.output[refits.starts[:-1] + portion]
            values[problem.rows[portion]] = own_outputs * scales + intercepts

    def _without(self, problem: Problems, beta: Floats, positions: Ints) -> Problems:
        """The problem with each of the rows at these positions held out in turn.

        A row's weight goes to the nearest variable with room for it, so that Kβ changes least.
        """
        backend = self._solver.backend
        rows = problem.rows
        each = np.arange(len(positions))
        refits = problem.starting_at(beta).take(np.zeros_like(each))
        refits = replace(
            refits, lower=refits.lower.copy(), upper=refits.upper.copy(), start=refits.start.copy()
        )
        identity = sp.eye_array(len(each), format="csr")
        nearness = backend.matrix.matmat(rows, rows[positions], identity, backend.pool)
        nearness -= backend.matrix.diagonal()[rows] / 2
        nearness[each, positions] = -np.inf
        weights = problem.by_row(beta)[positions]
        has_room = np.where(weights[:, None] > 0, beta < problem.upper, beta > problem.lower)
        heirs = np.where(has_room, np.tile(nearness, problem.form.copies), -np.inf).argmax(axis=1)
        refits.start.reshape(len(each), -1)[each, heirs] += weights
        for bounds in refits.lower, refits.upper:
            bounds.reshape(len(each), -1, len(rows))[each, :, positions] = 0
        return refits

    def _refit(self, rows: Ints) -> None:
        """Pose the whole problem again without each of these rows."""
        whole = self._whole
        start = None if may_have_several_optima(self._estimator) else self._started
        at_once = max(1, rows_at_once(self._estimator) // len(whole.y))
        for first in range(0, len(rows), at_once):
            folds = [self._fold_without(row) for row in rows[first : first + at_once]]
            paths = [Path(fold, list(fold.candidates)) for fold in folds]
            for held in solve_paths(self._solver, paths, lambda n_fits: None, start):
                self.answers[held.fold.test] = held.responses[self._method][0]
                self.is_answered[held.fold.test] = True
                self.shortfalls += held.shortfalls
                self.n_fits += 1

    def _fold_without(self, row: int) -> Fold:
        whole = self._whole
        is_kept = whole.train[0] != row
        return replace(
            whole,
            train=whole.train[:, is_kept],
            y=whole.y[is_kept],
            weights=None if whole.weights is None else whole.weights[is_kept],
            test=np.array([row]),
            asked=np.array([row]),
        )

    def _started(self, problems: Problems) -> Problems:
        """Problems on some of the rows, starting from the multipliers that those have in all."""
        known = self._problems
        if len(problems) != len(known):  # The fold lacks a class.
            return problems
        n_rows = len(self._whole.asked)

        def keys_of(each: Problems) -> Ints:
            return np.asarray(
                each.rows + ragged.repeated(n_rows * np.arange(len(each)), each.starts)
            )

        known_keys = keys_of(known)
        order = known_keys.argsort(kind="stable")
        positions = order[np.searchsorted(known_keys, keys_of(problems), sorter=order)]
        weights = known.by_row(self._solutions.beta)[positions]
        return problems.starting_at(rescaled(problems, weights, np.ones(len(problems))))
