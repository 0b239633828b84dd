"""The kernel matrix of rows that lie on the workers."""

import numpy as np

from dualsvm._backends.cluster.local_rows import LocalRows
from dualsvm._backends.cluster.transfer import fetch, fetch_in_chunks
from dualsvm._backends.cluster.workers import Workers
from dualsvm._kernels.kernel import Kernel
from dualsvm._kernels.matrix import Accuracy, KernelMatrix, Precision, Products
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix


class ClusterMatrix(KernelMatrix):
    """Making one tells the shards to use this kernel and origin from now on."""

    def __init__(self, workers: Workers, kernel: Kernel, origin: Matrix | None) -> None:
        self._workers = workers
        self.kernel = kernel
        self.origin = origin
        self.is_convex = kernel.is_convex
        accuracies = workers.prepare("use", kernel, origin)
        self._accuracy = Accuracy(
            value_error=max(each.value_error for each in accuracies),
            asymmetry=max(each.asymmetry for each in accuracies),
            suits_float32=all(each.suits_float32 for each in accuracies),
        )

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        """Each column's row is sent to the shards once, however many products use it."""
        listed = products.each()
        if not listed:
            return
        rows, columns, weights, outs = zip(*listed, strict=True)
        workers = self._workers
        distinct = np.unique(np.concatenate(columns))
        ranks = [np.searchsorted(distinct, own) for own in columns]

        def add() -> None:
            held = [workers.partition.split(own) for own in rows]  # By product, and then by shard.
            shards = range(workers.partition.n_shards)
            local_rows = [[split[shard].local_rows for split in held] for shard in shards]
            workers.ask_each("begin_products", local_rows)
            for span, others in fetch_in_chunks(workers, distinct):
                terms = [
                    _terms_within(span, own_ranks, own_weights)
                    for own_ranks, own_weights in zip(ranks, weights, strict=True)
                ]
                workers.ask("add_products", others, terms)
            # The outputs change only after the last trip, so a lost worker adds nothing twice.
            for shard, shard_sums in enumerate(workers.ask("end_products")):
                for out, split, sums in zip(outs, held, shard_sums, strict=True):
                    out[split[shard].positions] += sums

        workers.surviving(add)

    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        """The client fetches the rows and computes the values itself."""
        wanted = np.concatenate([rows, columns])
        X = self._workers.surviving(lambda: fetch(self._workers, wanted))
        local_rows = np.arange(len(rows))
        local_columns = np.arange(len(rows), len(wanted))
        matrix = LocalRows(X, self.kernel, self.origin, pool).matrix
        matrix.fill(local_rows, local_columns, out, slots, pool)

    def diagonal(self) -> Floats:
        return self._by_row("diagonal")

    def norm_bounds(self) -> Floats:
        return self._by_row("norm_bounds")

    def accuracy(self) -> Accuracy:
        return self._accuracy

    def _by_row(self, method: str) -> Floats:
        """Call a method of the shards that gives a number for each row, and put those in order."""
        workers = self._workers

        def gather() -> Floats:
            values = np.empty(workers.shape[0])
            for rows, own_values in zip(workers.rows_by_shard(), workers.ask(method), strict=True):
                values[rows] = own_values
            return values

        return workers.surviving(gather)


def _terms_within(span: slice, ranks: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The ranks that lie in the span, counted from its start, and their weights."""
    is_within = (span.start <= ranks) & (ranks < span.stop)
    return ranks[is_within] - span.start, weights[is_within]
