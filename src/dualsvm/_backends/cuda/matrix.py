"""The device's float64 kernel values, for code that runs on the host."""

import threading

import numpy as np

from dualsvm._backends.cuda.launches import MOST_JOBS
from dualsvm._backends.cuda.values import READING_COST, Values, add_sums
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products
from dualsvm._runtime import ragged
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints


class DeviceMatrix(KernelMatrix):
    """Any thread may call it."""

    cost = value_cost = READING_COST  # to the host, which should therefore cache nothing

    def __init__(
        self,
        values: Values,
        diagonal: Floats,
        norm_bounds: Floats,
        accuracy: Accuracy,
        is_convex: bool,
    ) -> None:
        self.values, self.is_convex = values, is_convex
        self._diagonal, self._norm_bounds = diagonal, norm_bounds
        # The device chooses its own arithmetic for the rounds.
        self._accuracy, self._turn = accuracy._replace(suits_float32=True), threading.Lock()

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        device, listed = self.values.device, products.spans[products.spans[:, 1::2].all(axis=1)]
        for first in range(0, len(listed), MOST_JOBS):
            spans = listed[first : first + MOST_JOBS]
            rows, sizes = ragged.spanned(products.rows, spans), spans[:, 1]
            columns, weights = (ragged.spanned(each, spans[:, 2:]) for each in products[1:3])
            with self._turn, device.in_use():
                out, row_spans = device.xp.zeros(len(rows)), np.c_[sizes.cumsum() - sizes, sizes]
                add_sums(
                    self.values,
                    device.upload(rows, np.int32),
                    row_spans,
                    spans[:, 3],
                    columns,
                    weights,
                    out,
                )
                products.out[ragged.ranges(spans[:, 4], sizes)] += device.download(out)

    def accuracy(self) -> Accuracy:
        return self._accuracy

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        device = self.values.device
        with self._turn, device.in_use():
            tile = self.values.tile(device.upload(rows, np.int32), device.upload(columns, np.int32))
            values = device.download(tile)
        out[slots, : len(rows)] = values

    def norm_bounds(self) -> Floats:
        return self._norm_bounds

    def diagonal(self) -> Floats:
        return self._diagonal
