"""The device's float64 kernel values, for code that runs on the host."""

import threading

import numpy as np

from dualsvm._backends.cuda.sums import Terms, kernel_sums
from dualsvm._backends.cuda.values import READING_COST, KernelValues
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products
from dualsvm._runtime import ragged
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints


class DeviceMatrix(KernelMatrix):
    """A kernel matrix whose values come from a GPU. Any thread may call it."""

    # To the host these values are as cheap as stored ones, so it caches none.
    cost = READING_COST
    value_cost = READING_COST

    def __init__(
        self,
        values: KernelValues,
        diagonal: Floats,
        norm_bounds: Floats,
        accuracy: Accuracy,
        is_convex: bool,
    ) -> None:
        self.values = values
        self.is_convex = is_convex
        self._diagonal = diagonal
        self._norm_bounds = norm_bounds
        # The device chooses its own arithmetic for the rounds, so any data can start there.
        self._accuracy = accuracy._replace(suits_float32=True)
        self._lock = threading.Lock()

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        is_wanted = (products.spans[:, 1] > 0) & (products.spans[:, 3] > 0)
        spans = products.spans[is_wanted]
        if len(spans) == 0:
            return
        _, row_counts, _, column_counts, first_outputs = spans.T
        rows = ragged.spanned(products.rows, spans[:, 0:2])
        terms = Terms(
            counts=column_counts,
            columns=ragged.spanned(products.columns, spans[:, 2:4]),
            weights=ragged.spanned(products.weights, spans[:, 2:4]),
        )
        with self._lock, self.values.device.in_use():
            sums = kernel_sums(self.values, rows, row_counts, terms)
        products.out[ragged.ranges(first_outputs, row_counts)] += sums

    def accuracy(self) -> Accuracy:
        return self._accuracy

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        device = self.values.device
        with self._lock, device.in_use():
            device_rows = device.upload(rows, np.int32)
            device_columns = device.upload(columns, np.int32)
            block = device.download(self.values.block(device_rows, device_columns))
        out[slots, : len(rows)] = block

    def norm_bounds(self) -> Floats:
        return self._norm_bounds

    def diagonal(self) -> Floats:
        return self._diagonal
