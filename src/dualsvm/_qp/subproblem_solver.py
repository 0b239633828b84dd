"""Which steps to take on the working sets, and for how long."""

import time

import numpy as np

from dualsvm._kernels.matrix import KernelMatrix, Precision, Stored
from dualsvm._kernels.rows import read_only
from dualsvm._qp import newton, smo
from dualsvm._qp.basis import WORTH_FACTORISING, blank_basis, factorise
from dualsvm._qp.subproblem import Round
from dualsvm._qp.working_set import WorkingSets
from dualsvm._runtime.buffers import Buffers, stride
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_VALUES_PER_CALL = 1 << 26  # some tens of milliseconds, between looks at the clock and Ctrl-C
_NOTHING = Stored(read_only(np.empty((0, 0)), np.float64), *np.empty((2, 0), np.int64))


class SubproblemSolver:
    def __init__(self, deadline: float, buffers: Buffers, pool: ThreadPool, room: int = 0) -> None:
        self._deadline, self._buffers, self._pool, self._room = deadline, buffers, pool, room

    def solve(
        self,
        sets: WorkingSets,
        numbers: Ints,
        current: Round,
        matrix: KernelMatrix,
        precision: Precision,
    ) -> None:
        """With values in memory one call takes all the problems, and otherwise each has its own."""
        spans = np.column_stack([sets.starts[numbers], sets.sizes[numbers]])
        if held := matrix.stored(sets.ids, spans, self._pool):
            self._solve(sets, numbers, current, held, self._gram(int(spans[:, 1].max()), precision))
            return
        for k, (first, size) in enumerate(spans.tolist()):
            gram = self._gram(size, precision)
            matrix.fill_gram(sets.ids[first : first + size], gram, self._pool)
            self._solve(sets, numbers[k : k + 1], current, _NOTHING, gram)

    def _gram(self, size: int, precision: Precision) -> Floats:
        return self._buffers.matrix("gram", max(1, size), size, precision, self._room)

    def _solve(
        self, sets: WorkingSets, numbers: Ints, current: Round, held: Stored, gram: Floats
    ) -> None:
        self._pool.stop_if_cancelled()
        size, unsolved = len(gram), np.empty(len(numbers), np.int64)
        work = self._buffers.take("work", smo.WORK_ROWS * stride(size), gram.dtype.type)
        lists = np.empty((3, size + smo.MOST_MOVERS), np.int64)
        count = smo.solve_by_smo(
            sets, numbers, current, held, gram, work, lists, np.empty(smo.MOST_MOVERS), unsolved
        )
        if not count:
            return
        unsolved, basis = (
            unsolved[:count],
            blank_basis(self._buffers.matrix("factor", size, size, np.float64, 0)),
        )
        is_large, work = sets.sizes[unsolved] >= WORTH_FACTORISING, np.empty((3, size))

        def step(numbers: Ints, held: Stored, is_fresh: bool, most_steps: int) -> bool:
            arguments = current, held, gram, basis, is_fresh, most_steps, work, lists
            return bool(newton.solve_by_newton(sets, numbers, *arguments))

        if not is_large.all():
            step(unsolved[~is_large], held, True, _VALUES_PER_CALL)
        for number in unsolved[is_large, None]:
            step(number, held, True, 0)  # to gather the Gram submatrix
            factorise(basis, sets, int(number[0]), gram)
            at_once = 1 + _VALUES_PER_CALL // int(sets.sizes[number[0]]) ** 2
            while time.perf_counter() < self._deadline and step(number, _NOTHING, False, at_once):
                self._pool.stop_if_cancelled()
