"""Making and indexing the containers in which users hold their data."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp

from dualsvm._runtime.types import Floats, Matrix


def csr(source: Any, **options: Any) -> Matrix:
    """A CSR matrix of the class that scikit-learn returns, from what SciPy's constructors take.

    SciPy is retiring `csr_matrix` for `csr_array`, whose `*` means something else. scikit-learn's
    setting `sparse_interface` says which of them a program expects, so callers must work with both.
    """
    # LIBSVM's commands start faster without scikit-learn, and nobody has set it if it is absent.
    sklearn = sys.modules.get("sklearn")
    if sklearn is not None and sklearn.get_config().get("sparse_interface") == "sparray":
        return sp.csr_array(source, **options)
    return sp.csr_matrix(source, **options)


def dense(X: Matrix) -> Floats:
    """A dense or sparse matrix as an array of float64."""
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def take(X: Any, positions: Any, axis: int = 0) -> Any:
    """The rows or columns of X at these integer positions, in a container of the same kind."""
    if hasattr(X, "iloc"):
        return X.iloc[positions] if axis == 0 else X.iloc[:, positions]
    if type(X).__module__.startswith("pyarrow"):
        return X.take(positions) if axis == 0 else X.select(np.ravel(positions).tolist())
    if not hasattr(X, "shape"):
        return [X[position] for position in positions] if axis == 0 else np.asarray(X)[:, positions]
    if sp.issparse(X) and X.format != "csc":
        X = X.tocsr()
    return X[positions] if axis == 0 else X[:, positions]
