"""A fitted model inside scikit-learn's own estimator."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import BaseEstimator

from dualsvm._problems.model import Model
from dualsvm._problems.weight_vectors import for_kernel_predictors
from dualsvm._runtime.containers import csr
from dualsvm._runtime.types import Matrix

_COUNTERPARTS = {
    "SVC": svm.SVC,
    "NuSVC": svm.NuSVC,
    "SVR": svm.SVR,
    "NuSVR": svm.NuSVR,
    "OneClassSVM": svm.OneClassSVM,
    "SVDD": svm.OneClassSVM,
}


def as_one_class(model: Model) -> Model:
    """An SVDD as the one-class SVM with the same decision values."""
    if model.kernel.name != "rbf":
        raise ValueError(
            "SVDD exports only with the RBF kernel, where it is a one-class SVM. Keep this model "
            "with dualsvm.save."
        )
    return replace(
        model, dual_coef=2 * model.dual_coef, intercept=model.intercept - 1, squared_radius=None
    )


def with_boundary_inside(model: Model) -> Model:
    """LIBSVM puts f = 0 outside, which is every row's value where w and b are both 0."""
    least = np.finfo(np.float64).tiny
    return replace(model, intercept=np.where(model.intercept == 0, least, model.intercept))


def require_libsvm_kernel(model: Model) -> None:
    if not model.kernel.family.in_libsvm:
        raise ValueError(
            f"Neither scikit-learn nor LIBSVM has the {model.kernel.name} kernel, so this model "
            "cannot be exported. Keep it with dualsvm.save, or fit it with kernel='precomputed'."
        )


def warn_if_power_is_lost(model: Model, destination: str, stacklevel: int) -> None:
    """scikit-learn and LIBSVM stop at the coupled probabilities, and take no power."""
    if model.prob_power is not None:
        warnings.warn(
            f"{destination} cannot hold the power ({model.prob_power:.3g}) that calibrates this "
            "model's probabilities, so its probabilities will differ. Its predictions and decision "
            "values are the same. dualsvm.save and dualsvm.to_onnx keep the power.",
            stacklevel=stacklevel + 1,
        )


def as_sklearn(estimator: Any, model: Model) -> BaseEstimator:
    if model.kernel.function is not None:
        raise ValueError(
            "A model with a callable kernel cannot be exported: scikit-learn would need all the "
            "training rows. Fit it with kernel='precomputed'."
        )
    require_libsvm_kernel(model)
    if model.squared_radius is not None:
        model = as_one_class(model)
    model = for_kernel_predictors(model)
    name = next(each.__name__ for each in type(estimator).__mro__ if each.__name__ in _COUNTERPARTS)
    if name == "OneClassSVM":
        model = with_boundary_inside(model)
    twin = _COUNTERPARTS[name]()
    shared = twin.get_params().keys() - {"cache_size", "probability", "verbose"}
    twin.set_params(**{key: getattr(estimator, key) for key in shared})
    twin.set_params(kernel=model.kernel.name, degree=model.kernel.degree, coef0=model.kernel.coef0)
    has_probabilities = model.prob_a is not None and model.classes is not None
    if has_probabilities and "probability" in twin.get_params():
        twin.set_params(probability=True)
        warn_if_power_is_lost(model, f"scikit-learn's {name}", stacklevel=3)
    elif has_probabilities:
        warnings.warn(
            "This version of scikit-learn's SVC has no probabilities, so the exported model lacks "
            "predict_proba. dualsvm.to_onnx and dualsvm.load_predictor keep it.",
            stacklevel=3,
        )
    twin._effective_probability = getattr(twin, "probability", None) is True

    is_sparse, sign = sp.issparse(model.vectors), -1.0 if len(model.n_support) == 2 else 1.0
    coefficients = _every_entry_stored if is_sparse else np.array
    vars(twin).update(
        support_=model.support.copy(),
        support_vectors_=_narrow_indices(model.vectors) if is_sparse else model.vectors.copy(),
        dual_coef_=coefficients(model.dual_coef),
        intercept_=model.intercept.copy(),
        _dual_coef_=coefficients(sign * model.dual_coef),
        _intercept_=sign * model.intercept,
        _n_support=model.n_support.repeat(1 if model.classes is not None else 2),
        _probA=getattr(estimator, "probA_", np.empty(0)).copy(),
        _probB=getattr(estimator, "probB_", np.empty(0)).copy(),
        _gamma=model.kernel.gamma,
        _sparse=is_sparse,
    )
    copied = "classes_", "class_weight_", "fit_status_", "shape_fit_", "n_iter_", "n_features_in_"
    for key in (*copied, "feature_names_in_"):
        if hasattr(estimator, key):
            setattr(twin, key, getattr(estimator, key))
    if isinstance(twin, svm.OneClassSVM):
        twin.offset_ = -twin.intercept_
    return twin


def _narrow_indices(X: Matrix) -> Matrix:
    parts = X.data.copy(), X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return csr(parts, shape=X.shape)


def _every_entry_stored(dense: Matrix) -> Matrix:
    """scikit-learn reads the sparse coefficients' `data` as if it were the dense array."""
    n_rows, n_columns = dense.shape
    columns, starts = np.tile(np.arange(n_columns), n_rows), np.arange(n_rows + 1) * n_columns
    return _narrow_indices(csr((dense.ravel(), columns, starts), shape=dense.shape))
