"""Kernel values shared between small problems that are each made of two sets of rows.

Among k classes, each class's values against itself serve k − 1 pairs. A pair then computes only
one class against the other, a quarter of its matrix, and its rechecks compute nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dualsvm._backends.problem import Problem
from dualsvm._kernels.given import StoredMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

_DEAR = 64  # a value's cost, above which copying it is much cheaper
_MOST_ROWS = 2560  # a larger problem looks at only a small part of its matrix
_FEWEST_USES = 3


class PairSquares:
    def __init__(self, matrix: KernelMatrix, sides: Sequence[Ints], team: Team) -> None:
        self._matrix, self._buffers = matrix, Buffers()

        def square(rows: Ints) -> Floats:
            values = np.empty((len(rows), stride(len(rows))))
            matrix.fill(rows, rows, values, np.arange(len(rows)), team.split(len(sides)))
            return values[:, : len(rows)]

        keys = [rows.tobytes() for rows in sides]
        self._squares = dict(zip(keys, team.map(square, sides), strict=True))

    def local(self, problem: Problem, team: Team) -> tuple[StoredMatrix, Problem]:
        """The problem's own matrix, good until this thread asks again, and the problem on it."""
        first, second = _sides(problem)
        split, count = len(first), len(problem.rows)
        values = self._buffers.matrix("pair", count, count, np.float64)
        self._matrix.fill(first, second, values, np.arange(split, count), team)
        values[:split, split:count] = values[split:, :split].T
        values[:split, :split] = self._squares[first.tobytes()]
        values[split:, split:count] = self._squares[second.tobytes()]
        return StoredMatrix(values, self._matrix.is_convex), replace(problem, rows=np.arange(count))


def shared_sides(
    matrix: KernelMatrix, problems: Sequence[Problem], memory: int, ways: int
) -> list[Ints]:
    """The sets of rows, if they recur, their values are dear and all fits in half the memory."""
    largest = max(len(problem.rows) for problem in problems)
    if len(problems) < 2 * _FEWEST_USES or matrix.cost < _DEAR or largest > _MOST_ROWS:
        return []
    sides = list({rows.tobytes(): rows for each in problems for rows in _sides(each)}.values())
    needed = _bytes_for(sides) + ways * 8 * largest * stride(largest)
    is_shared = _FEWEST_USES * len(sides) <= 2 * len(problems) and all(map(len, sides))
    return sides if is_shared and needed <= memory // 2 else []


def _sides(problem: Problem) -> tuple[Ints, Ints]:
    """A pair lists first the rows whose β is positive. Any other split would be correct too."""
    split = np.count_nonzero(problem.upper > 0)
    return problem.rows[:split], problem.rows[split:]


def _bytes_for(sides: Sequence[Ints]) -> int:
    return sum(8 * len(rows) * stride(len(rows)) for rows in sides)
