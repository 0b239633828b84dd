"""Training rows on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dualsvm._backends.cluster.batch import ClusterBatch
from dualsvm._backends.cluster.crew import Crew
from dualsvm._backends.cluster.transfer import fetch, portions
from dualsvm._backends.moments import distant_origin, merge_moments
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Batch, Result
from dualsvm._backends.remote import RemoteRows
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import require_finite_kernel
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix

_SAMPLE = 512  # rows, from which to choose the origin
_PROBLEMS_AT_ONCE = 64
_ROWS_AT_ONCE = 1 << 18  # for each shard: with this many, a round's work hides its latency
_BLOCK_ROWS = 4096  # about how many rows the client holds for each problem


class ClusterRows(RemoteRows):
    def __init__(self, crew: Crew, header: Matrix) -> None:
        self._crew, self.header = crew, header
        self.shape = crew.surviving(lambda: crew.shape)

    def open_backend(self, n_threads: int, memory: int) -> "ClusterBackend":
        return ClusterBackend(self._crew, Team(n_threads), memory)


class ClusterBackend:
    def __init__(self, crew: Crew, team: Team, memory: int) -> None:
        self._crew, self._team, self._memory = crew, team, memory
        self.digest = crew.digest
        self.origin: Floats | None = None

    def variance(self, weights: Floats | None) -> float:
        def step() -> float:
            shares = [(None if weights is None else weights[rows],) for rows in self._holdings()]
            return merge_moments(self._crew.ask_each("moments", shares)).variance

        return self._crew.surviving(step)

    def use(self, kernel: Kernel, shift_invariant: bool) -> None:
        if kernel.name == "linear" and shift_invariant:
            n_rows = self._crew.shape[0]
            self.origin = distant_origin(self.take(np.arange(0, n_rows, 1 + n_rows // _SAMPLE)))
        self._kernel = kernel
        traits = self._crew.prepare("use", kernel, self.origin)
        self._amplitude = max(each.largest_amplitude for each in traits)
        self._suits_float32 = all(each.suits_float32 for each in traits)
        require_finite_kernel(self._amplitude)

    def diagonal(self) -> Floats:
        def step() -> Floats:
            diagonal = np.empty(self._crew.shape[0])
            diagonal[np.concatenate(self._holdings())] = np.concatenate(self._crew.ask("diagonal"))
            return diagonal

        return self._crew.surviving(step)

    def take(self, rows: Ints) -> Matrix:
        return self._crew.surviving(lambda: fetch(self._crew, rows))

    def times(self, rows: Ints, terms: Ints, weights: Floats) -> Floats:
        def step() -> Floats:
            crew, out = self._crew, np.zeros(len(rows))
            places, names = zip(*crew.stripes.split(rows), strict=True)
            for span, others in portions(crew, terms):
                sums = crew.ask_each("times", [(each, others, weights[span]) for each in names])
                out[np.concatenate(places)] += np.concatenate(sums)
            return out

        return self._crew.surviving(step)

    def run(
        self, problems: Sequence[Problem], drive: Callable[[Batch, Sequence[int]], list[Result]]
    ) -> list[Result]:
        """Problems advance together, so that they share each round's trip to the workers."""
        results: list[Result] = []
        for numbers in self._batches(problems):
            together = [problems[number] for number in numbers]
            kernel = self._kernel, self.origin, self._amplitude, self._suits_float32
            batch = ClusterBatch(self._crew, together, *kernel, self._memory, self._team)
            results += drive(batch, numbers)
        return results

    def _batches(self, problems: Sequence[Problem]) -> Iterator[list[int]]:
        fitting = int(self._memory / 2 / (_BLOCK_ROWS * max(1.0, self._crew.row_bytes)))
        most, room = min(_PROBLEMS_AT_ONCE, fitting), _ROWS_AT_ONCE * self._crew.stripes.n_shards
        numbers, n_rows = [], 0
        for number, problem in enumerate(problems):
            numbers.append(number)
            n_rows += len(problem.rows)
            if len(numbers) >= most or n_rows >= room or number == len(problems) - 1:
                yield numbers
                numbers, n_rows = [], 0

    def _holdings(self) -> list[Ints]:
        return [rows for rows, _ in self._crew.stripes.split(np.arange(self._crew.shape[0]))]
