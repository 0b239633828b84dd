"""Kernel values of a row or two, for which a panel would be nearly empty."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.kernel import EXPONENTIAL, PRODUCT, RATIO
from dualsvm._kernels.rows import norms_of, read_only
from dualsvm._kernels.tiles import LARGEST_EXPANSION
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Matrix

MOST_ROWS = 8
_MOST_FEATURES = 1 << 20  # The rows are made dense.
_LEAST_EXPONENT = -700.0  # Below it, `exp` is slow and its result is subnormal or 0.


class FewRows:
    """The right side of `matrix`, against one new row at a time."""

    def __init__(self, matrix: FormulaMatrix) -> None:
        self._matrix = matrix
        self._kernel = matrix.kernel
        self._right = matrix.right.as_matrix()

    def values(self, X: Matrix, pool: ThreadPool) -> Floats | None:
        """A row of values for each row of X; None if only tiles are quick or accurate enough."""
        n_rows, n_features = X.shape
        if n_rows > MOST_ROWS or n_features > _MOST_FEATURES:
            return None
        X = X.toarray() if sp.issparse(X) else X
        with np.errstate(all="ignore"):
            if self._kernel.is_stationary and self._matrix.right.is_dense:
                return self._from_distances(read_only(X, np.float64), pool)
            if self._kernel.family.inner_sum == PRODUCT:
                return self._from_products(X)
        return None

    def _from_distances(self, X: Floats, pool: ThreadPool) -> Floats:
        """The differences are summed directly, so nothing can cancel."""
        right = self._matrix.right
        is_squared = self._kernel.family.inner_sum == PRODUCT
        exponents = np.array([norms_of(right, row, is_squared, pool) for row in X])
        exponents *= -self._kernel.gamma
        is_normal = ~(exponents < _LEAST_EXPONENT)
        return np.exp(exponents, out=np.zeros(exponents.shape), where=is_normal)

    def _from_products(self, X: Floats) -> Floats | None:
        row_norms = np.einsum("ij,ij->i", X, X)[:, None]
        products = np.array([self._right @ row for row in X])
        values = self._kernel.from_inner_sums(products, row_norms, self._matrix.right_norms)
        return values if self._are_sound(values, row_norms) else None

    def _are_sound(self, values: Floats, row_norms: Floats) -> bool:
        outer_function = self._kernel.family.outer_function
        if outer_function not in (EXPONENTIAL, RATIO):
            return True
        norms = self._matrix.right_norms
        largest_norms = norms.max(initial=0) + row_norms.max()
        if outer_function == RATIO:
            return bool(1e-100 < largest_norms < 1e100)
        to_exponent = self._matrix.formula.scale**2 / 2
        if largest_norms * to_exponent < LARGEST_EXPANSION:
            return True
        # Cancellation does no harm to a value that is surely negligible.
        sizes = (norms + row_norms) * to_exponent
        is_negligible = (values < 2.0**-60) & (sizes < 1e12)
        return bool(((sizes < LARGEST_EXPANSION) | is_negligible).all())
