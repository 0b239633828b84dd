"""`save_libsvm_model` and `load_libsvm_model`: between our estimators and LIBSVM's file."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dualsvm._estimators.classifiers import SVC, NuSVC
from dualsvm._estimators.export import (
    as_one_class,
    require_libsvm_kernel,
    warn_if_power_is_lost,
    with_boundary_inside,
)
from dualsvm._estimators.one_class import OneClassSVM
from dualsvm._estimators.regressors import SVR, NuSVR
from dualsvm._io import limits
from dualsvm._io.saved_model import LINEAR, SEARCHES, fitted_type, is_table_model
from dualsvm._kernels.columns import (
    dense_if_it_suits,
    gather_columns,
    scatter_columns,
    used_columns,
    with_indices,
)
from dualsvm._libsvm.class_pairs import reorder_classes
from dualsvm._libsvm.model_file import (
    KERNEL_PARAMETERS,
    SVM_TYPES,
    read_model_text,
    write_model_text,
)
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import coefficients_by_pair
from dualsvm._problems.weight_vectors import for_kernel_predictors
from dualsvm._runtime.containers import csr
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.types import Ints, Matrix

ESTIMATOR_OF: dict[str, Any] = dict(
    zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True)
)
_TYPE_OF = {kind.__name__: name for name, kind in ESTIMATOR_OF.items()} | {"SVDD": "one_class"}


def save_libsvm_model(model: Any, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted estimator as a model file that LIBSVM and `dualsvm-predict` read.

    That format has no room for the certificate, C or the training rows; `save` keeps them.
    Nor can it hold the power that calibrates the probabilities of more than two classes, and a
    warning says so.

    Parameters
    ----------
    model : estimator
        Its class labels must be whole numbers. An SVDD needs the RBF kernel.
    path : str or path-like
    zero_based : bool, default=False
        Whether the first column of X is index 0 in your data files, and not index 1.
    """
    if is_table_model(model):
        raise TypeError(
            "LIBSVM's format cannot hold a table's preparation. Use dualsvm.save, or export "
            "model.estimator and give LIBSVM the rows from model.transform"
        )
    if fitted_type(model) in SEARCHES:
        model = model.best_estimator_
    name, fitted = fitted_type(model), model._model
    if name in LINEAR:
        raise TypeError(
            f"LIBSVM's format holds support vectors, and {name} has none. Export it as ONNX, or "
            "fit with kernel='linear'"
        )
    if fitted.kernel.name == "callable":
        raise ValueError("LIBSVM has no callable kernel. Fit with kernel='precomputed' instead")
    require_libsvm_kernel(fitted)
    if name == "SVDD":
        fitted = as_one_class(fitted)
    fitted = for_kernel_predictors(fitted)
    if name == "OneClassSVM":
        fitted = with_boundary_inside(fitted)
    if fitted.classes is not None:
        limits.check_class_count(len(fitted.classes))
        fitted = replace(fitted, classes=_integer_labels(fitted.classes))
        fitted = reorder_classes(fitted, _file_order(fitted))
    if fitted.kernel.is_formula:
        limits.check_feature_count(fitted.shape_fit[1])
        vectors = csr(fitted.vectors, dtype=np.float64, copy=True)
        vectors.sum_duplicates()
        fitted = replace(fitted, vectors=_shift(vectors, 0 if zero_based else 1))
    warn_if_power_is_lost(model._model, "LIBSVM's model file", stacklevel=2)
    write_model_text(_TYPE_OF[name], fitted, path)


def load_libsvm_model(
    path: FilePath, *, n_features: int | None = None, zero_based: bool = False
) -> Any:
    """Read a model file of LIBSVM's or of `dualsvm-train`.

    Parameters
    ----------
    path : str or path-like
    n_features : int, optional
        The number of columns of X, which the file does not hold. Without it X may have any
        number, and a missing feature is 0, as in LIBSVM.
    zero_based : bool, default=False
        Whether the first column of X is index 0 in the file, and not index 1.

    Returns
    -------
    estimator
        A fitted SVC, NuSVC, OneClassSVM, SVR or NuSVR, without a certificate.
    """
    svm_type, model = read_model_text(path)
    if model.kernel.is_formula and not zero_based:
        if (model.vectors.indices == 0).any():
            raise ValueError(f"{path} uses index 0. Load it with zero_based=True")
        vectors = _shift(model.vectors, -1)
        model = replace(model, vectors=vectors, shape_fit=vectors.shape)
    if n_features is not None:
        model = _with_width(model, n_features)
    if model.classes is not None:
        order = np.argsort(model.classes)
        model = replace(reorder_classes(model, order), label_order=np.argsort(order))
    if model.kernel.is_formula:
        model = replace(model, vectors=dense_if_it_suits(model.vectors))
    return as_estimator(svm_type, model)


def as_estimator(svm_type: str, model: Model, **settings: Any) -> Any:
    kernel = model.kernel
    settings |= {key: getattr(kernel, key) for key in KERNEL_PARAMETERS[kernel.name]}
    if kernel.is_linear:
        model = replace(model, coef=_weight_vectors(model))
    if model.prob_a is not None:
        settings["probability"] = True
    return ESTIMATOR_OF[svm_type](kernel=kernel.name, **settings)._adopt(model)


def _weight_vectors(model: Model) -> Matrix:
    weights, vectors = coefficients_by_pair(model.dual_coef, model.n_support).T, model.vectors
    if not sparse.issparse(vectors):
        return weights @ vectors
    columns = used_columns(vectors)  # a sparse product sets aside memory for every column
    coef = scatter_columns(weights @ gather_columns(vectors, columns), columns)
    return with_indices(coef, coef.indices, vectors.shape[1]).sorted_indices()


def _integer_labels(classes: Any) -> Ints:
    for label in np.array(classes.tolist()).tolist():  # twice, for NumPy's scalars as objects
        if not (isinstance(label, int | float) and label % 1 == 0 and -(2**31) <= label < 2**31):
            raise ValueError(
                f"LIBSVM's class labels are whole numbers of 32 bits, and {label!r} is not. "
                "Number the classes before the fit, or use dualsvm.save"
            )
    return classes.astype(np.int64)


def _file_order(model: Model) -> Ints:
    if model.label_order is not None:
        return model.label_order
    # With the second of two classes first, LIBSVM's decision values have the sign of ours.
    return np.array([1, 0]) if len(model.n_support) == 2 else np.arange(len(model.n_support))


def _shift(vectors: Matrix, offset: int) -> Matrix:
    return with_indices(vectors, vectors.indices + offset, max(1, vectors.shape[1] + offset))


def _with_width(model: Model, width: int) -> Model:
    if not isinstance(width, numbers.Integral) or width < model.shape_fit[1]:
        raise ValueError(
            f"n_features is {width!r}, but this model needs {model.shape_fit[1]} columns or more"
        )
    width = int(width)
    limits.check_feature_count(width)
    if not model.kernel.is_formula:
        return replace(model, shape_fit=(width, width), open_width=False)
    vectors = with_indices(model.vectors, model.vectors.indices, width)
    return replace(model, vectors=vectors, shape_fit=vectors.shape, open_width=False)
