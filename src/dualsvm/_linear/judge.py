"""Checking answers to one problem, with as much care as each needs."""

from functools import cached_property
from itertools import product

import numpy as np

from dualsvm._linear.design import Design
from dualsvm._linear.fine_check import balanced_multipliers, fine_bounds
from dualsvm._linear.gap import Bounds, bounds_at, reach_of
from dualsvm._linear.joint import joint_bounds, joint_errors, residuals_of
from dualsvm._linear.large_columns import large_columns_of
from dualsvm._linear.problem import CrammerSinger, LinearProblems, ManyTargets
from dualsvm._linear.run import LinearRun
from dualsvm._runtime.types import Floats, Ints

_FEW_COLUMNS = 64
_NEARLY_ALL = 1 - 1e-9  # A multiplier that has reached this share of its bound is on it.


class Judge:
    """It holds one problem, and gives the bounds of any w and β."""

    def __init__(self, design: Design, problems: LinearProblems, problem_id: int) -> None:
        self.design = design
        self.problem = problems.one(problem_id)
        self._problems: LinearProblems = problems
        if isinstance(
            problems, ManyTargets
        ):  # What counts as a large column depends on the target.
            self._problems = problems.alone(problem_id)

    def bounds(self, w: Floats, beta: Floats) -> Bounds:
        if isinstance(self.problem, CrammerSinger):
            return joint_bounds(self.design, self.problem, w, beta)
        return bounds_at(self.design, self.problem, w, beta)

    def best_bounds(self, w: Floats, beta: Floats, tol: float) -> Bounds:
        """The ordinary bounds, or those of the fine check if that is needed to meet `tol`."""
        bounds = self.bounds(w, beta)
        if bounds.meets(tol):
            return bounds
        for columns in self._columns_to_balance:
            fine = fine_bounds(self.design, self.problem, columns, w, beta)
            bounds = bounds.improved(fine.primal, fine.dual, fine.gap)
            if bounds.meets(tol):
                break
        return bounds

    def submit(self, run: LinearRun, w: Floats, beta: Floats, finely: bool) -> None:
        """Offer this answer to the run, and then close variants of it while those are needed."""
        run.offer(w, beta, self.bounds(w, beta))
        if run.is_done:
            return
        candidates = [w]
        if self.problem.form.is_hinge and 0.5 < (least := self._least_margin(w, beta)) < 1:
            # Rows on the margin have a slack as large as their round-off, and C multiplies it.
            # A slightly larger w leaves them none.
            candidates.append(w / least)
            run.offer(w / least, beta, self.bounds(w / least, beta))
        if not finely:
            return
        for columns, candidate in product(self._columns_to_balance, candidates):
            if run.is_optimal:
                return
            balanced = balanced_multipliers(self.design, self.problem, columns, candidate, beta)
            bounds = fine_bounds(self.design, self.problem, columns, candidate, balanced)
            run.offer(candidate, balanced, bounds)

    @cached_property
    def _columns_to_balance(self) -> list[Ints]:
        """First the large columns. Then all, if they are few: heavy rows make any column large."""
        design = self.design
        large = large_columns_of(design, self._problems)
        if len(large) < design.width <= _FEW_COLUMNS:
            return [large, np.arange(design.width)]
        return [large]

    def _least_margin(self, w: Floats, beta: Floats) -> float:
        """The least margin, less its round-off, among the rows that should have no slack."""
        design = self.design
        problem = self.problem
        if isinstance(problem, CrammerSinger):
            residual = residuals_of(design, problem, w)
            residual[problem.own_entries] = np.inf
            margins = 1 + residual.min(axis=1) - 4 * joint_errors(design, w)
            alpha = beta[problem.own_entries]
        else:
            errors = design.error_norms * reach_of(design, w)
            margins = problem.target * design.values(w) - 4 * errors
            alpha = np.abs(beta)
        return float(margins[alpha < _NEARLY_ALL * problem.cost].min(initial=1.0))
