"""Kernel values of a row or two, for which a panel would be nearly empty."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.kernel import EXPONENTIAL, PRODUCT, RATIO
from dualsvm._kernels.tiles import LARGEST_EXPANSION
from dualsvm._runtime.types import Floats, Matrix

MOST_ROWS = 8
_MOST_FEATURES = 1 << 20  # The rows are made dense.


class FewRows:
    """The right side of `matrix`, prepared once for plain matrix products."""

    def __init__(self, matrix: FormulaMatrix) -> None:
        self._kernel = matrix.kernel
        self._formula = matrix.formula
        self._right = matrix.right.as_matrix()
        if self._formula.centre.any():
            self._right = self._right - self._formula.centre
        self._norms = matrix.right_norms
        self._largest_norm = self._norms.max(initial=0)

    def values(self, X: Matrix) -> Floats | None:
        """A row of values for each row of X; None if only tiles are quick or accurate enough."""
        n_rows, n_features = X.shape
        if n_rows > MOST_ROWS or n_features > _MOST_FEATURES:
            return None
        if self._kernel.family.inner_sum != PRODUCT:
            return None
        X = X.toarray() if sp.issparse(X) else X
        with np.errstate(all="ignore"):
            if len(self._formula.centre):
                X = X - self._formula.centre
            row_norms = np.einsum("ij,ij->i", X, X)[:, None]
            products = np.array([self._right @ row for row in X])
            values = self._kernel.from_inner_sums(products, row_norms, self._norms)
            return values if self._are_sound(values, row_norms) else None

    def _are_sound(self, values: Floats, row_norms: Floats) -> bool:
        outer_function = self._kernel.family.outer_function
        largest_norms = self._largest_norm + row_norms.max()
        if outer_function == RATIO:
            return bool(1e-100 < largest_norms < 1e100)
        to_exponent = self._formula.scale**2 / 2
        if outer_function != EXPONENTIAL or largest_norms * to_exponent < LARGEST_EXPANSION:
            return True
        # Cancellation does no harm to a value that is surely negligible.
        sizes = (self._norms + row_norms) * to_exponent
        is_negligible = (values < 2.0**-60) & (sizes < 1e12)
        return bool(((sizes < LARGEST_EXPANSION) | is_negligible).all())
