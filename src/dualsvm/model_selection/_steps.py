"""Fitting a Pipeline's earlier steps on one fold, once for every SVM that may follow them."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from dualsvm._kernels.given import count_rows, take_rows
from dualsvm._runtime.types import Ints, Matrix
from dualsvm.model_selection._candidates import final_of, with_final

# These are names of scikit-learn's classes, so that their modules need not be imported.
_SCALERS = {"MaxAbsScaler", "MinMaxScaler", "Normalizer", "RobustScaler", "StandardScaler"}
_UNSUPERVISED = _SCALERS | {
    "AdditiveChi2Sampler",
    "Binarizer",
    "CountVectorizer",
    "DictVectorizer",
    "FactorAnalysis",
    "FastICA",
    "FeatureAgglomeration",
    "FunctionTransformer",
    "GaussianRandomProjection",
    "HashingVectorizer",
    "IncrementalPCA",
    "KBinsDiscretizer",
    "KNNImputer",
    "KernelCenterer",
    "KernelPCA",
    "NMF",
    "Nystroem",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PCA",
    "PolynomialFeatures",
    "PowerTransformer",
    "QuantileTransformer",
    "RBFSampler",
    "SimpleImputer",
    "SparseRandomProjection",
    "SplineTransformer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "TruncatedSVD",
    "VarianceThreshold",
}
# The attribute in which each composite step lists its parts as (name, part, ...).
_PARTS = {
    "ColumnTransformer": "transformers",
    "FeatureUnion": "transformer_list",
    "Pipeline": "steps",
}


class Prepared(NamedTuple):
    """One fold's training rows, as they reach the final estimator."""

    X: Any
    fit_params: dict[str, Any]
    pipeline: Pipeline | None  # It is fitted, and its `predict` returns the transformed rows.


class _Recorder(BaseEstimator):
    """Stands at a Pipeline's end in place of `estimator`, and keeps what would have reached it.

    The Pipeline's own code then handles "passthrough", `memory` and the routing of metadata.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> "_Recorder":
        return _Recorder(self.estimator)

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.estimator)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.received_ = (X, params)
        return self

    def predict(self, X: Any) -> Any:
        return X


def fit_steps(pipeline: Pipeline | None, X: Any, y: Any, fit_params: dict[str, Any]) -> Prepared:
    """The arguments are those of the fold's training rows."""
    if pipeline is None:
        return Prepared(X, fit_params, None)
    fitted = clone(with_final(pipeline, _Recorder(final_of(pipeline))))
    fitted.fit(X, y, **fit_params)
    transformed, final_params = final_of(fitted).received_
    return Prepared(transformed, final_params, fitted)


def ignores_labels(pipeline: Pipeline | None) -> bool:
    """Whether the earlier steps are known to come out the same whatever y is."""
    return _are_all_among(_UNSUPERVISED, pipeline)


def only_scales(pipeline: Pipeline | None) -> bool:
    """Whether the earlier steps are so quick that other processes could not help with them."""
    return _are_all_among(_SCALERS, pipeline)


def _are_all_among(names: set[str], pipeline: Pipeline | None) -> bool:
    def is_among(step: Any) -> bool:
        if step is None or isinstance(step, str):  # "passthrough" or "drop"
            return True
        kind = type(step)
        if not kind.__module__.startswith("sklearn."):
            return False
        if kind.__name__ not in _PARTS:
            return kind.__name__ in names
        parts = [entry[1] for entry in getattr(step, _PARTS[kind.__name__])]
        return all(map(is_among, [*parts, getattr(step, "remainder", None)]))

    return pipeline is None or is_among(with_final(pipeline, None))


def stacked(parts: list[Any]) -> Matrix:
    """The rows of several tables in one."""
    if all(map(sp.issparse, parts)):
        return sp.vstack(parts, format="csr")
    if all(hasattr(part, "iloc") for part in parts):
        import pandas as pd  # It is slow to load, and these tables have loaded it already.

        return pd.concat(parts)
    if all(type(part) is np.ndarray for part in parts):
        return np.concatenate(parts)
    if all(type(part) is list for part in parts):
        return [row for part in parts for row in part]
    raise TypeError("Only arrays, lists, sparse matrices and pandas tables can be stacked.")


def rows_of(X: Any, rows: Ints, train: Ints, is_pairwise: bool) -> Any:
    """Of a precomputed kernel, a model sees only the columns of its training rows."""
    if not is_pairwise:
        return take_rows(X, rows)
    if not hasattr(X, "shape"):
        raise ValueError(
            "Precomputed kernels or affinity matrices have to be passed as arrays or sparse "
            "matrices."
        )
    if X.shape[0] != X.shape[1]:
        raise ValueError("X should be a square kernel matrix")
    return X.iloc[rows, train] if hasattr(X, "iloc") else X[np.ix_(rows, train)]


def params_of(params: dict[str, Any], rows: Ints, n_rows: int) -> dict[str, Any]:
    """The keywords of a call, such as `sample_weight`, cut down to `rows` of all `n_rows`.

    As in scikit-learn, a value that has no entry for each row is passed whole.
    """
    return {name: _rows_of_parameter(value, rows, n_rows) for name, value in params.items()}


def _rows_of_parameter(value: Any, rows: Ints, n_rows: int) -> Any:
    is_sequence = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    if not is_sequence or count_rows(value) != n_rows:
        return value
    return take_rows(value.tocsr() if sp.issparse(value) else value, rows)
