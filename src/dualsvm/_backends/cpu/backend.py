"""Training rows in this process, and how its threads share the problems."""

from collections.abc import Callable, Sequence

import numpy as np

from dualsvm._backends.block.sizing import ALWAYS_ALLOWED
from dualsvm._backends.cpu.linear.workspace import LinearWorkspace
from dualsvm._backends.cpu.pair_squares import PairSquares, shared_sides
from dualsvm._backends.cpu.workspace import CpuWorkspace
from dualsvm._backends.in_turn import InTurn
from dualsvm._backends.moments import distant_origin, moments, moved_to
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Batch, Result
from dualsvm._kernels.choice import training_matrix
from dualsvm._kernels.given import CalledMatrix, take_rows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix, require_finite_kernel
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

WORTH_A_THREAD = 400  # rows: a smaller problem spends its time in Python, under the GIL
MEMORY_PER_PROBLEM = 16 << 20
_WORTH_SHARING = 0.15  # support vectors, as a share of a pair's rows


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
        order = sorted(range(len(problems)), key=lambda number: -sizes[number])
        results: dict[int, Result] = {}
        squares, buffers = None, Buffers()

        def solve(number: int, ways: int) -> float:
            """Returns the share of the variables that carry the answer."""
            matrix, problem, team = self._matrix, problems[number], self._team.split(ways)
            amplitudes, memory = self._amplitudes[problem.rows], self._memory // ways
            if squares:
                (matrix, problem), memory = squares.local(problem, team), memory // 2
            workspace = open_workspace(matrix, amplitudes, problem, memory, buffers, team)
            (results[number],) = drive(InTurn([workspace], matrix.is_convex), [number])
            return int(np.count_nonzero(workspace.multipliers())) / sizes[number]

        if sides := shared_sides(self._matrix, problems, self._memory, ways):
            # Whole matrices pay only if the problems would look at much of them. One is the trial.
            is_one_block = max(sizes) <= ALWAYS_ALLOWED
            if is_one_block or solve(order.pop(len(order) // 2), 1) >= _WORTH_SHARING:
                squares = PairSquares(self._matrix, sides, self._team)
        self._team.limited(ways).map(lambda number: solve(number, ways), order)
        return [results[number] for number in range(len(problems))]

    def _side_by_side(self, sizes: list[int]) -> int:
        if max(sizes) < WORTH_A_THREAD or isinstance(self._matrix, CalledMatrix):
            return 1
        balanced = int(sum(sizes) / max(sizes) / 2)  # so that the last ones leave little idle
        return max(1, min(self._team.size, balanced, self._memory // MEMORY_PER_PROBLEM))


def open_workspace(
    matrix: KernelMatrix,
    amplitudes: Floats,
    problem: Problem,
    memory: int,
    buffers: Buffers,
    team: Team,
) -> CpuWorkspace:
    kind = LinearWorkspace if isinstance(matrix, LinearMatrix) else CpuWorkspace
    return kind(matrix, amplitudes, problem, memory, buffers, team)
