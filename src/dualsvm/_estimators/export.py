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
# scikit-learn takes other values for these parameters, so they keep its defaults.
_UNSHARED_PARAMETERS = {"cache_size", "probability", "verbose"}
_SHARED_ATTRIBUTES = (
    "classes_",
    "class_weight_",
    "fit_status_",
    "shape_fit_",
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
)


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
    """A one-class model for LIBSVM, which counts f = 0 as outside.

    Where w and b are both 0, that is every row's value, so b is raised by the least amount.
    """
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
    if model.is_svdd:
        model = as_one_class(model)
    model = for_kernel_predictors(model)
    name = next(kind.__name__ for kind in type(estimator).__mro__ if kind.__name__ in _COUNTERPARTS)
    if name == "OneClassSVM":
        model = with_boundary_inside(model)

    exported = _COUNTERPARTS[name]()
    for key in exported.get_params().keys() - _UNSHARED_PARAMETERS:
        setattr(exported, key, getattr(estimator, key))
    kernel = model.kernel
    exported.set_params(kernel=kernel.name, degree=kernel.degree, coef0=kernel.coef0)
    _copy_probabilities(estimator, model, exported)
    _copy_functions(model, exported)
    for key in _SHARED_ATTRIBUTES:
        if hasattr(estimator, key):
            setattr(exported, key, getattr(estimator, key))
    if isinstance(exported, svm.OneClassSVM):
        exported.offset_ = -exported.intercept_
    return exported


def _copy_probabilities(estimator: Any, model: Model, exported: Any) -> None:
    has_probabilities = model.prob_a is not None and model.classes is not None
    if has_probabilities and "probability" in exported.get_params():
        exported.set_params(probability=True)
        warn_if_power_is_lost(model, f"scikit-learn's {type(exported).__name__}", stacklevel=4)
    elif has_probabilities:
        warnings.warn(
            "This version of scikit-learn's SVC has no probabilities, so the exported model lacks "
            "predict_proba. dualsvm.to_onnx and dualsvm.load_predictor keep it.",
            stacklevel=4,
        )
    exported._effective_probability = getattr(exported, "probability", None) is True
    exported._probA = getattr(estimator, "probA_", np.empty(0)).copy()
    exported._probB = getattr(estimator, "probB_", np.empty(0)).copy()


def _copy_functions(model: Model, exported: Any) -> None:
    """scikit-learn predicts from private attributes, which have LIBSVM's signs."""
    is_sparse = sp.issparse(model.vectors)
    stored_form = _every_entry_stored if is_sparse else np.array
    libsvm_sign = -1.0 if model.is_binary else 1.0
    exported.support_ = model.support.copy()
    exported.support_vectors_ = (
        _narrow_indices(model.vectors) if is_sparse else model.vectors.copy()
    )
    exported.dual_coef_ = stored_form(model.dual_coef)
    exported.intercept_ = model.intercept.copy()
    exported._dual_coef_ = stored_form(libsvm_sign * model.dual_coef)
    exported._intercept_ = libsvm_sign * model.intercept
    # LIBSVM counts two classes even where there are none.
    exported._n_support = model.n_support.repeat(2 if model.classes is None else 1)
    exported._gamma = model.kernel.gamma
    exported._sparse = is_sparse


def _narrow_indices(X: Matrix) -> Matrix:
    """A copy with 32-bit indices, which LIBSVM needs."""
    indices = X.indices.astype(np.int32)
    starts = X.indptr.astype(np.int32)
    return csr((X.data.copy(), indices, starts), shape=X.shape)


def _every_entry_stored(dense: Matrix) -> Matrix:
    """scikit-learn reads the sparse coefficients' `data` as if it were the dense array."""
    n_rows, n_columns = dense.shape
    indices = np.tile(np.arange(n_columns), n_rows)
    starts = np.arange(n_rows + 1) * n_columns
    return _narrow_indices(csr((dense.ravel(), indices, starts), shape=dense.shape))
