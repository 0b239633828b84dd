"""Kernel values on the device: what every source of them offers, and the plainest source."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import (
    KERNEL_ROWS,
    WARP_SIZE,
    DeviceArray,
    Jobs,
    Portion,
    blocks_for,
)
from dualsvm._backends.cuda.pacing import SLOWEST_FLOAT64_RATE, Pacer

READING_COST = 40  # The cost of reading a value from memory, in the unit of `KernelValues.cost`.
MAX_VALUES_HELD = 1 << 27


class KernelValues(ABC):
    """The values k(left row, right row). Rows index the left side, and columns the right."""

    device: Device
    n_rows: int
    memory: int  # The bytes that kernel values may take.
    cost: float  # One value takes as long as this many multiply-adds in float64.

    @abstractmethod
    def add(self, jobs: Jobs, out: DeviceArray) -> None:
        """Add each job's K[rows, columns] @ weights to its destinations in `out`."""

    @abstractmethod
    def fill(self, jobs: Jobs, out: DeviceArray) -> None:
        """Write out[job, column, row] = k(row, column), in the precision of `out`."""

    def rounded(self, roughly: bool) -> "KernelValues":
        """A quicker source for the rounds. `roughly` allows errors near 1e-3."""
        return self

    def block(self, rows: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """K[rows, columns] transposed, in float64."""
        spans = self.device.upload([[0, len(rows), 0, len(columns)]], np.int64)
        jobs = Jobs(rows, columns, None, spans, max_rows=len(rows), max_columns=len(columns))
        out = self.device.xp.empty((len(columns), len(rows)))
        self.fill(jobs, out)
        return out

    def kernel_rows(self, columns: DeviceArray) -> DeviceArray:
        """Each column's values against every row, in float64."""
        return self.block(self.device.xp.arange(self.n_rows, dtype=np.int32), columns)

    @property
    def max_kernel_rows(self) -> int:
        """How many kernel rows may be held at once."""
        return max(1, min(self.memory // 8, MAX_VALUES_HELD) // self.n_rows)


class KernelRows(NamedTuple):
    """Kernel values in the device's memory. A kernel row has one column's values at every row."""

    values: DeviceArray  # float64 (n_slots, n_rows)
    n_rows: int
    # Each column's slot, or -1 if it is not held and so is skipped. None puts column j in slot j.
    slot_of: DeviceArray | None = None

    def add(self, device: Device, jobs: Jobs, out: DeviceArray) -> None:
        if jobs.max_columns == 0:
            return
        row_blocks = blocks_for(jobs.max_rows, WARP_SIZE)
        block_work = WARP_SIZE * jobs.max_columns * READING_COST
        pacer = Pacer(device, block_work / SLOWEST_FLOAT64_RATE)
        for blocks in pacer.launches(len(jobs.spans) * row_blocks):
            portion = Portion(
                first_block=blocks.start,
                row_blocks=row_blocks,
                column_blocks=1,
                first_column=0,
                block_columns=jobs.max_columns,
            )
            arguments = (portion, self, jobs, out)
            device.launch(KERNEL_ROWS, "add_kernel_rows", (len(blocks),), arguments)

    def fill(self, device: Device, jobs: Jobs, out: DeviceArray) -> None:
        """This needs no pacing, since it takes no longer than writing `out` once."""
        grid = (jobs.max_columns, len(jobs.spans))
        device.launch(KERNEL_ROWS, f"fill_kernel_rows_{out.dtype.name}", grid, (self, jobs, out))


class StoredValues(KernelValues):
    """Values that are all in memory. `matrix` is (n_columns, n_rows)."""

    cost = READING_COST

    def __init__(self, device: Device, matrix: DeviceArray) -> None:
        self.device = device
        self.n_rows = matrix.shape[1]
        self.memory = matrix.nbytes
        self._kernel_rows = KernelRows(matrix, self.n_rows)

    def add(self, jobs: Jobs, out: DeviceArray) -> None:
        self._kernel_rows.add(self.device, jobs, out)

    def fill(self, jobs: Jobs, out: DeviceArray) -> None:
        self._kernel_rows.fill(self.device, jobs, out)


def is_worth_sharing(cost: float, n_values: float, n_distinct: float) -> bool:
    """Whether storing the distinct values and reading them back beats computing every value."""
    return n_distinct * (cost + READING_COST) + n_values * READING_COST < n_values * cost
