"""The policy for one problem: how far to aim, at what precision, when to recheck and to stop."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence, Plan, Progress
from dualsvm._runtime.types import Floats
from dualsvm._solvers.certificate import Certificate
from dualsvm._solvers.judge import FINEST_TOLERANCE, certify, is_noise, objective_scale, unit_of

SMALL_PROBLEM = 512  # rows: solved down to rounding, whatever the tolerance
_REDUCTION_PER_CHECK = 1e-4  # as far as a rounded gradient and a shrunk problem can be trusted
_GROWTH_PER_CHECK = 1e3  # of the dual objective, which may be running away
_ENDLESS = 1e90  # a block solver steps further than this only where there is no curvature
_CREEP = 0.01  # of the dual objective, from one check to the next
_NEAR_ROUNDING = 64
_IDLE_CHECKS, _IDLE_CHECKS_FAR_OFF = 3, 12


class UnboundedError(ValueError):
    """The dual objective grows without limit, so the primal problem has no feasible point."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@dataclass(frozen=True)
class Settings:
    tol: float
    started: float  # on the clock of time.perf_counter
    deadline: float = math.inf
    max_steps: int = 2**62
    shrinking: bool = True
    turn: float = math.inf  # seconds for each problem, though it may always take one round


class Solution(NamedTuple):
    beta: Floats
    evidence: Evidence
    certificate: Certificate
    steps: int
    history: Floats  # a row per round: steps, seconds, dual objective, violation

    def followed_by(self, later: "Solution") -> "Solution":
        """One solution of two runs, where the later began at this one's end."""
        history = np.vstack([self.history, later.history[1:] + np.array([self.steps, 0, 0, 0])])
        convex = False if self.certificate.convex is False else later.certificate.convex
        certificate = replace(later.certificate, convex=convex)
        return Solution(later.beta, later.evidence, certificate, self.steps + later.steps, history)


class Run:
    def __init__(
        self, number: int, problem: Problem, settings: Settings, may_round: bool, is_convex: bool
    ) -> None:
        self.number, self.problem, self.settings = number, problem, settings
        self.solution: Solution | None = None
        self.needs_check = True
        self.steps, self.dual, self.violation, self.goal = 0, 0.0, math.inf, 0.0
        self._deadline = min(settings.deadline, time.perf_counter() + settings.turn)
        self._is_small = len(problem.rows) <= SMALL_PROBLEM
        self._precise = self._is_small or not may_round
        self._wants_precision = False
        self._convex: bool | None = True if is_convex else None
        self._history: list[tuple[float, float, float, float]] = []
        self._best: Solution | None = None  # the last check's, unless that was a step back
        self._first_violation = self._least_violation = self._least_checked = math.inf
        self._dual_at_check = -math.inf
        self._may_run_away = problem.largest_bound() == math.inf
        self._unproven_rounds = self._idle_checks = 0
        self._patience = 0 if self._is_small else 100 + len(problem.target) // 100

    def plan(self) -> Plan:
        steps_left = self.settings.max_steps - self.steps
        return Plan(self.goal, steps_left, self._deadline, self._precise, self.settings.shrinking)

    def record(self, progress: Progress) -> None:
        """Take note of a round, and decide whether the next thing is a recheck."""
        self._log(progress)
        if progress.curved_down and self._convex is None:
            self._convex = False
        # Float64 is used where rounding threatens, so there only a recheck proves a gain.
        improved = self.violation < self._least_violation and not self._precise
        self._unproven_rounds = 0 if improved else self._unproven_rounds + 1
        self._least_violation = min(self._least_violation, self.violation)
        self._wants_precision |= progress.zigzagged
        self.needs_check = (
            not self.violation > self.goal
            or not progress.gain > 0
            or (self._wants_precision and not self._precise)
            or self._unproven_rounds > self._patience
            or (self._may_run_away and self.dual > _GROWTH_PER_CHECK * self._dual_at_check)
            or self._limit_reached() is not None
        )

    def judge(self, evidence: Evidence, beta: Floats) -> None:
        """Stop on the evidence of a recheck, or set the next goal."""
        weight = float(np.abs(self.problem.by_row(beta)).sum())
        if is_lost := is_noise(self.problem, evidence, weight, self.settings.tol):
            evidence = evidence._replace(violation=evidence.rounding, gap=math.inf, least_margin=0)
        certificate = certify(self.problem, evidence, weight, self.settings.tol, self._convex)
        self._note_check(Solution(beta, evidence, certificate, self.steps, np.empty(0)))

        if certificate.status == "optimal" and evidence.violation <= self._aim(evidence):
            self._finish("optimal")
        elif self._may_run_away and self._has_run_away(evidence, weight):
            raise UnboundedError(self.number)
        elif limit := self._limit_reached():
            self._finish(limit)
        elif is_lost or self._is_stuck(evidence, weight):
            self._finish("stalled")
        else:
            self._set_goal(evidence, certificate)

    def _has_run_away(self, evidence: Evidence, weight: float) -> bool:
        """Whether rounding swamps the gradient. Along a kernel of zeros there is no rounding."""
        is_swamped = not evidence.rounding < 0.05 * self._first_violation
        return self.steps > 0 and (is_swamped or weight > _ENDLESS * self._first_violation)

    def _is_stuck(self, evidence: Evidence, weight: float) -> bool:
        if not 0 < evidence.violation < math.inf:
            return True  # no variable can move
        if not self._precise:
            return False
        has_vanished = abs(evidence.quadratic) <= evidence.rounding * weight
        if has_vanished and not unit_of(self.problem, evidence):  # w has, and the margin with it
            return self._idle_checks > 0 or not self._is_small
        near_rounding = self._least_checked <= _NEAR_ROUNDING * evidence.rounding
        return self._idle_checks >= (_IDLE_CHECKS if near_rounding else _IDLE_CHECKS_FAR_OFF)

    def _aim(self, evidence: Evidence) -> float:
        """The violation to stop at. It can be finer than the certificate requires."""
        tolerance = max(self.settings.tol, FINEST_TOLERANCE) * unit_of(self.problem, evidence)
        wanted = 0.0 if self._is_small else tolerance * self.problem.aim
        return max(wanted, 8 * evidence.rounding)

    def _set_goal(self, evidence: Evidence, certificate: Certificate) -> None:
        tol = max(self.settings.tol, FINEST_TOLERANCE)
        goal = 0.9 * min(self._aim(evidence), tol * unit_of(self.problem, evidence))
        if certificate.relative_gap > tol and evidence.violation < 10 * goal:
            # Near the optimum the gap falls in step with the violation.
            goal = min(goal, evidence.violation * max(0.5 * tol / certificate.relative_gap, 1e-3))
        if not self._is_small:
            goal = max(goal, _REDUCTION_PER_CHECK * evidence.violation)
        self.goal = max(goal, evidence.rounding / 8)
        self._precise |= self._wants_precision or self._idle_checks >= _IDLE_CHECKS
        if self._unproven_rounds > self._patience and not self._idle_checks:
            self._patience *= 2
        self._least_violation, self._unproven_rounds, self.needs_check = math.inf, 0, False

    def _note_check(self, checked: Solution) -> None:
        evidence = checked.evidence
        self.dual, self.violation = evidence.linear - evidence.quadratic / 2, evidence.violation
        noise = 4 * evidence.rounding * float(np.abs(checked.beta).sum())
        halved = evidence.violation < self._least_checked / 2
        # Steps along a gradient that is mostly error need more precision, or else only creep.
        is_misled = not halved and evidence.drift > evidence.violation / 4
        self._wants_precision |= is_misled
        rose = self.dual > self._dual_at_check + max(noise, is_misled * _CREEP * abs(self.dual))
        self._idle_checks = 0 if halved or rose else self._idle_checks + 1
        self._least_checked = min(self._least_checked, evidence.violation)
        self._dual_at_check = max(self._dual_at_check, self.dual)
        if self._best is None:
            self._first_violation = max(
                evidence.violation, float(np.abs(self.problem.target).max())
            )
        if self._best is None or not self._is_step_back(checked, self._best):
            self._best = checked
        if self._history:
            self._history.pop()
        self._history.append((self.steps, self._seconds(), self.dual, self.violation))

    def _is_step_back(self, new: Solution, old: Solution) -> bool:
        """Whether rounding has spoilt an earlier answer."""
        if new.certificate.status == "optimal":
            return False
        if old.certificate.status == "optimal" or not math.isfinite(new.certificate.dual):
            return True
        is_idle = self._idle_checks > 0 and self._precise and bool(old.beta.any())
        return is_idle and new.certificate.relative_gap > old.certificate.relative_gap

    def _log(self, progress: Progress) -> None:
        now, before = self._seconds(), self._history[-1][1]
        if progress.trace is not None and progress.steps > 1:
            gains, violations = progress.trace[:-1, 0], progress.trace[1:, 1]
            counts = np.arange(1, progress.steps)
            times = before + (now - before) * counts / progress.steps
            columns = self.steps + counts, times, self.dual + gains.cumsum(), violations
            self._history.extend(zip(*(column.tolist() for column in columns), strict=True))
        self.steps += progress.steps
        self.dual, self.violation = self.dual + progress.gain, progress.violation
        self._history.append((self.steps, now, self.dual, self.violation))

    def _seconds(self) -> float:
        return time.perf_counter() - self.settings.started

    def _limit_reached(self) -> str | None:
        if self.steps >= self.settings.max_steps:
            return "max_iter"
        deadline = self._deadline if self.steps else self.settings.deadline
        return "max_time" if time.perf_counter() > deadline else None

    def _finish(self, status: str) -> None:
        assert self._best is not None
        beta, evidence, certificate, *_ = self._best
        status = "optimal" if certificate.status == "optimal" else status
        history = np.array(self._history)
        history[:, 2] *= objective_scale(self.problem, evidence)
        history[:, 3] /= unit_of(self.problem, evidence) or 1.0
        certificate = replace(certificate, status=status, convex=self._convex)
        self.solution = Solution(beta, evidence, certificate, self.steps, history)
        self.needs_check = False
