"""The CPU backend for many problems on the same rows, where their kernel lines fit in memory."""

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import StoredMatrix
from dualsvm._kernels.linear import LinearMatrix
from dualsvm._kernels.matrix import KernelMatrix
from dualsvm._kernels.rows import as_rows
from dualsvm._runtime.buffers import Buffers
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._selection.lines import LineMatrix, RbfOfProducts, is_dear, line_bytes

_SHARE_FOR_LINES = 0.75  # of the memory cap; the solvers have the rest


def lines_fit(n_rows: int, memory: int, stores: int = 1) -> bool:
    return stores * line_bytes(n_rows) <= _SHARE_FOR_LINES * memory


class SharingBackend(CpuBackend):
    """`order` lays the rows out so that those used together are neighbours."""

    def __init__(
        self, X: Matrix, n_threads: int, memory: int, order: Ints, many_gammas: bool
    ) -> None:
        shares_products = many_gammas and lines_fit(len(order), memory, stores=2)
        super().__init__(X, n_threads, memory - (1 + shares_products) * line_bytes(len(order)))
        self._order, self._shares_products = order, shares_products
        self._stores = Buffers()
        self._products: tuple[LineMatrix, Floats] | None = None

    def use_matrix(self, matrix: KernelMatrix) -> None:
        if not isinstance(matrix, StoredMatrix):
            matrix = self._kept("kernel", self._cheapest_source(matrix))
        super().use_matrix(matrix)

    def _cheapest_source(self, matrix: KernelMatrix) -> KernelMatrix:
        is_rbf = isinstance(matrix, FormulaMatrix) and matrix.kernel.name == "rbf"
        if not (self._shares_products and is_rbf and is_dear(matrix)):
            return matrix
        assert isinstance(matrix, FormulaMatrix)
        if self._products is None:
            rows = matrix.left
            if rows.is_dense:  # short rows lose fewer digits when their distances are expanded
                X = self._X.toarray() if sp.issparse(self._X) else self._X
                rows = as_rows(X - matrix.formula.centre, self._team, dense=True)
            source = LinearMatrix(rows, rows)
            source.cost = matrix.cost
            self._products = self._kept("products", source), source.diagonal()
        shared = RbfOfProducts(*self._products, matrix.kernel.gamma)
        return shared if shared.is_accurate else matrix

    def _kept(self, name: str, source: KernelMatrix) -> LineMatrix:
        memory = self._stores.matrix(name, len(self._order), len(self._order), np.float64)
        return LineMatrix(source, self._order, memory, self._team)
