"""Rows of any width, for a model from a LIBSVM file, which does not say how wide they were."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from dualsvm._problems.model import Model
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Matrix

_WIDE = 1 << 20  # Nothing dense may be made with more columns or padding than this.


def at_one_width(estimator: Any, model: Model, X: Any) -> tuple[Any, Matrix]:
    """A fitted estimator and rows that agree on the features. A feature that either lacks is 0."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    model_width = model.shape_fit[1]
    n_rows, width = X.shape
    if not model.kernel.is_formula:  # A precomputed kernel's further columns are never read.
        return estimator, X if width <= model_width else X[:, :model_width]

    if sp.issparse(model.vectors):
        if max(width, model_width) > _WIDE:
            model, X = _on_used_columns(model, X)
            return _with_model(estimator, model), X
        if n_rows * (model_width - width) > _WIDE:
            X = csr(X)
    if width <= model_width:
        return estimator, _with_width(X, model_width)
    return _with_model(estimator, widened(model, width)), X


def widened(model: Model, width: int) -> Model:
    """The model with at least this many features."""
    if width <= model.shape_fit[1] or not model.kernel.is_formula:
        return model
    return replace(
        model,
        shape_fit=(model.shape_fit[0], width),
        vectors=_with_width(model.vectors, width),
        coef=None if model.coef is None else _with_width(model.coef, width),
    )


def _with_model(estimator: Any, model: Model) -> Any:
    return type(estimator)(**estimator.get_params())._adopt(model)


def _with_width(X: Matrix, width: int) -> Matrix:
    if X.shape[1] == width:
        return X
    if sp.issparse(X):
        return type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
    return np.pad(X, ((0, 0), (0, width - X.shape[1])))


def _on_used_columns(model: Model, X: Matrix) -> tuple[Model, Matrix]:
    """The model and the rows without their empty columns, so that a large index costs no memory.

    The columns of a narrow X keep their indices.
    """
    X = csr(X)
    columns_of_x = np.arange(X.shape[1]) if X.shape[1] <= _WIDE else X.indices
    columns = np.unique(np.concatenate([[0], columns_of_x, model.vectors.indices]))

    def gathered(matrix: Matrix) -> Matrix:
        indices = np.searchsorted(columns, matrix.indices)
        shape = (matrix.shape[0], len(columns))
        return type(matrix)((matrix.data, indices, matrix.indptr), shape=shape)

    narrow_model = replace(
        model,
        shape_fit=(model.shape_fit[0], len(columns)),
        vectors=gathered(model.vectors),
        coef=None if model.coef is None else gathered(model.coef),
    )
    return narrow_model, gathered(X)
