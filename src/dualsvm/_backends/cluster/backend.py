"""Training rows on the workers of a Dask cluster."""

import numpy as np

from dualsvm._backends.cluster.batch import ClusterBatch
from dualsvm._backends.cluster.matrix import ClusterMatrix
from dualsvm._backends.cluster.transfer import fetch
from dualsvm._backends.cluster.workers import Workers
from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.moments import Moments, distant_origin, merge_moments
from dualsvm._backends.protocol import Backend, Drive, Workload
from dualsvm._backends.remote import RemoteRows
from dualsvm._kernels.kernel import Kernel
from dualsvm._qp.problems import ProblemSet
from dualsvm._qp.state import State
from dualsvm._qp.working_set import LARGEST
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_ORIGIN_SAMPLE_ROWS = 512
_COPIES_ON_CLIENT = 4  # Finishing a fit on the client holds about this many copies of the rows.
_MAX_PROBLEMS = 64
# Once a batch has this many rows for each shard, a round's work hides the latency of its trip.
_BATCH_ROWS_PER_SHARD = 1 << 18


class ClusterRows(RemoteRows):
    """Making one sends the rows to the workers."""

    def __init__(self, workers: Workers, header: Matrix) -> None:
        self._workers = workers
        self.header = header
        self.shape = workers.surviving(lambda: workers.shape)

    def open_backend(self, n_threads: int, memory: int) -> "ClusterBackend":
        return ClusterBackend(self._workers, ThreadPool(n_threads), memory)


class ClusterBackend(Backend):
    """`pool` and `memory` are the client's."""

    device = "cluster"
    matrix: ClusterMatrix

    def __init__(self, workers: Workers, pool: ThreadPool, memory: int) -> None:
        self._workers = workers
        self.pool = pool
        self.memory = memory
        self.digest = workers.digest
        # A linear fit that stalls, as beside a column of timestamps, is finished on the client.
        data_bytes = workers.shape[0] * workers.row_bytes
        self.can_take_all_rows = _COPIES_ON_CLIENT * data_bytes <= memory

    def moments(self, weights: Floats | None) -> Moments:
        def gather() -> Moments:
            shard_weights = [
                None if weights is None else weights[rows] for rows in self._workers.rows_by_shard()
            ]
            return merge_moments(self._workers.ask_each("moments", shard_weights))

        return self._workers.surviving(gather)

    def take(self, rows: Ints) -> Matrix:
        return self._workers.surviving(lambda: fetch(self._workers, rows))

    def run(self, problems: ProblemSet, drive: Drive) -> None:
        """Problems advance together, so that they share each round's trip to the workers."""
        # The rows of a batch's working sets may take half of the client's memory.
        working_set_bytes = LARGEST * max(1.0, self._workers.row_bytes)
        n_fitting = int(self.memory / 2 / working_set_bytes)
        max_problems = max(1, min(n_fitting, _MAX_PROBLEMS))
        enough_rows = _BATCH_ROWS_PER_SHARD * self._workers.partition.n_shards

        starts = problems.starts
        n_problems = len(starts) - 1
        first = 0
        while first < n_problems:
            end_by_rows = int(starts.searchsorted(starts[first] + enough_rows))
            end = min(first + max_problems, end_by_rows, n_problems)
            drive(np.arange(first, end), self._open_batch)
            first = end

    def for_rows(self, X: Matrix) -> CpuBackend:
        return CpuBackend(X, self.pool.size, self.memory, Workload())

    def _open_batch(self, state: State) -> ClusterBatch:
        return ClusterBatch(self._workers, self.matrix, self.plan, self.memory, self.pool, state)

    def _matrix_for(self, kernel: Kernel, may_move: bool) -> ClusterMatrix:
        if may_move:
            n_rows = self._workers.shape[0]
            sample = np.arange(0, n_rows, 1 + n_rows // _ORIGIN_SAMPLE_ROWS)
            self.origin = distant_origin(self.take(sample))
        return ClusterMatrix(self._workers, kernel, self.origin)
