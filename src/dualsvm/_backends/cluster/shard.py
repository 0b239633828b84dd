"""The Dask actor that holds one worker's share of the rows."""

import pickle
import time
import traceback
from collections.abc import Mapping, Sequence

import cloudpickle
import numpy as np
from distributed import Status, get_worker, secede

from dualsvm._backends.cluster.messages import Offer, Order
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cluster.part import Part
from dualsvm._backends.cluster.partition import stacked
from dualsvm._backends.moments import Moments, moments
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy
from dualsvm._qp.problems import Variables
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_LOOK_SECONDS = 0.05


def keep_busy() -> None:
    """A task that runs until it is released, and takes none of the worker's threads.

    The scheduler sees no calls to actors. Without a task it would close the worker as idle.
    """
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state != "cancelled" and worker.status not in (Status.closing, Status.closed):
        time.sleep(_LOOK_SECONDS)


class Shard:
    """Its problems are known by their places in the batch."""

    def __init__(self, number: int, pieces: Sequence[Matrix]) -> None:
        self._number, self._X = number, stacked(pieces)
        self._cancelled: list[bool] = []
        self._pool = ThreadPool(get_worker().state.nthreads, self._cancelled)
        self._parts: dict[int, Part] = {}

    def answer(self, request: bytes) -> bytes:
        """Call a method below. One pickle each way costs far less than Dask's walk of a message.

        An error is returned too, so that the client cannot mistake it for a broken connection.
        """
        method, arguments = pickle.loads(request)
        try:
            return pickle.dumps(getattr(self, method)(*arguments), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
            return bytes(cloudpickle.dumps(error))

    async def stop(self) -> None:
        """Being a coroutine, this is heard while `answer` is busy on its own thread."""
        self._cancelled.append(True)

    # ---- the rows

    def moments(self, weights: Floats | None) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            return moments(self._X, weights)

    def take(self, rows: Ints) -> Matrix:
        return self._X[rows]

    def use(self, kernel: Kernel, origin: Floats | None) -> Accuracy:
        with np.errstate(over="ignore", invalid="ignore"):
            self._own = OwnRows(self._X, kernel, origin, self._pool)
            self._norm_bounds = self._own.matrix.norm_bounds()
            return self._own.matrix.accuracy()

    def diagonal(self) -> Floats:
        return self._own.matrix.diagonal()

    def norm_bounds(self) -> Floats:
        return self._norm_bounds

    def begin_products(self, rows: Sequence[Ints]) -> None:
        self._rows, self._sums = rows, [np.zeros(len(each)) for each in rows]

    def add_products(self, others: Matrix, terms: Sequence[tuple[Ints, Floats]]) -> None:
        for rows, sums, (used, weights) in zip(self._rows, self._sums, terms, strict=True):
            sums += self._own.matvec(rows, others[used], weights, np.float64)

    def end_products(self) -> list[Floats]:
        sums, self._rows, self._sums = self._sums, (), []
        return list(sums)

    # ---- the problems

    def open(self, parts: Mapping[int, tuple[Variables, Ints]]) -> None:
        self._parts |= {p: Part(self._number, self._own, *part) for p, part in parts.items()}

    def advance(self, orders: Mapping[int, Order]) -> dict[int, Offer]:
        return {place: self._parts[place].advance(order) for place, order in orders.items()}
