"""The linear kernel's answer as a weight vector, where float64 multipliers are too coarse.

In w = Σ β x, the last digit of one β moves the weight of a column of timestamps by far more than
that weight's size. The model predicts by its w, so w may be found apart from β. The primal
objective is then that of w, and the dual objective that of β. docs/mathematics.md derives this.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from dualsvm._backends.moments import entries_of_origin, moved_to
from dualsvm._backends.protocol import Backend
from dualsvm._kernels.columns import gather_columns, scatter_columns, select_columns, used_columns
from dualsvm._kernels.precise import precise_product
from dualsvm._qp.feasibility import EPSILON
from dualsvm._qp.gap import objective_scale
from dualsvm._qp.problems import BOUNDARY, NU_MARGIN, Problems, Variables
from dualsvm._qp.state import Settings
from dualsvm._runtime.threads import serial_blas
from dualsvm._runtime.types import Bools, Floats, Matrix
from dualsvm._solvers.audit import prescribing, residuals_of, results_of, set_objectives
from dualsvm._solvers.loop import Solve
from dualsvm._solvers.solutions import Solutions

# A wide column can be scaled down without changing the model, as long as the penalty on its weight
# stays negligible. It does if the column's mean square × the sum of the bounds is this many times
# the targets, and at that size float64 still resolves the gradient.
_UNPENALISED = 1e9
_FAR_WIDER = 1e3  # The penalty is also negligible on a column so much wider than the others.
_LEAST_SCALING = 8  # Scaling a column down by less is not worth another fit.
_MOST_SCALED_COLUMNS = 256
_VANISHED = 1e-12  # w counts as 0 if it is below this share of Σ|β x| in every column.


class WeightSpace:
    """One problem, with its rows as the backend sees them. Sparse ones keep only used columns."""

    def __init__(self, backend: Backend, problem: Problems, tol: float) -> None:
        self._backend = backend
        self._problem = problem
        self._tol = tol
        X = moved_to(backend.take(problem.rows), backend.origin)
        self._width = X.shape[1]
        self._columns = used_columns(X) if sp.issparse(X) else np.arange(self._width)
        self._X = sp.csr_array(gather_columns(X, self._columns)) if sp.issparse(X) else X

    def answers(self, stuck: Solutions, settings: Settings, solve: Solve) -> Iterator[Solutions]:
        """Answers that may be better than the stalled one, each with its own certificate."""
        if self._problem.form.kind == BOUNDARY:
            if not self._problem.target.any() and self._has_vanished(stuck.beta):
                yield self._zero_function(stuck.beta)
            return
        sizes = np.sqrt((self._X**2).mean(axis=0))
        for size in self._harmless_sizes(sizes):
            is_wide = sizes > _LEAST_SCALING * size
            if 0 < np.count_nonzero(is_wide) <= _MOST_SCALED_COLUMNS:
                # Multiplying by a power of two causes no round-off.
                factors = 2.0 ** np.round(np.log2(size / np.where(is_wide, sizes, size)))
                yield self._with_scaled_columns(factors, settings, solve)

    def residuals(self, problem: Problems, w: Matrix) -> NDArray[Any]:
        """The residuals of the CSR row `w`, with the start of `problem` as the multipliers."""
        return self._residuals(problem, select_columns(w, self._columns).toarray()[0])

    def _harmless_sizes(self, sizes: Floats) -> Iterator[float]:
        """Sizes to which the wider columns could be scaled, and still be all but unpenalised."""
        problem = self._problem
        room = (problem.upper - problem.lower).sum()
        targets = np.abs(problem.target[problem.target != 0])
        if len(targets) and room < np.inf:
            yield float(np.sqrt(_UNPENALISED * np.median(targets) / room))
        ordered = np.sort(sizes[sizes > 0])
        jumps = np.flatnonzero(ordered[1:] > _LEAST_SCALING * _FAR_WIDER * ordered[:-1])
        for jump in jumps[::-1]:
            yield _FAR_WIDER * float(ordered[jump])

    def _with_scaled_columns(self, factors: Floats, settings: Settings, solve: Solve) -> Solutions:
        """Solve the problem with each column times its factor, and judge that w on the real one."""
        scaled = self._X @ sp.diags_array(factors)
        scaled = scaled.sorted_indices() if sp.issparse(scaled) else np.ascontiguousarray(scaled)
        backend = self._backend.for_rows(scaled)
        backend.use(self._backend.kernel, shift_invariant=False)
        related = replace(
            self._problem, rows=np.arange(scaled.shape[0]), start=np.zeros(len(self._problem.start))
        )
        found = solve(backend, related, replace(settings, tol=settings.tol / 2))

        w = factors * _weighted_sum(related.by_row(found.beta), scaled)
        beta = self._matched(found.beta, w, factors < 1)
        first, second = found.results["equality_multipliers"][0]
        judged = prescribing(self._problem.starting_at(beta), first, second)
        answer = self._answer(judged, w)
        answer.results["steps"] = found.results["steps"]
        return answer

    def _matched(self, beta: Floats, w: Floats, is_wide: Bools) -> Floats:
        """β with its free multipliers nudged, so that Σ β x is near w in the wide columns too."""
        problem = self._problem
        free = np.flatnonzero((problem.lower < beta) & (beta < problem.upper))
        wide = self._X[:, np.flatnonzero(is_wide)]
        wide = wide.toarray() if sp.issparse(wide) else wide
        sizes = np.abs(wide).max(axis=0)
        in_group = problem.group[free] == np.arange(problem.form.n_groups)[:, None]
        equations = np.vstack([(wide[free % len(wide)] / sizes).T, in_group])
        beta = beta.copy()
        for _ in range(2):  # The second pass removes the rounding of the first.
            mismatch = (w[is_wide] - _weighted_sum(problem.by_row(beta), wide)) / sizes
            wanted = np.append(mismatch, np.zeros(problem.form.n_groups))
            with serial_blas():
                beta[free] += np.linalg.lstsq(equations, wanted, rcond=None)[0]
            beta = beta.clip(problem.lower, problem.upper)
        return beta

    def _has_vanished(self, beta: Floats) -> bool:
        """Whether Σ β x is 0 but for round-off, because the rows surround the origin."""
        terms = np.abs(beta) @ abs(self._X)
        return bool((np.abs(_weighted_sum(beta, self._X)) <= _VANISHED * terms).all())

    def _zero_function(self, beta: Floats) -> Solutions:
        """The answer with w = 0 and b = 0."""
        judged = prescribing(self._problem.starting_at(beta), 0.0, 0.0)
        return self._answer(judged, np.zeros(self._X.shape[1]))

    def _answer(self, judged: Problems, w: Floats) -> Solutions:
        results = results_of(self._residuals(judged, w), self._tol)
        results["level"] = judged.constants["level"]
        row = scatter_columns(w[None], self._columns, self._width)
        return Solutions(
            judged.form, judged.starts, judged.start, self._X @ w, results, weight_vectors={0: row}
        )

    def _residuals(self, problem: Problems, w: Floats) -> NDArray[Any]:
        """The residuals with the primal objective of w, and the dual objective of β.

        Given Xw in the place of Kβ, the usual formulas have u · w as their quadratic term, where
        u = Σ β x. So the primal objective is then corrected to ‖w‖², and the dual to ‖u‖².
        """
        weights = problem.by_row(problem.start)
        variables = Variables.at_start(problem)._replace(output=self._X @ w)
        round_off = self._backend.round_off._replace(origin_norm=0.0)
        row_errors = round_off.value_error * (abs(self._X) @ np.abs(w)) + self._shift_size(w)
        masses = np.abs(weights) @ round_off.norm_bounds[problem.rows]
        found = residuals_of(
            problem, variables, np.array([masses]), round_off, row_errors, self._tol
        )

        u = _weighted_sum(weights, self._X)
        if problem.form.kind == BOUNDARY and not w.any() and self._has_vanished(weights):
            u[:] = 0
        elif problem.form.kind == NU_MARGIN:  # The returned β is divided by ρ, which rounds it.
            u += np.copysign(EPSILON * np.sqrt(weights**2 @ self._X**2), u - w)
        scale = objective_scale.function(problem.form, found["unit"][0])
        primal = found["primal"] + scale * (w @ (w - u)) / 2
        dual = found["dual"] - scale * (u @ (u - w)) / 2
        set_objectives(found, primal, dual)
        found["quadratic"] = w @ w
        return found

    def _shift_size(self, w: Floats) -> float:
        """The size of w · origin, which goes into the intercept and is rounded there."""
        if self._backend.origin is None:
            return 0.0
        columns, values = entries_of_origin(self._backend.origin)
        row = scatter_columns(w[None], self._columns, self._width)
        return float((abs(select_columns(row, columns)) @ np.abs(values))[0])


def _weighted_sum(weights: Floats, X: Matrix) -> Floats:
    """Σ weight × row, summed in double-double precision."""
    total = precise_product(weights[None], X)
    return np.asarray(total.toarray()[0] if sp.issparse(total) else total[0])
