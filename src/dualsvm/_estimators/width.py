"""Rows of any width, for a model from a LIBSVM file, which does not say how wide they were."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from dualsvm._problems.model import Model
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Matrix

_WIDE = 1 << 20


def at_one_width(estimator: Any, model: Model, X: Any) -> tuple[Any, Matrix]:
    """A fitted estimator and rows that agree on the features. One that either lacks is 0."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    known, width = model.shape_fit[1], X.shape[1]
    if model.kernel.is_formula and sp.issparse(model.vectors):
        if max(width, known) > _WIDE:
            model, X = _on_used_columns(model, X)
            return type(estimator)(**estimator.get_params())._adopt(model), X
        if X.shape[0] * (known - width) > _WIDE:
            X = csr(X)
    if width <= known:
        return estimator, _widened(X, known) if model.kernel.is_formula else X
    if not model.kernel.is_formula:
        return estimator, X[:, :known]
    return type(estimator)(**estimator.get_params())._adopt(widened(model, width)), X


def widened(model: Model, width: int) -> Model:
    """With at least this many features."""
    if width <= model.shape_fit[1] or not model.kernel.is_formula:
        return model
    coef = None if model.coef is None else _widened(model.coef, width)
    shape = model.shape_fit[0], width
    return replace(model, shape_fit=shape, vectors=_widened(model.vectors, width), coef=coef)


def _widened(X: Matrix, width: int) -> Matrix:
    if X.shape[1] == width:
        return X
    if sp.issparse(X):
        return type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
    return np.pad(X, ((0, 0), (0, width - X.shape[1])))


def _on_used_columns(model: Model, X: Matrix) -> tuple[Model, Matrix]:
    """A large index must cost no memory. The columns of a narrow X keep their places."""
    X = csr(X)
    own = np.arange(X.shape[1]) if X.shape[1] <= _WIDE else X.indices
    columns = np.unique(np.concatenate([[0], own, model.vectors.indices]))

    def gathered(matrix: Matrix) -> Matrix:
        parts = matrix.data, np.searchsorted(columns, matrix.indices), matrix.indptr
        return type(matrix)(parts, shape=(matrix.shape[0], len(columns)))

    coef = None if model.coef is None else gathered(model.coef)
    shape = model.shape_fit[0], len(columns)
    return replace(model, shape_fit=shape, vectors=gathered(model.vectors), coef=coef), gathered(X)
