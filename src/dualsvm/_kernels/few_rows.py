"""Kernel values of a row or two, for which a panel would be nearly empty."""

import numpy as np
import scipy.sparse as sp

from dualsvm._kernels import tiles
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._runtime.types import Floats, Matrix

MOST_ROWS = 4
_MOST_FEATURES = 1 << 20  # the rows are made dense


class FewRows:
    """The right side of `matrix`, prepared once for plain matrix products."""

    def __init__(self, matrix: FormulaMatrix) -> None:
        self._formula, right = matrix.formula, matrix.right
        terms = matrix.gather(right, np.arange(right.n_rows), np.float64)
        self._right = right._replace(values=terms.values).as_matrix()
        self._half_norms, self._farthest = terms.half_norms, terms.half_norms.max(initial=0)

    def values(self, X: Matrix) -> Floats | None:
        """A row for each row of X; None where only tiles are quick or accurate enough."""
        if X.shape[0] > MOST_ROWS or X.shape[1] > _MOST_FEATURES:
            return None
        formula, X = self._formula, X.toarray() if sp.issparse(X) else X
        with np.errstate(all="ignore"):
            X = (X - formula.centre if len(formula.centre) else X) * formula.scale
            products = np.array([self._right @ row for row in X])
            if formula.kind != tiles.RBF:
                argument = formula.gamma * products + formula.coef0
                return (
                    np.tanh(argument) if formula.kind == tiles.SIGMOID else argument**formula.degree
                )
            own = np.einsum("ij,ij->i", X, X)[:, None] / 2
            products -= self._half_norms
            products -= own
            if not own.max() + self._farthest < tiles.LARGEST_EXPANSION:
                # Cancellation does no harm to a value that is surely next to nothing.
                size = self._half_norms + own
                is_safe = (size < tiles.LARGEST_EXPANSION) | (products < -60 - 1e-12 * size)
                if not is_safe.all():
                    return None
            return np.exp2(products, out=products)
