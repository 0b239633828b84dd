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
from dualsvm._io.model_record import LINEAR, SEARCHES
from dualsvm._io.saved_model import fitted_type, is_table_model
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
    read_model_text,
    write_model_text,
)
from dualsvm._problems.model import Model
from dualsvm._problems.outputs import require_one_output
from dualsvm._problems.pairs import coefficients_by_function
from dualsvm._problems.weight_vectors import for_kernel_predictors
from dualsvm._runtime.containers import csr
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.types import Ints, Matrix

# The keys are the values of `svm_type` in a model file.
ESTIMATOR_OF: dict[str, Any] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
_SVM_TYPE_OF = {kind.__name__: svm_type for svm_type, kind in ESTIMATOR_OF.items()}
_SVM_TYPE_OF["SVDD"] = "one_class"


def save_libsvm_model(model: Any, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted estimator as a model file that LIBSVM and `dualsvm-predict` read.

    That format has no room for the certificate, C or the training rows; `save` keeps them.
    Nor can it hold the power that calibrates the probabilities of more than two classes, and a
    warning says so.

    Parameters
    ----------
    model : estimator
        A fitted SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVCCV or SVRCV, or an SVDD with the RBF
        kernel. Its class labels must be whole numbers, and its kernel one that LIBSVM has.
    path : str or path-like
        The file to write. It is compressed if its name ends in .gz, .bz2 or .xz.
    zero_based : bool, default=False
        Whether the first column of X is index 0 in your data files, and not index 1.

    See Also
    --------
    load_libsvm_model : Read such a file.
    save : Write dualsvm's own format, which holds everything about a fit.

    Examples
    --------
    >>> from pathlib import Path
    >>> from dualsvm import SVC, save_libsvm_model
    >>> model = SVC(kernel="linear").fit([[0.0], [1.0]], [0, 1])
    >>> save_libsvm_model(model, "example.model")
    >>> Path("example.model").read_text().splitlines()[:2]
    ['svm_type c_svc', 'kernel_type linear']
    """
    if is_table_model(model):
        raise TypeError(
            "LIBSVM's format cannot hold a table's preparation. Use dualsvm.save, or export "
            "model.estimator and give LIBSVM the rows from model.transform"
        )
    if fitted_type(model) in SEARCHES:
        model = model.best_estimator_
    type_name = fitted_type(model)
    if type_name in LINEAR:
        raise TypeError(
            f"LIBSVM's format holds support vectors, and {type_name} has none. Export it as ONNX, "
            "or fit with kernel='linear'"
        )
    require_one_output(model._model, "save_libsvm_model")
    in_file = _as_in_file(model._model, type_name, zero_based)
    warn_if_power_is_lost(model._model, "LIBSVM's model file", stacklevel=2)
    write_model_text(_SVM_TYPE_OF[type_name], in_file, path)


def _as_in_file(model: Model, type_name: str, zero_based: bool) -> Model:
    """The model with the labels, the order of classes and the indices that its file will have."""
    if model.kernel.name == "callable":
        raise ValueError("LIBSVM has no callable kernel. Fit with kernel='precomputed' instead")
    require_libsvm_kernel(model)
    if type_name == "SVDD":
        model = as_one_class(model)
    model = for_kernel_predictors(model)
    if type_name == "OneClassSVM":
        model = with_boundary_inside(model)
    if model.classes is not None:
        limits.check_class_count(len(model.classes))
        model = replace(model, classes=_integer_labels(model.classes))
        model = reorder_classes(model, _file_order(model))
    if model.kernel.is_formula:
        limits.check_feature_count(model.shape_fit[1])
        vectors = csr(model.vectors, dtype=np.float64, copy=True)
        vectors.sum_duplicates()
        model = replace(model, vectors=_shift_indices(vectors, 0 if zero_based else 1))
    return model


def load_libsvm_model(
    path: FilePath, *, n_features: int | None = None, zero_based: bool = False
) -> Any:
    """Read a model file of LIBSVM's or of `dualsvm-train`.

    Parameters
    ----------
    path : str or path-like
        The file to read. It is decompressed if its name ends in .gz, .bz2 or .xz.
    n_features : int, default=None
        The number of columns of X, which the file does not hold. Without it X may have any
        number, and a missing feature is 0, as in LIBSVM.
    zero_based : bool, default=False
        Whether the first column of X is index 0 in the file, and not index 1.

    Returns
    -------
    estimator : SVC, NuSVC, OneClassSVM, SVR or NuSVR
        The fitted model. It has no certificate, since the file holds none.

    See Also
    --------
    save_libsvm_model : Write such a file.
    load : Read dualsvm's own format.

    Examples
    --------
    >>> from dualsvm import SVC, load_libsvm_model, save_libsvm_model
    >>> save_libsvm_model(SVC().fit([[0.0], [1.0]], [0, 1]), "example.model")
    >>> load_libsvm_model("example.model").predict([[0.1], [0.9]]).tolist()
    [0, 1]
    """
    svm_type, model = read_model_text(path)
    if model.kernel.is_formula and not zero_based:
        if (model.vectors.indices == 0).any():
            raise ValueError(f"{path} uses index 0. Load it with zero_based=True")
        vectors = _shift_indices(model.vectors, -1)
        model = replace(model, vectors=vectors, shape_fit=vectors.shape)
    if n_features is not None:
        model = _with_width(model, n_features)
    if model.classes is not None:
        # scikit-learn's classes are sorted. The file's order is kept, since it settles tied votes.
        order = np.argsort(model.classes)
        model = replace(reorder_classes(model, order), label_order=np.argsort(order))
    if model.kernel.is_formula:
        model = replace(model, vectors=dense_if_it_suits(model.vectors))
    return as_estimator(svm_type, model)


def as_estimator(svm_type: str, model: Model, **parameters: Any) -> Any:
    """A fitted estimator that holds `model`, with the parameters that a model file records."""
    kernel = model.kernel
    for name in KERNEL_PARAMETERS[kernel.name]:
        parameters[name] = getattr(kernel, name)
    if model.prob_a is not None:
        parameters["probability"] = True
    if kernel.is_linear:
        model = replace(model, coef=_weight_vectors(model))
    return ESTIMATOR_OF[svm_type](kernel=kernel.name, **parameters)._adopt(model)


def _weight_vectors(model: Model) -> Matrix:
    """The w of each decision function, of shape (n_functions, n_features)."""
    weights = coefficients_by_function(model.dual_coef, model.n_support).T
    vectors = model.vectors
    if not sparse.issparse(vectors):
        return weights @ vectors
    # SciPy's sparse product sets aside memory for every column, so the unused ones are left out.
    columns = used_columns(vectors)
    coef = scatter_columns(weights @ gather_columns(vectors, columns), columns)
    return with_indices(coef, coef.indices, vectors.shape[1]).sorted_indices()


def _integer_labels(classes: Any) -> Ints:
    # An array of objects may hold NumPy's scalars. The second `tolist` makes Python's of them.
    for label in np.array(classes.tolist()).tolist():
        if not (isinstance(label, int | float) and label % 1 == 0 and -(2**31) <= label < 2**31):
            raise ValueError(
                f"LIBSVM's class labels are whole numbers of 32 bits, and {label!r} is not. "
                "Number the classes before the fit, or use dualsvm.save"
            )
    return classes.astype(np.int64)


def _file_order(model: Model) -> Ints:
    """The order in which the file lists the classes."""
    if model.label_order is not None:
        return model.label_order
    # With the second of two classes first, LIBSVM's decision values have the sign of ours.
    return np.array([1, 0]) if len(model.n_support) == 2 else np.arange(len(model.n_support))


def _shift_indices(vectors: Matrix, offset: int) -> Matrix:
    return with_indices(vectors, vectors.indices + offset, max(1, vectors.shape[1] + offset))


def _with_width(model: Model, width: int) -> Model:
    """The model, now taking only rows of exactly `width` features."""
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
