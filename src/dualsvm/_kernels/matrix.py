"""What the solver asks of a kernel matrix."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dualsvm._kernels.costs import READING_COST
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import (
    Floats,
    Floats1D,
    Floats2D,
    Ints,
    Ints1D,
    Ints2D,
    Matrix,
    Writable,
)

Precision = type[np.float32] | type[np.float64]


class Products(NamedTuple):
    """Many products at once: each adds K[rows, columns] @ weights to `out`, for its spans.

    A row of `spans` has the first row, the number of rows, the first column, the number of
    columns, and the first place in `out`.
    """

    rows: Ints1D
    columns: Writable[Ints1D]
    weights: Writable[Floats1D]
    spans: Writable[Ints2D]
    out: Writable[Floats1D]

    def each(self) -> list[tuple[Ints, Ints, Floats, Floats]]:
        """The rows, columns, weights and output of each product that is not empty."""
        return [
            (
                self.rows[r : r + n],
                self.columns[c : c + m],
                self.weights[c : c + m],
                self.out[o:][:n],
            )
            for r, n, c, m, o in self.spans.tolist()
            if n and m
        ]


class Stored(NamedTuple):
    """Values in memory: K[i, j] is values[slot_of[j], position_of[i]]."""

    values: Floats2D
    slot_of: Ints1D
    position_of: Ints1D


class Accuracy(NamedTuple):
    """How a matrix's values are rounded, which the certificate must allow for."""

    value_error: float = 1.0  # of one float64 value, in roundings of its norm bound
    asymmetry: float = 0.0  # how far given values differ from the symmetric ones that were used
    suits_float32: bool = True  # the steps that lead to a value stay well within its range


class KernelMatrix(ABC):
    """The values k(left row, right row), which need never be held all at once.

    `rows` index the left side and `columns` the right. In training the two sides are the same.
    """

    is_convex: bool
    n_features = 0  # It is known only where this process computes the values.
    shares_few_features = False  # The rows are sparse, and two of them have little in common.
    value_cost: float = READING_COST  # of computing one value
    cost: float  # what `matvec` pays for each
    gains_from_float32 = False  # if not, `matvec` works in float64 whatever it is asked

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        """K[rows, columns] @ weights, in float64. A subclass defines this or `add_products`."""
        spans, out = np.array([[0, len(rows), 0, len(columns), 0]]), np.zeros(len(rows))
        self.add_products(Products(rows, columns, weights, spans, out), precision, pool)
        return out

    @abstractmethod
    def norm_bounds(self) -> Floats:
        """An a for the left rows with |K[i, j]| ≤ a[i] a[j], which sizes rounding errors."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """k(x, x) for the left rows."""

    @abstractmethod
    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        """Put K[rows, columns[j]] in out[slots[j]], a padded row of either precision."""

    def accuracy(self) -> Accuracy:
        return Accuracy()

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        for rows, columns, weights, out in products.each():
            out += self.matvec(rows, columns, weights, precision, pool)

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        """(K[rows, columns] @ weights)ᵀ in float64, where `weights` is sparse."""
        by_output, count = weights.tocsc(), weights.shape[1]
        spans, out = np.zeros((count, 5), np.int64), np.zeros((count, len(rows)))
        spans[:, 1], spans[:, 4] = len(rows), len(rows) * np.arange(count)
        spans[:, 2], spans[:, 3] = by_output.indptr[:-1], np.diff(by_output.indptr)
        entries = columns[by_output.indices], by_output.data
        self.add_products(Products(rows, *entries, spans, out.ravel()), np.float64, pool)
        return out

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        """Put the Gram submatrix K[rows, rows] in `out`."""
        self.fill(rows, rows, out, np.arange(len(rows)), pool)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        """Put K[rows, columns] in out[:, first:], and its transpose in out[first:]."""
        own = slice(first, first + len(columns))
        self.fill(rows, columns, out, np.arange(own.start, own.stop), pool)
        out[: len(rows), own] = out[own, : len(rows)].T

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        """K[rows, rows] @ weights, with float64 values."""
        return self.matvec(rows, rows, weights, np.float64, pool)

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        """Float64 values in memory, if it has the kernel rows of these (first, count) spans."""
        return None

    def float32_error(self, rows: Ints, columns: Ints, weights: Floats) -> Floats:
        """A bound on the error of `matvec` in float32."""
        return np.zeros(len(rows))


def require_finite_kernel(largest_norm_bound: float) -> None:
    if not largest_norm_bound < 1e140:
        raise ValueError(
            "The kernel's values overflow on these data. Scale the features, for example with "
            "StandardScaler, or lower gamma or degree."
        )
