"""Kernel values of sparse rows, in float64."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualsvm._backends.cuda.device import Device
from dualsvm._backends.cuda.launches import KERNEL_ROWS, DeviceArray, DeviceFormula, Jobs
from dualsvm._backends.cuda.pacing import SLOWEST_FLOAT64_RATE, Pacer
from dualsvm._backends.cuda.values import KernelRows, KernelValues
from dualsvm._runtime.chunks import slices
from dualsvm._runtime.types import Floats, Matrix


class DeviceCsr(NamedTuple):
    """A CSR matrix with sorted indices, and each row's squared norm."""

    values: DeviceArray
    indices: DeviceArray
    starts: DeviceArray
    norms: DeviceArray

    @classmethod
    def of(cls, device: Device, X: Matrix) -> "DeviceCsr":
        return cls(
            values=device.upload(X.data, np.float64),
            indices=device.upload(X.indices, np.int32),
            starts=device.upload(X.indptr, np.int64),
            norms=device.upload(squared_norms(X), np.float64),
        )


class FeatureIndex(NamedTuple):
    """An inverted index: the left side's entries, sorted by feature.

    For each entry of the right side, `starts` and `ends` bound the left entries of its feature.
    """

    values: DeviceArray
    rows: DeviceArray
    starts: DeviceArray
    ends: DeviceArray

    @classmethod
    def of(cls, device: Device, left: DeviceCsr, right: DeviceCsr) -> "FeatureIndex":
        xp = device.xp
        order = xp.argsort(left.indices)
        features = left.indices[order]
        rows = xp.searchsorted(left.starts, order, side="right") - 1
        return cls(
            values=left.values[order],
            rows=rows.astype(np.int32),
            starts=xp.searchsorted(features, right.indices, side="left"),
            ends=xp.searchsorted(features, right.indices, side="right"),
        )


class SparseValues(KernelValues):
    """Computes whole kernel rows, as many at a time as memory allows, and keeps the latest."""

    cost = 500

    def __init__(
        self, device: Device, formula: DeviceFormula, left: DeviceCsr, right: DeviceCsr, memory: int
    ) -> None:
        self.device = device
        self.n_rows = len(left.norms)
        self.memory = memory
        self._formula = formula
        self._left = left
        self._right = right
        self._index = FeatureIndex.of(device, left, right)
        self._latest: KernelRows | None = None

    @property
    def max_kernel_rows(self) -> int:
        return max(1, self.memory // 8 // self.n_rows)

    def kernel_rows(self, columns: DeviceArray) -> DeviceArray:
        self._latest = None  # The new kernel rows need its memory.
        out = self.device.xp.empty((len(columns), self.n_rows))
        pacer = Pacer(self.device, self.n_rows * self.cost / SLOWEST_FLOAT64_RATE)
        for blocks in pacer.launches(len(columns)):
            span = slice(blocks.start, blocks.stop)
            arguments = (
                self._left,
                self._right,
                self._index,
                self._formula,
                columns[span],
                self.n_rows,
                out[span],
            )
            self.device.launch(KERNEL_ROWS, "sparse_kernel_rows", (len(blocks),), arguments)
        return out

    def add(self, jobs: Jobs, out: DeviceArray) -> None:
        for kernel_rows in self._covering(jobs.columns):
            kernel_rows.add(self.device, jobs, out)
            del kernel_rows  # These must be freed before the next are made.

    def fill(self, jobs: Jobs, out: DeviceArray) -> None:
        for kernel_rows in self._covering(jobs.columns):
            kernel_rows.fill(self.device, jobs, out)
            del kernel_rows  # These must be freed before the next are made.

    def _covering(self, columns: DeviceArray) -> Iterator[KernelRows]:
        """Yield sets of kernel rows that together hold each of these columns exactly once.

        The latest set comes first. So a round's update reuses what its Gram submatrix computed.
        """
        xp = self.device.xp
        n_columns = len(self._right.norms)
        is_needed = xp.zeros(n_columns + 1, bool)  # Padding is -1, and so marks the extra entry.
        is_needed[columns] = True
        is_needed = is_needed[:-1]
        if self._latest is not None:
            assert self._latest.slot_of is not None
            is_needed &= self._latest.slot_of < 0
            yield self._latest
        needed = xp.flatnonzero(is_needed).astype(np.int32)
        for span in slices(len(needed), self.max_kernel_rows):
            if span.start > 0:
                self.device.wait()  # Otherwise Ctrl-C would have to wait for a long queue.
            slot_of = xp.full(n_columns, -1, np.int32)
            slot_of[needed[span]] = xp.arange(span.stop - span.start, dtype=np.int32)
            self._latest = KernelRows(self.kernel_rows(needed[span]), self.n_rows, slot_of)
            yield self._latest


def squared_norms(X: Matrix) -> Floats:
    """Each row's squared norm, for a CSR matrix on the host."""
    n_rows = X.shape[0]
    row_of_entry = np.arange(n_rows).repeat(np.diff(X.indptr))
    with np.errstate(over="ignore"):
        norms = np.bincount(row_of_entry, weights=X.data**2, minlength=n_rows)
    return norms.astype(np.float64, copy=False)
