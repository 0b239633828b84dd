"""The one QP."""

from dataclasses import dataclass

import numpy as np

from dualsvm._runtime.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ½ βᵀKβ − tᵀβ with lower ≤ β ≤ upper, keeping each group's sum as in `start`.

    Variable v belongs to the data's row `rows[v % len(rows)]`: there is one variable for each
    row, or two in regression. The gradient, here always t − Kβ, points to where β should go.
    """

    rows: Ints
    target: Floats
    lower: Floats
    upper: Floats
    start: Floats
    group: Ints  # int8: all 0, or 0 and 1
    n_groups: int = 1

    # How the certificate reads the result. Violations are reported in multiples of `unit`, and
    # objectives times `objective_scale`. A unit of None is half the distance between the two
    # groups' offsets; it then scales the objectives too.
    unit: float | None = 1.0
    objective_scale: float = 1.0
    aim: float = 1.0  # iterate to this share of the tolerance
    # The target is ±1, so that (w, b) divided by the least margin is feasible without slack.
    has_margin: bool = False

    def by_row(self, beta: Floats) -> Floats:
        """The sum of each row's variables, as a new array."""
        count = len(self.rows)
        return beta.copy() if len(beta) == count else beta[:count] + beta[count:]

    def largest_bound(self) -> float:
        return float(max(self.upper.max(), -self.lower.min()))


def one_group(count: int) -> Ints:
    return np.zeros(count, np.int8)
