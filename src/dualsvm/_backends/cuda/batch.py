"""The loop's steps on the device.

Newton steps are serial and rare, so a problem that needs float64 goes on in a batch on the host.
Its kernel values still come from the device, except with the linear kernel.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dualsvm._backends.cpu.batch import CpuBatch
from dualsvm._backends.cuda.matrix import DeviceMatrix
from dualsvm._backends.cuda.rounds import DeviceRounds
from dualsvm._kernels.matrix import Products
from dualsvm._qp.state import State
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Ints


class CudaBatch:
    """A `Batch` that sends each problem to the device's rounds or to the host's."""

    def __init__(
        self,
        state: State,
        matrix: DeviceMatrix,
        open_on_host: Callable[[State], CpuBatch],
        pool: ThreadPool,
    ) -> None:
        self._state = state
        self._matrix = matrix
        self._pool = pool
        self._open_on_host = open_on_host
        # This is a view, so it follows the loop when that moves a problem to float64.
        self._is_precise = state.round.requests["precise"]
        # These problems have taken no step since their last check.
        self._is_checked = np.ones(len(state.problems), bool)

    def select(self, indices: Ints) -> Ints:
        on_device, on_host = self._split(indices)
        if len(on_device) > 0:
            checked = on_device[self._is_checked[on_device]]
            if len(checked) > 0:
                self._rounds.restart(checked)
            self._rounds.select(on_device)
        if len(on_host) > 0:
            self._host.restart(on_host[self._is_checked[on_host]])
            on_host = self._host.select(on_host)
        self._is_checked[indices] = False
        return np.concatenate([on_device, on_host])

    def solve(self, indices: Ints) -> None:
        on_device, on_host = self._split(indices)
        if len(on_device) > 0:
            self._rounds.solve()
        if len(on_host) > 0:
            self._host.solve(on_host)

    def update(self, indices: Ints) -> None:
        on_device, on_host = self._split(indices)
        # The host goes first, so that it works while the device is still solving.
        if len(on_host) > 0:
            self._host.update(on_host)
        if len(on_device) > 0:
            self._rounds.update()

    def fetch(self, indices: Ints) -> None:
        moved_on_device, _ = self._split(indices[~self._is_checked[indices]])
        if len(moved_on_device) > 0:
            self._rounds.fetch(moved_on_device)

    def refresh(self, indices: Ints, products: Products) -> None:
        self._matrix.add_products(products, np.float64, self._pool)
        self._state.adopt_check(indices)
        self._is_checked[indices] = True

    @cached_property
    def _rounds(self) -> DeviceRounds:
        return DeviceRounds(self._matrix.values, self._state)

    @cached_property
    def _host(self) -> CpuBatch:
        return self._open_on_host(self._state)

    def _split(self, indices: Ints) -> tuple[Ints, Ints]:
        """The problems whose rounds run on the device, and those whose rounds run on the host."""
        is_on_host = self._is_precise[indices]
        return indices[~is_on_host], indices[is_on_host]
