"""The Dask actor that holds one worker's share of the rows."""

import pickle
import traceback
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cloudpickle
import numpy as np
from distributed import get_worker

from dualsvm._backends.cluster.messages import Offer, Order, Refreshed
from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cluster.part import Part
from dualsvm._backends.cluster.stripes import stacked
from dualsvm._backends.moments import Moments, moments
from dualsvm._backends.problem import Problem
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix


class KernelTraits(NamedTuple):
    largest_amplitude: float
    suits_float32: bool


class Shard:
    """Its problems are known by their places in the batch."""

    def __init__(self, number: int, pieces: Sequence[Matrix]) -> None:
        self._number, self._X = number, stacked(pieces)
        self._cancelled: list[bool] = []
        self._team = Team(get_worker().state.nthreads, self._cancelled)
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

    def use(self, kernel: Kernel, origin: Floats | None) -> KernelTraits:
        self._own = own = OwnRows(self._X, kernel, origin, self._team)
        with np.errstate(over="ignore"):
            return KernelTraits(float(own.amplitudes.max()), own.matrix.suits_float32)

    def diagonal(self) -> Floats:
        return self._own.matrix.diagonal()

    def times(self, rows: Ints, others: Matrix, weights: Floats) -> Floats:
        return self._own.times(rows, others, weights, np.float64)

    # ---- the problems

    def open(self, parts: Mapping[int, tuple[Problem, Ints]]) -> None:
        self._parts = {place: Part(self._number, self._own, *part) for place, part in parts.items()}

    def advance(self, orders: Mapping[int, Order]) -> dict[int, Offer]:
        return {place: self._parts[place].advance(order) for place, order in orders.items()}

    def forget_checks(self, places: Iterable[int]) -> None:
        for place in places:
            self._parts[place].forget_check()

    def add_to_checks(self, rows: Matrix, terms: Mapping[int, tuple[Ints, Floats]]) -> None:
        for place, (used, weights) in terms.items():
            self._parts[place].add_to_check(rows[used], weights)

    def adopt_checks(self, places: Iterable[int]) -> dict[int, Refreshed]:
        return {place: self._parts[place].adopt_check() for place in places}

    def tally(self, readings: Mapping[int, tuple[Floats, float]]) -> dict[int, Floats]:
        return {place: self._parts[place].tally(*reading) for place, reading in readings.items()}
