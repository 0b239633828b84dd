"""Training rows on the workers of a Dask cluster."""

from functools import partial

import numpy as np

from dualsvm._backends.cluster.batch import ClusterBatch
from dualsvm._backends.cluster.matrix import ClusterMatrix
from dualsvm._backends.cluster.transfer import fetch
from dualsvm._backends.cluster.workers import Workers
from dualsvm._backends.moments import Moments, distant_origin, merge_moments
from dualsvm._backends.protocol import Backend, Drive
from dualsvm._backends.remote import RemoteRows
from dualsvm._kernels.kernel import Kernel
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.working_set import LARGEST
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_SAMPLE = 512  # rows, from which to choose the origin
_PROBLEMS_AT_ONCE = 64
_ROWS_AT_ONCE = 1 << 18  # for each shard: with this many, a round's work hides its latency


class ClusterRows(RemoteRows):
    def __init__(self, workers: Workers, header: Matrix) -> None:
        self._workers, self.header = workers, header
        self.shape = workers.surviving(lambda: workers.shape)

    def open_backend(self, n_threads: int, memory: int) -> "ClusterBackend":
        return ClusterBackend(self._workers, ThreadPool(n_threads), memory)


class ClusterBackend(Backend):
    device = "cluster"
    has_local_rows = False
    matrix: ClusterMatrix

    def __init__(self, workers: Workers, pool: ThreadPool, memory: int) -> None:
        self._workers, self.pool, self.memory = workers, pool, memory
        self.digest = workers.digest

    def moments(self, weights: Floats | None) -> Moments:
        def step() -> Moments:
            holdings = self._workers.holdings()
            shares = [(None if weights is None else weights[rows],) for rows in holdings]
            return merge_moments(self._workers.ask_each("moments", shares))

        return self._workers.surviving(step)

    def take(self, rows: Ints) -> Matrix:
        return self._workers.surviving(lambda: fetch(self._workers, rows))

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Problems advance together, so that they share each round's trip to the workers."""
        workers, starts, first = self._workers, problems.starts, 0
        fitting = int(self.memory / 2 / (LARGEST * max(1.0, workers.row_bytes)))
        most, room = (
            max(1, min(_PROBLEMS_AT_ONCE, fitting)),
            _ROWS_AT_ONCE * workers.partition.n_shards,
        )
        while first < len(starts) - 1:
            last = min(
                first + most, int(starts.searchsorted(starts[first] + room)), len(starts) - 1
            )
            drive(
                np.arange(first, last),
                partial(ClusterBatch, workers, self.matrix, self.plan, self.memory, self.pool),
            )
            first = last

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> ClusterMatrix:
        if may_move:
            n_rows = self._workers.shape[0]
            self.origin = distant_origin(self.take(np.arange(0, n_rows, 1 + n_rows // _SAMPLE)))
        return ClusterMatrix(self._workers, kernel, self.origin)
