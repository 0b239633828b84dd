"""The kernel matrix of rows that lie on the workers."""

import numpy as np

from dualsvm._backends.cluster.own_rows import OwnRows
from dualsvm._backends.cluster.transfer import fetch, portions
from dualsvm._backends.cluster.workers import Workers
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints


class ClusterMatrix(KernelMatrix):
    def __init__(self, workers: Workers, kernel: Kernel, origin: Floats | None) -> None:
        self._workers, self.kernel, self.origin = workers, kernel, origin
        self.is_convex = kernel.is_convex
        errors, asymmetries, suits_float32 = zip(
            *workers.prepare("use", kernel, origin), strict=True
        )
        self._accuracy = Accuracy(max(errors), max(asymmetries), all(suits_float32))

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        """The columns' rows travel past the shards, each once however many products use it."""
        if not (listed := products.each()):
            return
        workers, (rows, columns, weights, outs) = self._workers, zip(*listed, strict=True)
        union = np.unique(np.concatenate(columns))
        spots = [np.searchsorted(union, each) for each in columns]

        def step() -> None:
            held = [workers.partition.split(each) for each in rows]
            workers.ask_each(
                "begin_products",
                [([own[1] for own in shard],) for shard in zip(*held, strict=True)],
            )
            for span, others in portions(workers, union):
                inside = [(span.start <= at) & (at < span.stop) for at in spots]
                terms = [
                    (at[k] - span.start, w[k])
                    for at, w, k in zip(spots, weights, inside, strict=True)
                ]
                workers.ask("add_products", others, terms)
            for shard, sums in enumerate(workers.ask("end_products")):
                for out, split, own in zip(outs, held, sums, strict=True):
                    out[split[shard][0]] += own

        workers.surviving(step)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        both = self._workers.surviving(
            lambda: fetch(self._workers, np.concatenate([rows, columns]))
        )
        sides = np.arange(len(rows)), len(rows) + np.arange(len(columns))
        OwnRows(both, self.kernel, self.origin, pool).matrix.fill(*sides, out, slots, pool)

    def diagonal(self) -> Floats:
        return self._gathered("diagonal")

    def norm_bounds(self) -> Floats:
        return self._gathered("norm_bounds")

    def accuracy(self) -> Accuracy:
        return self._accuracy

    def _gathered(self, method: str) -> Floats:
        def step() -> Floats:
            values = np.empty(self._workers.shape[0])
            values[np.concatenate(self._workers.holdings())] = np.concatenate(
                self._workers.ask(method)
            )
            return values

        return self._workers.surviving(step)
