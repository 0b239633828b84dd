"""Rechecks: float64 kernel values from the card, read by the same code as on the CPU."""

from collections.abc import Sequence

import numpy as np

from dualsvm._backends import survey as surveys
from dualsvm._backends.cuda.rounds import Rounds
from dualsvm._backends.cuda.values import Sum, Values, add_sums
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Evidence
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Bools, Floats

_WORTH_A_THREAD = 10_000  # variables in each problem


class Checked:
    """A problem as it stood at its last recheck."""

    def __init__(self, problem: Problem, amplitudes: Floats) -> None:
        self.problem, self.variables = problem, surveys.Variables.at_start(problem)
        self._amplitudes = amplitudes
        self._weights: Floats = np.zeros(len(problem.rows))
        self._largest = float(amplitudes.max()), float(np.abs(problem.target).max())

    def catch_up(self, beta: Floats, first_row: int) -> Sum:
        """What must be added to Kβ. Late in a fit few multipliers have moved."""
        weights = self.problem.by_row(beta)
        terms, moved = np.flatnonzero(weights != 0), np.flatnonzero(weights != self._weights)
        self._weight = float(np.abs(weights[terms]) @ self._amplitudes[terms])
        factors: Floats
        if len(moved) < len(terms):
            terms, factors = moved, weights[moved] - self._weights[moved]
        else:
            factors, self.variables.output[:] = weights[terms], 0
        self.variables, self._weights = self.variables._replace(beta=beta), weights
        return Sum(first_row, len(weights), self.problem.rows[terms], factors)

    def read(self, added: Floats, believed: Floats, watched: Bools) -> tuple[Evidence, Floats]:
        """The evidence, and the true gradient."""
        variables, output = self.variables, self.variables.output
        output += added[: len(output)]
        gradient = (variables.target.reshape(-1, len(output)) - output).ravel()
        drift = float(np.abs(gradient[watched] - believed[watched]).max(initial=0))
        found = surveys.survey(variables, np.arange(len(gradient)), self.problem.n_groups)
        rounding = surveys.rounding_bound(self._largest[0], self._weight, self._largest[1])
        return surveys.evidence_from(variables, found, rounding, drift), gradient


def recheck(
    values: Values, rounds: Rounds, checked: Sequence[Checked], places: list[int], team: Team
) -> dict[int, Evidence]:
    state = rounds.state
    is_large = len(state.beta) >= _WORTH_A_THREAD * len(checked)
    team, numbers = team.limited(4 if is_large else 1), range(len(places))
    betas, firsts = rounds.read(state.beta, places), rounds.firsts[places].tolist()
    sums = team.map(lambda k: checked[places[k]].catch_up(betas[k], firsts[k]), numbers)
    added = values.card.xp.zeros(len(state.beta))
    add_sums(values, state.ids, sums, added)
    arrays = [rounds.read(array, places) for array in (added, state.gradient, state.unsettled)]
    readings = team.map(lambda k: checked[places[k]].read(*(each[k] for each in arrays)), numbers)
    evidence, gradients = zip(*readings, strict=True)
    rounds.restart(dict(zip(places, gradients, strict=True)))
    return dict(zip(places, evidence, strict=True))
