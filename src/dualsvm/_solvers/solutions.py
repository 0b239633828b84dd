"""What the solver returns for a set of problems, as arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._qp.problems import Form, ProblemSet
from dualsvm._runtime import ragged
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import CONVEXITY, MEASURES, STATUSES, Certificate, Parts, combined

# From the residuals of the answer, then from its run.
FOUND = "equality_multipliers", "unit", "quadratic", "round_off", "violation_limit", *MEASURES
RESULT = np.dtype(
    [
        (FOUND[0], np.float64, 2),
        *((name, np.float64) for name in FOUND[1:]),
        ("level", np.float64),
        ("steps", np.int64),
        ("status", np.int8),
        ("convex", np.int8),  # a place in CONVEXITY
    ]
)


@dataclass(frozen=True, eq=False)
class Solutions:
    """Laid out as the problems are."""

    form: Form
    starts: Ints
    beta: Floats
    output: Floats  # Kβ by row; empty unless the settings keep it
    results: NDArray[Any]
    # Pieces with a row per round: problem, steps, seconds, dual objective, violation.
    history: list[Floats] = field(default_factory=list)
    # By problem, the linear kernel's w as a CSR row, where β is too coarse to give it.
    weight_vectors: dict[int, Matrix] = field(default_factory=dict)

    @classmethod
    def blank(cls, problems: ProblemSet, keeps_output: bool) -> "Solutions":
        form, starts = problems.form, problems.starts
        arrays = np.empty(form.copies * starts[-1]), np.empty(keeps_output * starts[-1])
        return cls(form, starts, *arrays, np.zeros(len(starts) - 1, RESULT))

    def take(self, numbers: Ints) -> "Solutions":
        """Without the history."""
        beta = self.beta[ragged.entries_of(self.form.copies * self.starts, numbers)]
        rows = ragged.entries_of(self.starts, numbers) if len(self.output) else slice(0)
        starts = ragged.starts_of(self.starts[numbers + 1] - self.starts[numbers])
        taken = Solutions(self.form, starts, beta, self.output[rows], self.results[numbers])
        for place, number in enumerate(numbers.tolist() if self.weight_vectors else ()):
            if number in self.weight_vectors:
                taken.weight_vectors[place] = self.weight_vectors[number]
        return taken

    def put(self, numbers: Ints, others: "Solutions") -> None:
        """Let `others` be these problems' answers, and add their history."""
        rows = variables = ragged.entries_of(self.starts, numbers)
        if self.form.copies > 1:
            variables = ragged.entries_of(self.form.copies * self.starts, numbers)
        self.beta[variables], self.results[numbers] = others.beta, others.results
        if len(self.output):
            self.output[rows] = others.output
        for number in numbers.tolist() if self.weight_vectors else ():
            self.weight_vectors.pop(number, None)
        for place, w in others.weight_vectors.items():
            self.weight_vectors[int(numbers[place])] = w
        for piece in others.history:
            piece[:, 0] = numbers[piece[:, 0].astype(np.int64)]
            self.history.append(piece)

    def whole_history(self) -> Floats:
        """By problem and then by step. A check replaces the round that led to it."""
        rows = np.concatenate(self.history)
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        is_last = np.ones(len(rows), bool)
        is_last[:-1] = (rows[1:, 0] != rows[:-1, 0]) | (rows[1:, 1] != rows[:-1, 1])
        return rows[is_last]


def certificate_of(results: NDArray[Any], convex: bool | None = None) -> Certificate:
    """`convex` is what is known of the kernel, beyond what the solver's own steps met."""
    parts = Parts(**{name: results[name].copy() for name in ("status", *MEASURES, "convex")})
    if convex is not None:
        parts.convex[:] = CONVEXITY.index(convex)
    if not convex:
        # Without convexity the dual objective is only what was reached, and nothing bounds it.
        is_indefinite = parts.convex == CONVEXITY.index(False)
        for measure in parts.primal, parts.gap, parts.relative_gap:
            measure[is_indefinite] = np.inf
        is_stationary = is_indefinite & (parts.kkt_violation <= results["violation_limit"])
        parts.status[is_stationary] = STATUSES.index("stationary")
    return combined(parts)
