"""The loop's steps on the device.

Newton steps are serial and rare, so a problem that needs float64 goes on in a batch on the host.
Its kernel values still come from the device, except with the linear kernel.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cuda.matrix import DeviceMatrix
from dualsvm._backends.cuda.rounds import Rounds
from dualsvm._kernels.matrix import Products
from dualsvm._qp.state import State
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Ints


class CudaBatch:
    def __init__(
        self,
        state: State,
        matrix: DeviceMatrix,
        open_on_host: Callable[[State], CpuBatch],
        pool: ThreadPool,
    ) -> None:
        self._state, self._matrix, self._pool = state, matrix, pool
        self._open_on_host = open_on_host
        self._is_precise = state.round.requests["precise"]
        self._is_checked = np.ones(len(state.problems), bool)  # and has not stepped since

    def select(self, places: Ints) -> Ints:
        on_device, on_host = self._split(places)
        if len(on_device):
            if len(checked := on_device[self._is_checked[on_device]]):
                self._rounds.restart(checked)
            self._rounds.select(on_device)
        if len(on_host):
            self._host.restart(on_host[self._is_checked[on_host]])
            on_host = self._host.select(on_host)
        self._is_checked[places] = False
        return np.concatenate([on_device, on_host])

    def solve(self, places: Ints) -> None:
        on_device, on_host = self._split(places)
        if len(on_device):
            self._rounds.solve()
        if len(on_host):
            self._host.solve(on_host)

    def update(self, places: Ints) -> None:
        on_device, on_host = self._split(places)
        if len(on_host):
            self._host.update(on_host)
        if len(on_device):
            self._rounds.update()

    def fetch(self, places: Ints) -> None:
        if len(moved := self._split(places[~self._is_checked[places]])[0]):
            self._rounds.fetch(moved)

    def refresh(self, places: Ints, products: Products) -> None:
        self._matrix.add_products(products, np.float64, self._pool)
        self._state.adopt_check(places)
        self._is_checked[places] = True

    @cached_property
    def _rounds(self) -> Rounds:
        return Rounds(self._matrix.values, self._state)

    @cached_property
    def _host(self) -> CpuBatch:
        return self._open_on_host(self._state)

    def _split(self, places: Ints) -> tuple[Ints, Ints]:
        return places[~self._is_precise[places]], places[self._is_precise[places]]
