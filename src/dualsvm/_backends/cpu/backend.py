"""Training rows in this process, and how its threads share the problems."""

from collections.abc import Callable, Sequence

import numpy as np

from dualsvm._backends.cpu.linear.workspace import LinearWorkspace
from dualsvm._backends.cpu.pair_squares import PairSquares
from dualsvm._backends.cpu.workspace import CpuWorkspace
from dualsvm._backends.in_turn import InTurn
from dualsvm._backends.moments import distant_origin, moments, moved_to
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Batch, Result
from dualsvm._kernels.choice import training_matrix
from dualsvm._kernels.given import CalledMatrix, take_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

WORTH_A_THREAD = 400  # rows: a smaller problem spends its time in Python, under the GIL
MEMORY_PER_PROBLEM = 16 << 20


class CpuBackend:
    def __init__(self, X: Matrix, n_threads: int, memory: int) -> None:
        self._X, self._team, self._memory = X, Team(n_threads), memory
        self.origin: Floats | None = None

    def variance(self, weights: Floats | None) -> float:
        return moments(self._X, weights).variance

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        if kernel.name == "linear" and shift_invariant:
            self.origin = distant_origin(self._X)
        moved = moved_to(self._X, self.origin)
        self.use_matrix(training_matrix(kernel, moved, self._memory, self._team))

    def use_matrix(self, matrix: KernelMatrix) -> None:
        self._matrix = matrix
        with np.errstate(over="ignore"):
            self._amplitudes = matrix.amplitudes()
        require_finite_kernel(float(self._amplitudes.max()))

    def diagonal(self) -> Floats:
        return self._matrix.diagonal()

    def times(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        return self._matrix.times(rows, terms, weights, np.float64, self._team)

    def take(self, rows: Ints) -> Matrix:
        return take_rows(self._X, rows)

    def run(
        self, problems: Sequence[Problem], drive: Callable[[Batch, Sequence[int]], list[Result]]
    ) -> list[Result]:
        """Many problems run side by side, largest first; few take all the threads in turn."""
        sizes = [len(problem.rows) for problem in problems]
        ways = self._side_by_side(sizes)
        team, buffers = self._team.split(ways), Buffers()
        squares = PairSquares.if_worthwhile(
            self._matrix, problems, self._memory, self._team.limited(ways)
        )
        memory = self._memory // (2 if squares else 1) // ways

        def solve(number: int) -> Result:
            matrix, problem = self._matrix, problems[number]
            amplitudes = self._amplitudes[problem.rows]
            if squares:
                matrix, problem = squares.local(problem, team)
            kind = LinearWorkspace if isinstance(matrix, LinearMatrix) else CpuWorkspace
            workspace = kind(matrix, amplitudes, problem, memory, buffers, team)
            return drive(InTurn([workspace], matrix.is_convex), [number])[0]

        order = sorted(range(len(problems)), key=lambda number: -sizes[number])
        results = dict(zip(order, self._team.limited(ways).map(solve, order), strict=True))
        return [results[number] for number in range(len(problems))]

    def _side_by_side(self, sizes: list[int]) -> int:
        if max(sizes) < WORTH_A_THREAD or isinstance(self._matrix, CalledMatrix):
            return 1
        balanced = int(sum(sizes) / max(sizes) / 2)  # so that the last ones leave little idle
        return max(1, min(self._team.size, balanced, self._memory // MEMORY_PER_PROBLEM))


def require_finite_kernel(largest_amplitude: float) -> None:
    if not largest_amplitude < 1e140:
        raise ValueError(
            "The kernel's values overflow on these data. Scale the features, for example with "
            "StandardScaler, or lower gamma or degree."
        )
