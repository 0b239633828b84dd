"""Which stores of lines fit in memory, and how the threads share the batches."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.backend import MEMORY_PER_PROBLEM, WORTH_A_THREAD, CpuBackend
from dualsvm._backends.lines.batch import LineBatch
from dualsvm._backends.lines.matrix import LineMatrix, RbfOfProducts, is_dear, line_bytes
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Batch, Result
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.rows import as_rows
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.types import Floats, Ints, Matrix

_SHARE_FOR_LINES = 0.75  # of the memory cap; the solvers have the rest
_BATCH = 16  # problems


def lines_fit(n_rows: int, memory: int, stores: int = 1) -> bool:
    return stores * line_bytes(n_rows) <= _SHARE_FOR_LINES * memory


class LineBackend(CpuBackend):
    """`order` lays the rows out so that those used together are neighbours."""

    def __init__(
        self, X: Matrix, n_threads: int, memory: int, order: Ints, classes: Ints, many_gammas: bool
    ) -> None:
        shares_products = many_gammas and lines_fit(len(order), memory, stores=2)
        super().__init__(X, n_threads, memory - (1 + shares_products) * line_bytes(len(order)))
        self._order, self._classes, self._shares_products = order, classes, shares_products
        self._stores, self._buffers = Buffers(), Buffers()
        self._products: tuple[LineMatrix, Floats] | None = None

    def use_matrix(self, matrix: KernelMatrix) -> None:
        self._lines = self._kept("kernel", self._cheapest_source(matrix))
        super().use_matrix(self._lines)

    def times_each(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        """`times` for each row of `weights`."""
        return self._lines.combine(self._lines.place[rows], terms, weights, self._team)

    def run(
        self, problems: Sequence[Problem], drive: Callable[[Batch, Sequence[int]], list[Result]]
    ) -> list[Result]:
        """Many batches run side by side; few take all the threads in turn."""
        batches = self._batches(problems)
        ways = max(1, min(self._team.size, len(batches) // 2, self._memory // MEMORY_PER_PROBLEM))
        is_tiny = max(len(problem.rows) for problem in problems) < WORTH_A_THREAD
        if is_tiny or isinstance(self._lines.source, CalledMatrix):
            ways = 1
        team = self._team.limited(1) if is_tiny else self._team.split(ways)

        def solve(numbers: list[int]) -> list[Result]:
            held = self._lines, self._amplitudes, self._memory // ways, self._buffers, team
            return drive(LineBatch([problems[number] for number in numbers], *held), numbers)

        answers = self._team.limited(ways).map(solve, batches)
        results = dict(zip(chain(*batches), chain(*answers), strict=True))
        return [results[number] for number in range(len(problems))]

    def _batches(self, problems: Sequence[Problem]) -> list[list[int]]:
        """The problems of one pair of classes have most of their rows in common."""
        by_pair: dict[tuple[int, int], list[int]] = {}
        for number, problem in enumerate(problems):
            pair = self._classes[problem.rows[0]], self._classes[problem.rows[-1]]
            by_pair.setdefault(pair, []).append(number)
        return [
            numbers[first : first + _BATCH]
            for numbers in by_pair.values()
            for first in range(0, len(numbers), _BATCH)
        ]

    def _cheapest_source(self, matrix: KernelMatrix) -> KernelMatrix:
        is_rbf = isinstance(matrix, FormulaMatrix) and matrix.kernel.name == "rbf"
        if not (self._shares_products and is_rbf and is_dear(matrix)):
            return matrix
        assert isinstance(matrix, FormulaMatrix)
        if self._products is None:
            rows = matrix.left
            if rows.is_dense:  # short rows lose fewer digits when their distances are expanded
                X = self._X.toarray() if sp.issparse(self._X) else self._X
                rows = as_rows(X - matrix.formula.centre, self._team, dense=True)
            source = formula_matrix(Kernel("linear"), rows, rows)
            self._products = self._kept("products", source), source.diagonal()
        shared = RbfOfProducts(*self._products, matrix.kernel.gamma)
        return shared if shared.is_accurate else matrix

    def _kept(self, name: str, source: KernelMatrix) -> LineMatrix:
        memory = self._stores.matrix(name, len(self._order), len(self._order), np.float64)
        return LineMatrix(source, self._order, memory, self._team)
