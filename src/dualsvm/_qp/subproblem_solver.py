"""Which steps to take on the working sets, and for how long."""

import time

import numpy as np

from dualsvm._kernels.matrix import KernelMatrix, Precision, Stored
from dualsvm._qp import newton, smo
from dualsvm._qp.basis import WORTH_FACTORISING, factorise
from dualsvm._qp.requests import Round
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

# Newton steps read so many values in some tens of milliseconds. Then Python looks at the clock and
# at Ctrl-C.
_VALUES_PER_CALL = 1 << 26
_NOTHING_STORED = Stored(
    values=np.empty((0, 0)), slot_of=np.empty(0, np.int64), position_of=np.empty(0, np.int64)
)


class SubproblemSolver:
    """It takes SMO steps, and then Newton steps where those fall short.

    `room` is the number of bytes that the Gram submatrix may reserve to grow into.
    """

    def __init__(self, deadline: float, buffers: Buffers, pool: ThreadPool, room: int = 0) -> None:
        self._deadline = deadline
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
            self._solve(sets, indices[k : k + 1], round_, _NOTHING_STORED, gram)

    def _gram(self, size: int, precision: Precision) -> Floats:
        return self._buffers.matrix("gram", max(1, size), size, precision, self._room)

    def _solve(
        self, sets: WorkingSets, indices: Ints, round_: Round, stored: Stored, gram: Floats
    ) -> None:
        self._pool.stop_if_cancelled()
        smo_work = smo.SmoWork.blank(len(gram), gram.dtype.type, self._buffers)
        unsolved = np.empty(len(indices), np.int64)
        n_unsolved = smo.solve_by_smo(sets, indices, round_, stored, gram, smo_work, unsolved)
        if n_unsolved == 0:
            return

        unsolved = unsolved[:n_unsolved]
        work = newton.NewtonWork.blank(len(gram), self._buffers)
        is_large = sets.sizes[unsolved] >= WORTH_FACTORISING
        newton.solve_by_newton(sets, unsolved[~is_large], round_, stored, gram, work)
        for p in unsolved[is_large].tolist():
            newton.begin_newton(sets, p, stored, gram, work)
            factorise(work.basis, sets, p, gram)
            steps_per_call = 1 + _VALUES_PER_CALL // int(sets.sizes[p]) ** 2
            while time.perf_counter() < self._deadline:
                if not newton.take_newton_steps(sets, p, round_, gram, work, steps_per_call):
                    break
                self._pool.stop_if_cancelled()
