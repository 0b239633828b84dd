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

# The columns of `Products.spans`.
FIRST_ROW = 0
N_ROWS = 1
FIRST_COLUMN = 2
N_COLUMNS = 3
FIRST_OUT = 4


class Product(NamedTuple):
    """The order to add K[rows, columns] @ weights to `out`."""

    rows: Ints
    columns: Ints
    weights: Floats
    out: Floats


class Products(NamedTuple):
    """Many of `Product`, with their arrays end to end. Each has one row of `spans`."""

    rows: Ints1D
    columns: Writable[Ints1D]
    weights: Writable[Floats1D]  # One for each of `columns`.
    spans: Writable[Ints2D]  # (n_products, 5)
    out: Writable[Floats1D]

    def each(self) -> list[Product]:
        """The products that are not empty, as views."""
        return [
            Product(
                rows=self.rows[first_row : first_row + n_rows],
                columns=self.columns[first_column : first_column + n_columns],
                weights=self.weights[first_column : first_column + n_columns],
                out=self.out[first_out : first_out + n_rows],
            )
            for first_row, n_rows, first_column, n_columns, first_out in self.spans.tolist()
            if n_rows and n_columns
        ]


class Stored(NamedTuple):
    """Values in memory: K[i, j] is values[slot_of[j], position_of[i]]."""

    values: Floats2D
    slot_of: Ints1D
    position_of: Ints1D


NOTHING_STORED = Stored(
    values=np.empty((0, 0)), slot_of=np.empty(0, np.int64), position_of=np.empty(0, np.int64)
)


class Accuracy(NamedTuple):
    """How a matrix's values are rounded, which the certificate must allow for."""

    value_error: float = 1.0  # The error of one float64 value, in roundings of its norm bound.
    asymmetry: float = 0.0  # How far given values differ from the symmetric ones that were used.
    suits_float32: bool = True  # The steps that lead to a value stay well within float32's range.


class KernelMatrix(ABC):
    """The values k(left row, right row), which need never be held all at once.

    `rows` index the left side and `columns` the right. In training the two sides are the same.
    A subclass defines `matvec` or `add_products`, since by default each calls the other.
    """

    is_convex: bool
    value_cost: float = READING_COST  # The cost of one value.
    cost: float  # What `matvec` pays for each value. It is less if it goes through w.
    gains_from_float32 = False  # If not, `matvec` works in float64 whatever it is asked.
    n_features = 0  # It is known only where this process computes the values.

    @property
    def shares_few_features(self) -> bool:
        """Whether the rows are sparse, and two of them have little in common."""
        return False

    @property
    def suits_blas(self) -> bool:
        """Whether the inner sums are plain products of dense rows, well within float64's range."""
        return False

    @abstractmethod
    def norm_bounds(self) -> Floats:
        """An a for the left rows with |K[i, j]| ≤ a[i] a[j], which sizes rounding errors."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """k(x, x) for the left rows."""

    @abstractmethod
    def fill(self, rows: Ints, columns: Ints, out: Floats, slots: Ints, pool: ThreadPool) -> None:
        """Put K[rows, columns[j]] in out[slots[j]], which is a padded row of either precision."""

    def accuracy(self) -> Accuracy:
        return Accuracy()

    def matvec(
        self, rows: Ints, columns: Ints, weights: Floats, precision: Precision, pool: ThreadPool
    ) -> Floats:
        """K[rows, columns] @ weights. The values are in `precision`, and the result in float64."""
        spans = np.array([[0, len(rows), 0, len(columns), 0]])
        out = np.zeros(len(rows))
        self.add_products(Products(rows, columns, weights, spans, out), precision, pool)
        return out

    def add_products(self, products: Products, precision: Precision, pool: ThreadPool) -> None:
        for rows, columns, weights, out in products.each():
            out += self.matvec(rows, columns, weights, precision, pool)

    def matmat(self, rows: Ints, columns: Ints, weights: Matrix, pool: ThreadPool) -> Floats:
        """(K[rows, columns] @ weights)ᵀ in float64, where `weights` is sparse."""
        by_output = weights.tocsc()
        n_outputs = weights.shape[1]
        spans = np.zeros((n_outputs, 5), np.int64)
        spans[:, N_ROWS] = len(rows)
        spans[:, FIRST_COLUMN] = by_output.indptr[:-1]
        spans[:, N_COLUMNS] = np.diff(by_output.indptr)
        spans[:, FIRST_OUT] = len(rows) * np.arange(n_outputs)
        out = np.zeros((n_outputs, len(rows)))
        products = Products(rows, columns[by_output.indices], by_output.data, spans, out.ravel())
        self.add_products(products, np.float64, pool)
        return out

    def fill_gram(self, rows: Ints, out: Floats, pool: ThreadPool) -> None:
        """Put the Gram submatrix K[rows, rows] in `out`."""
        self.fill(rows, rows, out, np.arange(len(rows)), pool)

    def fill_mirrored(
        self, rows: Ints, columns: Ints, out: Floats, first: int, pool: ThreadPool
    ) -> None:
        """Put K[rows, columns] in out[:, first:], and its transpose in out[first:]."""
        last = first + len(columns)
        self.fill(rows, columns, out, np.arange(first, last), pool)
        out[: len(rows), first:last] = out[first:last, : len(rows)].T

    def gram_matvec(self, rows: Ints, weights: Floats, pool: ThreadPool) -> Floats:
        """K[rows, rows] @ weights, with float64 values."""
        return self.matvec(rows, rows, weights, np.float64, pool)

    def stored(self, rows: Ints, spans: Ints, pool: ThreadPool) -> Stored | None:
        """Float64 values in memory, if it has the kernel rows of these (first, count) spans."""
        return None

    def float32_error(self, rows: Ints, columns: Ints, weights: Floats) -> Floats:
        """For each row, a bound on the error of `matvec` in float32."""
        return np.zeros(len(rows))


def require_finite_kernel(largest_norm_bound: float) -> None:
    if not largest_norm_bound < 1e140:
        raise ValueError(
            "The kernel's values overflow on these data. Scale the features, for example with "
            "StandardScaler, or lower gamma or degree."
        )
