"""Checking the caller's data, and putting them in the form that backends take."""

from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from dualsvm._backends.cuda.arrays import as_cupy, is_on_device, on_host
from dualsvm._backends.remote import RemoteRows
from dualsvm._kernels.given import count_rows
from dualsvm._kernels.kernel import family_of
from dualsvm._runtime.sums import has_finite_sum
from dualsvm._runtime.types import Floats, Ints, Matrix

# Outside this range, the squares of the largest sample weight would leave that of float64.
_SMALLEST_WEIGHT = 1e-100
_LARGEST_WEIGHT = 1e100


class TrainingData(NamedTuple):
    """A fit's checked rows and weights."""

    X: Matrix
    weights: Floats | None
    feature_names: NDArray[Any] | None

    def weighted_rows(self) -> tuple[Ints, Floats]:
        """The rows of positive weight, and those weights."""
        if self.weights is None:
            n_rows = count_rows(self.X)
            return np.arange(n_rows), np.ones(n_rows)
        rows = np.flatnonzero(self.weights)
        return rows, self.weights[rows]


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def computed(*values: Any) -> tuple[Any, ...]:
    """The values, with any Dask collection among them brought into this process."""
    return tuple(each.compute() if is_dask(each) else each for each in values)


def on_float_rows(function: Callable[..., Any], left: Any, right: Any) -> Any:
    """Call a kernel function on float64 arrays or CSR, which is all that it saw on a cluster."""
    left = check_array(left, accept_sparse="csr", dtype=np.float64)
    right = check_array(right, accept_sparse="csr", dtype=np.float64)
    return function(left, right)


def checked_input(estimator: BaseEstimator, X: Any, sample_weight: Any) -> TrainingData:
    """The training data of a kernel estimator."""
    # Validation writes to this copy, so that a failed fit leaves the earlier model whole.
    stand_in = object.__new__(type(estimator))  # `copy.copy` would take longer than the checks.
    vars(stand_in).update(vars(estimator))
    X = checked_rows(stand_in, X, reset=True, device=estimator.device)
    n_rows, n_features = shape_of(X)
    if estimator.kernel == "precomputed" and n_rows != n_features:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {n_rows}x{n_features} "
            "matrix. Give the kernel of the training rows against themselves."
        )
    names = getattr(stand_in, "feature_names_in_", None)
    return TrainingData(X, checked_weights(sample_weight, n_rows), names)


def checked_rows(estimator: BaseEstimator, X: Any, *, reset: bool, device: str = "cpu") -> Matrix:
    """X as C-ordered float64 or canonical CSR. It is never written to.

    A GPU converts dense arrays and looks for NaN itself, so for one they are left as they are.
    """
    if isinstance(X, RemoteRows):
        validate_data(estimator, X.header, reset=reset, skip_check_array=True)
        return X
    if is_dask(X):
        X = X.compute()
    kernel = estimator.kernel if reset else estimator._model.kernel.name
    if callable(kernel) or kernel == "callable":
        return _for_function(estimator, on_host(X), reset)
    if device == "cuda" and not family_of(kernel).on_gpu:
        raise ValueError(f"kernel={kernel!r} does not run on a GPU. Use device='cpu'.")
    for_device = _ready_for_device(X) if device == "cuda" else None
    try:
        if for_device is not None:
            return validate_data(estimator, for_device, reset=reset, skip_check_array=True)
        X = float_rows(estimator, X, reset=reset)
    except ValueError as error:
        if kernel == "precomputed" and "features as input" in str(error):
            hint = "A precomputed kernel needs one column for each training row."
            raise ValueError(f"{error} {hint}") from None
        raise
    if family_of(kernel).needs_nonnegative and X.min() < 0:
        raise ValueError(
            f"Negative values in data: kernel={kernel!r} compares counts or shares, but X holds "
            f"{X.min():.6g}. Scale the features with MinMaxScaler(clip=True), or use 'laplacian' "
            "or 'rbf'."
        )
    return X


def float_rows(estimator: BaseEstimator, X: Any, *, reset: bool, as_given: bool = False) -> Matrix:
    """C-ordered float64 or canonical CSR. With `as_given`, dense X may be float32 or strided."""
    X = in_this_process(X)
    if _is_plain(X) and not as_given:
        X = np.ascontiguousarray(X, np.float64)
    if _is_ready(estimator, X, reset):
        if reset:
            vars(estimator).pop("feature_names_in_", None)
            estimator.n_features_in_ = X.shape[1]
        return X if type(X) is np.ndarray else _canonical(X)
    if as_given and not sp.issparse(X):
        X = validate_data(
            estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32]
        )
    else:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=float, order="C")
    return _canonical(X) if sp.issparse(X) else X


def checked_targets(estimator: BaseEstimator, y: Any, n_rows: int, dtype: Any = None) -> Any:
    """y as a vector with a label or a target for each row."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    y = in_this_process(y)
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if is_plain and y.dtype.kind == "f":
        is_plain = np.count_nonzero(np.isfinite(y)) == len(y)
    if not is_plain:  # scikit-learn's checks are slow for a tiny fit.
        _require_one_value_in_a_row(y)
        y = column_or_1d(y, warn=True)
        if y.dtype == object:
            _require_present(y)
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=estimator)
    require_one_for_each_row(len(y), n_rows)
    return y if dtype is None else y.astype(dtype, copy=False)


def require_one_for_each_row(n_targets: int, n_rows: int) -> None:
    if n_targets != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {n_targets}. Give one label for each row."
        )


def shape_of(X: Matrix) -> tuple[int, int]:
    """The rows and the features. Rows that only a kernel function understands have no features."""
    is_matrix = len(getattr(X, "shape", ())) == 2
    n_features = int(X.shape[1]) if is_matrix else 0
    return count_rows(X), n_features


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str | dict):
        raise ValueError(
            "sample_weight must hold a number for each row. For a weight for each class, or "
            "'balanced', use the parameter class_weight of a classifier."
        )
    sample_weight = in_this_process(sample_weight)
    if isinstance(sample_weight, Number):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight for each row."
        )
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight is negative at row {int((weights < 0).argmax())}. Weights must be 0 "
            "or more; 0 leaves a row out."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero. At least one row needs a positive weight.")
    if not _SMALLEST_WEIGHT <= weights.max() <= _LARGEST_WEIGHT:
        raise ValueError(
            f"The largest sample weight is {weights.max():.3g}, which float64 cannot square and "
            "sum. Rescale the weights to be nearer to 1."
        )
    return weights


def in_this_process(values: Any) -> Any:
    """The values, fetched from a Dask cluster or a GPU if they are there."""
    if type(values) is np.ndarray:
        return values
    (values,) = computed(values)
    return on_host(values)


def _ready_for_device(X: Any) -> Matrix | None:
    """X, if a GPU can take it as it is, and otherwise None."""
    if is_on_device(X):
        X = as_cupy(X)
        is_numeric = X.dtype.kind in "biuf"
    else:
        is_numeric = type(X) is np.ndarray and X.dtype in (np.float32, np.float64)
    return X if is_numeric and X.ndim == 2 and X.size else None


def _is_plain(X: Any) -> bool:
    """Whether X is a table of real numbers, whose conversion to float64 cannot fail or overflow."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and X.itemsize <= 8


def _is_ready(estimator: BaseEstimator, X: Any, reset: bool) -> bool:
    """scikit-learn's checks take longer than a tiny fit, so clean arrays go round them."""
    is_csr = sp.issparse(X) and X.format == "csr"
    if not (is_csr or type(X) is np.ndarray) or X.dtype != np.float64 or X.ndim != 2 or not X.size:
        return False
    if not reset:
        has_fitted_width = X.shape[1] == getattr(estimator, "n_features_in_", None)
        if not has_fitted_width or hasattr(estimator, "feature_names_in_"):
            return False
    entries = X.data if is_csr else X
    return entries.flags.c_contiguous and entries.flags.aligned and has_finite_sum(entries.ravel())


def _for_function(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """Only the user's kernel can tell what it accepts, so X keeps its type, and may hold NaN.

    Plain lists of numbers become an array, as in scikit-learn. Rows of any other class are kept.
    """
    if (not hasattr(X, "__getitem__") and not sp.issparse(X)) or not count_rows(X):
        raise ValueError("X must be an array, table or list with at least one row.")
    if sp.issparse(X):
        X = _canonical(X.tocsr())
    elif isinstance(X, list) and {type(row) for row in X} <= {list, tuple, np.ndarray}:
        with suppress(ValueError):  # The rows may differ in length.
            array = np.asarray(X)
            if array.ndim == 2 and array.dtype.kind in "biuf":
                X = array
    _, n_features = shape_of(X)
    if n_features > 0:
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:
        vars(estimator).pop("feature_names_in_", None)
    return X


def _require_one_value_in_a_row(y: Any) -> None:
    """Refuse a matrix, or a list of labels in each row, and say how such data are fitted."""
    values = np.asarray(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has {values.shape[1]} columns. Only SVC, SVR, NuSVR, "
            "LinearSVC and LinearSVR take a matrix. To tune one of those, use "
            "dualsvm.model_selection.GridSearchCV."
        )
    is_vector_of_objects = values.ndim == 1 and values.dtype == object
    if is_vector_of_objects and set(map(type, values)) & {list, tuple, set, frozenset}:
        raise ValueError(
            "y holds a collection of values in each row. For several labels in a row, give SVC or "
            "LinearSVC the matrix of 0 and 1 that MultiLabelBinarizer makes from them."
        )


def _require_present(y: Any) -> None:
    import pandas as pd  # It is slow to import.

    missing = pd.isna(y)
    if missing.any():
        raise ValueError(
            f"y is missing (None or NaN) at row {int(missing.argmax())}. Drop the rows without one."
        )


def _canonical(X: Matrix) -> Matrix:
    """CSR with sorted indices, and without duplicates or stored zeros."""
    if X.shape[1] >= 2**31:
        raise ValueError(
            f"X has {X.shape[1]} columns, over the limit of 2**31 - 1. Drop empty ones."
        )
    # Asking a matrix about its format stores the answer on it, so ask a new one on the same arrays.
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    if X.nnz and not 0 <= X.indices.min() <= X.indices.max() < X.shape[1]:
        raise ValueError("X has a column index outside its shape. Rebuild the sparse matrix.")
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X
