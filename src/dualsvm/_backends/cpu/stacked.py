"""Several small kernel matrices as one, so that all their problems go through the loop together.

A small problem's time is mostly Python's, and a batch pays that only once. Each fold behind a
scaler has rows of its own, and each gamma a kernel of its own, so they could not share a batch
otherwise.
"""

from dataclasses import replace

import numpy as np

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.protocol import Backend, Workload
from dualsvm._kernels.costs import SMALL
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Stored
from dualsvm._kernels.rows import read_only
from dualsvm._kernels.stored import StoredMatrix
from dualsvm._qp.gap import RoundOff
from dualsvm._runtime.buffers import stride
from dualsvm._runtime.types import Floats


class _BlockDiagonalMatrix(StoredMatrix):
    """Only the values within a block have a meaning, so a problem's rows must be of one block."""

    def __init__(self, held: Stored, is_convex: bool) -> None:
        self.held = held
        self.is_convex = is_convex

    def diagonal(self) -> Floats:
        return self.held.values[self.held.slot_of, self.held.position_of]


class Stack:
    """Copies of backends' whole kernel matrices. Their rows are numbered on from one to the next.

    It has room for `n_rows` rows, in matrices of up to `width` rows.
    """

    def __init__(self, n_rows: int, width: int) -> None:
        self._values = np.empty((n_rows, stride(width)))
        self._round_offs: list[RoundOff] = []
        self._is_convex = True
        self._suits_float32 = True
        self._n_rows = 0

    @staticmethod
    def takes(backend: Backend) -> bool:
        return backend.plan.cache == "whole matrix" and backend.shape.n_rows <= SMALL

    def has_room_for(self, backend: Backend) -> bool:
        return self._n_rows + backend.shape.n_rows <= len(self._values)

    def add(self, backend: Backend) -> int:
        """Add the matrix of the kernel that `backend` is using. Returns its first row's number."""
        assert isinstance(backend.matrix, StoredMatrix)
        first = self._n_rows
        n_rows = backend.shape.n_rows
        block = self._values[first : first + n_rows]
        block[:, :n_rows] = backend.matrix.held.values[:, :n_rows]
        block[:, n_rows:] = 0  # Sums run over whole chunks of a row.
        self._round_offs.append(backend.round_off)
        self._is_convex &= backend.matrix.is_convex
        self._suits_float32 &= backend.plan.float32_rounds
        self._latest = backend
        self._n_rows += n_rows
        return first

    def emptied(self) -> Backend:
        """A backend of the matrices that were added, which is valid until the next is added."""
        parts = self._round_offs
        latest = self._latest
        positions = np.concatenate([np.arange(len(part.norm_bounds)) for part in parts])
        values = read_only(self._values[: self._n_rows], np.float64)
        held = Stored(values, np.arange(self._n_rows), positions)

        backend = CpuBackend(values, latest.pool.size, latest.memory, Workload())
        backend.pool = latest.pool
        backend.kernel = Kernel("precomputed")
        # In a batch of many, even small problems gain from float32 rounds.
        backend.plan = replace(latest.plan, float32_rounds=self._suits_float32, float64_up_to=0)
        backend.matrix = backend._computed = _BlockDiagonalMatrix(held, self._is_convex)
        # The largest errors of any block hold for all.
        backend.round_off = RoundOff(
            np.concatenate([part.norm_bounds for part in parts]),
            max(part.value_error for part in parts),
            max(part.asymmetry for part in parts),
            max(part.origin_norm for part in parts),
        )
        self._round_offs = []
        self._is_convex = True
        self._suits_float32 = True
        self._n_rows = 0
        return backend
