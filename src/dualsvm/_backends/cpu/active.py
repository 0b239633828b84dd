"""The variables of a problem that are not set aside."""

import numpy as np

from dualsvm._backends.cpu.selection import unsettled
from dualsvm._backends.problem import Problem
from dualsvm._backends.survey import Variables
from dualsvm._runtime.types import Floats, Ints

_WORTH_SHRINKING = 0.8


class ActiveSet:
    """`variables` and their `rows` are ascending positions in the problem."""

    def __init__(self, problem: Problem) -> None:
        self.everything = np.arange(len(problem.target))
        self._n_rows = len(problem.rows)
        self.variables: Ints = self.everything
        self.rows: Ints = self.everything[: self._n_rows]

    def __len__(self) -> int:
        return len(self.variables)

    def rows_of(self, chosen: Ints) -> Ints:
        return chosen if len(self.everything) == self._n_rows else chosen % self._n_rows

    def reset(self, active: Ints) -> None:
        self.variables = self.rows = active
        if len(self.everything) > self._n_rows:
            flags = np.zeros(self._n_rows, bool)
            flags[self.rows_of(active)] = True
            self.rows = np.flatnonzero(flags)

    def is_worth_shrinking(self, variables: Variables, found: Floats) -> bool:
        """Whether `found` settles enough of them, to judge by a sample."""
        sample = self.variables[:: 1 + len(self.variables) // 512].copy()
        return len(unsettled(variables, sample, found)) <= _WORTH_SHRINKING * len(sample)
