"""Which steps to take on the working sets, and for how long."""

import threading
import time
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.matrix import NOTHING_STORED, KernelMatrix, Precision, Stored
from dualsvm._qp import newton, smo
from dualsvm._qp.basis import factorise_by_lapack
from dualsvm._qp.blocks import BlockSolver
from dualsvm._qp.requests import Round
from dualsvm._qp.subproblem import GramSource
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers, padded
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_TINY = 100  # Working sets up to this size take their Newton steps without a look at the clock.


class SolverWork(NamedTuple):
    """Work space for SMO and Newton steps in float64, on one working set of up to some `size`."""

    gram: Writable[Floats2D]  # (size, padded size)
    table: Writable[Floats1D]
    direction: smo.Direction
    unsolved: Writable[Ints1D]  # (1,)
    newton: newton.NewtonWork

    @classmethod
    def blank(cls, size: int, buffers: Buffers) -> "SolverWork":
        return cls(
            gram=buffers.matrix("gram", size, size, np.float64, room=0),
            table=smo.table_space(size, np.float64, buffers),
            direction=smo.Direction.blank(),
            unsolved=np.empty(1, np.int64),
            newton=newton.NewtonWork.blank(size, buffers),
        )


_main_thread_work: list[SolverWork] = []


def solver_work(size: int, buffers: Buffers) -> SolverWork:
    """Work space for a small problem. The main thread keeps it from one fit to the next.

    Fresh pages would cost a small fit a tenth of its time. The largest such space takes 17 MB,
    which is too much to keep for every thread.
    """
    if threading.current_thread() is not threading.main_thread():
        return SolverWork.blank(size, buffers)
    if not _main_thread_work or len(_main_thread_work[0].gram) < size:
        _main_thread_work[:] = [SolverWork.blank(padded(size), Buffers())]
    return _main_thread_work[0]


class SubproblemSolver:
    """It takes SMO steps, and then Newton steps where those fall short.

    `blocks_from` is the plan's `nearby_blocks_from`. `room` is the number of bytes that the Gram
    submatrix may reserve to grow into.
    """

    def __init__(
        self, deadline: float, blocks_from: float, buffers: Buffers, pool: ThreadPool, room: int = 0
    ) -> None:
        self._deadline = deadline
        self._blocks_from = blocks_from
        self._buffers = buffers
        self._pool = pool
        self._room = room

    def solve(
        self,
        sets: WorkingSets,
        indices: Ints,
        round_: Round,
        matrix: KernelMatrix,
        precision: Precision,
    ) -> None:
        """Improve the working sets of the problems at `indices`."""
        sizes = sets.sizes[indices]
        spans = np.column_stack([sets.starts[indices], sizes])
        stored = matrix.stored(sets.ids, spans, self._pool)
        if stored:  # With the kernel values in memory, one call takes all the problems.
            self._solve(sets, indices, round_, stored, self._gram(int(sizes.max()), precision))
            return
        for k, (first, size) in enumerate(spans.tolist()):
            gram = self._gram(size, precision)
            matrix.fill_gram(sets.ids[first : first + size], gram, self._pool)
            p = int(indices[k])
            # The last round shows whether SMO needs many steps, which is when blocks pay.
            is_hard = round_.progress[p]["steps"] > size >= self._blocks_from
            if is_hard and precision is np.float32:
                BlockSolver(sets, p, gram, self._buffers, self._pool).solve(
                    round_, p, self._deadline
                )
            else:
                self._solve(sets, indices[k : k + 1], round_, NOTHING_STORED, gram)

    def _gram(self, size: int, precision: Precision) -> Floats:
        return self._buffers.matrix("gram", max(1, size), size, precision, self._room)

    def _solve(
        self, sets: WorkingSets, indices: Ints, round_: Round, stored: Stored, gram: Floats
    ) -> None:
        self._pool.stop_if_cancelled()
        source = GramSource.blank(stored, len(gram))
        table = smo.table_space(len(gram), gram.dtype.type, self._buffers)
        direction = smo.Direction.blank()
        unsolved = np.empty(len(indices), np.int64)
        n_unsolved = smo.solve_by_smo(
            sets, indices, round_, gram, source, table, direction, unsolved
        )
        if n_unsolved == 0:
            return

        unsolved = unsolved[:n_unsolved]
        work = newton.NewtonWork.blank(len(gram), self._buffers)
        is_tiny = sets.sizes[unsolved] <= _TINY
        newton.solve_by_newton(sets, unsolved[is_tiny], round_, gram, source, work)
        has_gram = len(indices) == 1
        for p in unsolved[~is_tiny].tolist():
            if not newton.begin_newton(sets, p, gram, source, work, has_gram, newton.MOST_IN_CACHE):
                factorise_by_lapack(work.basis, sets.group[sets.starts[p] :], gram)
            while time.perf_counter() < self._deadline:
                if not newton.take_newton_steps(sets, p, round_, gram, source, work):
                    break
                self._pool.stop_if_cancelled()
