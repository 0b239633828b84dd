"""The Dask actor that holds one worker's share of the rows."""

import pickle
import time
import traceback
from collections.abc import Mapping, Sequence

import cloudpickle
import numpy as np
from distributed import Status, get_worker, secede

from dualsvm._backends.cluster.local_rows import LocalRows
from dualsvm._backends.cluster.messages import RoundMessage, ShardReply
from dualsvm._backends.cluster.partition import stacked
from dualsvm._backends.cluster.problem_share import ProblemShare, ShardVariables
from dualsvm._backends.moments import Moments, moments
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

_POLL_SECONDS = 0.05


def keep_busy() -> None:
    """A task that runs until it is released, and takes none of the worker's threads.

    The scheduler does not see calls to actors. Without a task it would close the worker as idle.
    """
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state != "cancelled" and worker.status not in (Status.closing, Status.closed):
        time.sleep(_POLL_SECONDS)


class Shard:
    """Dask calls only `answer` and `stop`. The client reaches the other methods through `answer`.

    Rows are known by their indices in the shard, and problems by their indices in the batch.
    """

    def __init__(self, number: int, pieces: Sequence[Matrix]) -> None:
        self._number = number
        self._X = stacked(pieces)
        self._cancelled: list[bool] = []  # The pool gives up its work once this has an entry.
        self._pool = ThreadPool(get_worker().state.nthreads, self._cancelled)
        self._problems: dict[int, ProblemShare] = {}
        self._product_rows: Sequence[Ints] = []
        self._product_sums: list[Floats] = []

    def answer(self, request: bytes) -> bytes:
        """Call the method that the request names.

        One pickle each way costs far less than letting Dask walk through a nested message. An error
        is returned and not raised, so that the client cannot mistake it for a broken connection.
        """
        method_name, arguments = pickle.loads(request)
        try:
            method = getattr(self, method_name)
            return pickle.dumps(method(*arguments), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
            return bytes(cloudpickle.dumps(error))

    async def stop(self) -> None:
        """Dask runs a coroutine on its event loop, so this is heard even while `answer` is busy."""
        self._cancelled.append(True)

    def moments(self, weights: Floats | None) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            return moments(self._X, weights)

    def take(self, rows: Ints) -> Matrix:
        return self._X[rows]

    def use(self, kernel: Kernel, origin: Matrix | None) -> Accuracy:
        """Fix the kernel. The methods below need this call first."""
        with np.errstate(over="ignore", invalid="ignore"):
            self._rows = LocalRows(self._X, kernel, origin, self._pool)
            self._norm_bounds = self._rows.matrix.norm_bounds()
            return self._rows.matrix.accuracy()

    def diagonal(self) -> Floats:
        return self._rows.matrix.diagonal()

    def norm_bounds(self) -> Floats:
        return self._norm_bounds

    def begin_products(self, rows: Sequence[Ints]) -> None:
        """Start a sum of 0 at each product's rows."""
        self._product_rows = rows
        self._product_sums = [np.zeros(len(own)) for own in rows]

    def add_products(self, others: Matrix, terms: Sequence[tuple[Ints, Floats]]) -> None:
        """Add kernel values against `others`. Each product says which of those, by what weights."""
        products = zip(self._product_rows, self._product_sums, terms, strict=True)
        for rows, sums, (used, weights) in products:
            sums += self._rows.matvec(rows, others[used], weights, np.float64)

    def end_products(self) -> list[Floats]:
        sums = self._product_sums
        self._product_rows = []
        self._product_sums = []
        return sums

    def open(self, problems: Mapping[int, ShardVariables]) -> None:
        """Take these problems, in the place of any that had the same indices."""
        for index, variables in problems.items():
            self._problems[index] = ProblemShare(self._number, self._rows, variables)

    def advance(self, messages: Mapping[int, RoundMessage]) -> dict[int, ShardReply]:
        return {
            index: self._problems[index].advance(message) for index, message in messages.items()
        }
