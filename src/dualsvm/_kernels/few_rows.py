"""Kernel values of a row or two, for which a panel would be nearly empty."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels import tiles
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.kernel import EXPONENTIAL, PRODUCT, RATIO
from dualsvm._runtime.types import Floats, Matrix

MOST_ROWS = 8
_MOST_FEATURES = 1 << 20  # the rows are made dense


class FewRows:
    """The right side of `matrix`, prepared once for plain matrix products."""

    def __init__(self, matrix: FormulaMatrix) -> None:
        self._kernel, self._formula, right = matrix.kernel, matrix.formula, matrix.right
        self._right = right.as_matrix()
        if self._formula.centre.any():
            self._right = self._right - self._formula.centre
        self._norms, self._farthest = matrix.right_norms, matrix.right_norms.max(initial=0)

    def values(self, X: Matrix) -> Floats | None:
        """A row for each row of X; None where only tiles are quick or accurate enough."""
        formula, family = self._formula, self._kernel.family
        if X.shape[0] > MOST_ROWS or X.shape[1] > _MOST_FEATURES or family.inner_sum != PRODUCT:
            return None
        X = X.toarray() if sp.issparse(X) else X
        with np.errstate(all="ignore"):
            X = X - formula.centre if len(formula.centre) else X
            own = np.einsum("ij,ij->i", X, X)[:, None]
            products = np.array([self._right @ row for row in X])
            values, halving = (
                self._kernel.from_inner_sums(products, own, self._norms),
                formula.scale**2 / 2,
            )
            if family.outer_function == RATIO and not 1e-100 < self._farthest + own.max() < 1e100:
                return None
            largest = (own.max() + self._farthest) * halving
            if family.outer_function == EXPONENTIAL and not largest < tiles.LARGEST_EXPANSION:
                # Cancellation does no harm to a value that is surely next to nothing.
                size = (self._norms + own) * halving
                is_nothing = (values < 2.0**-60) & (size < 1e12)
                if not ((size < tiles.LARGEST_EXPANSION) | is_nothing).all():
                    return None
            return values
