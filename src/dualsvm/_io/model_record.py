"""A fitted model as a saved file holds it, and the checks that make an untrusted record safe.

The record of a linear model is a part of that of a kernel model: it lacks the kernel and all that
concerns support vectors. `load_predictor` uses this file, so it imports only NumPy.
"""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from dualsvm._io import limits
from dualsvm._io.certificate_record import certificate_from, certificate_record
from dualsvm._io.requirements import require
from dualsvm._kernels.kernel import NAMES, Kernel
from dualsvm._problems.model import LinearModel, Model
from dualsvm._runtime.compressed import is_compressed

# The types of estimator that a file can hold.
CLASSIFIERS = ("SVC", "NuSVC", "SVCCV", "LinearSVC")
REGRESSORS = ("SVR", "NuSVR", "SVRCV", "LinearSVR")
ONE_CLASS = ("OneClassSVM", "SVDD")
LINEAR = ("LinearSVC", "LinearSVR")
SEARCHES = ("SVCCV", "SVRCV")
ESTIMATORS = CLASSIFIERS + REGRESSORS + ONE_CLASS


class StoredArray(NamedTuple):
    """What an array of the record must be."""

    kinds: str  # The letters of the NumPy dtype kinds that it may have.
    axes: tuple[str, ...]  # Keys of `_axis_sizes`.
    is_finite: bool = False
    may_be_sparse: bool = False


# The names in these two tables are the file format, so they never change.
ARRAYS = {
    "support": StoredArray("i", ("vectors",)),
    "vectors": StoredArray(
        "f", ("stored vectors", "stored features"), is_finite=True, may_be_sparse=True
    ),
    "n_support": StoredArray("i", ("vector groups",)),
    "dual_coef": StoredArray("f", ("coefficient lines", "vectors"), is_finite=True),
    "intercept": StoredArray("f", ("functions",), is_finite=True),
    "classes": StoredArray("biufSUMmO", ("classes",)),
    "feature_names": StoredArray("UO", ("features",)),
    "coef": StoredArray("f", ("functions", "features"), is_finite=True, may_be_sparse=True),
    "prob_a": StoredArray("f", ("functions",), is_finite=True),
    "prob_b": StoredArray("f", ("functions",), is_finite=True),
    "history": StoredArray("f", ("history rows", "history columns")),
    "n_iter": StoredArray("i", ("problems",)),
    "squared_norm": StoredArray("f", ("functions",)),
    "cost": StoredArray("f", ("functions",)),
    "class_weight": StoredArray("f", ("classes",)),
    "sample_weight": StoredArray("f", ("rows",)),
    "epsilons": StoredArray("f", ("functions",)),
    "targets": StoredArray("f", ("vectors",)),
    "density_marks": StoredArray("f", ("marks",)),
    "label_order": StoredArray("i", ("classes",)),
}
SCALARS = {
    "epsilon": int | float,
    "n_outputs": int,
    "quantile": int | float,
    "squared_radius": int | float,
    "laplace_scale": int | float,
    "open_width": bool,
    "agreement": int | float,
    "prob_power": int | float,
}
# With many outputs, these arrays have a row for each.
_AXES_WITH_MANY_OUTPUTS = {
    "class_weight": ("functions", "absent and present"),
    "targets": ("functions", "vectors"),
}
_MAY_HAVE_MANY_OUTPUTS = ("SVC", "SVR", "NuSVR", *LINEAR)
_KERNEL_FIELDS = ("name", "gamma", "degree", "coef0")
_REQUIRED_WITH_KERNEL = ("support", "vectors", "n_support", "dual_coef", "intercept")
_REQUIRED_IF_LINEAR = ("coef", "intercept", "n_iter", "history", "certificate")
_HISTORY_COLUMNS = 5


def to_record(model: Model | LinearModel) -> dict[str, Any]:
    """The model's fields that are not None, as plain data."""
    record: dict[str, Any] = {}
    if isinstance(model, LinearModel):
        # A program may have replaced `coef_` or `intercept_` with something that will not load.
        _check(model, has_classes=model.classes is not None)
    elif model.kernel.name == "callable":
        raise ValueError(
            "A model with a callable kernel cannot be saved, because the file holds no code. "
            "Fit it with kernel='precomputed' instead"
        )
    else:
        _check_limits(model)
        record["kernel"] = {name: getattr(model.kernel, name) for name in _KERNEL_FIELDS}
    record["shape_fit"] = list(model.shape_fit)
    if model.certificate is not None:
        record["certificate"] = certificate_record(model.certificate)
    for name in _plain_fields(type(model)):
        if getattr(model, name) is not None:
            record[name] = getattr(model, name)
    return record


def from_record(record: dict[str, Any], estimator_type: str) -> Model | LinearModel:
    """Rebuild the model of this type of estimator, and check that its parts fit together."""
    if estimator_type not in ESTIMATORS:
        raise ValueError(f"unknown estimator {estimator_type!r}")
    is_linear = estimator_type in LINEAR
    for name in _REQUIRED_IF_LINEAR if is_linear else _REQUIRED_WITH_KERNEL:
        require(record.get(name) is not None, name)
    n_rows, n_features = record["shape_fit"]
    require(type(n_rows) is int and n_rows >= 0, "shape_fit")
    require(type(n_features) is int and n_features > 0, "shape_fit")

    n_outputs = record.get("n_outputs")
    if n_outputs is not None:
        require(type(n_outputs) is int and n_outputs > 1, "n_outputs")
        require(estimator_type in _MAY_HAVE_MANY_OUTPUTS, "n_outputs")
        require("certificate" in record, "certificate")

    kind = LinearModel if is_linear else Model
    values = {name: record[name] for name in _plain_fields(kind) if name in record}
    values["shape_fit"] = (n_rows, n_features)
    values["certificate"] = None  # Its number of parts is known only once the model is checked.
    if not is_linear:
        values["kernel"] = _kernel_from(record["kernel"])
    model: Model | LinearModel = kind(**values)
    _check(model, has_classes=estimator_type in CLASSIFIERS)
    if "certificate" not in record:
        return model
    n_problems = _axis_sizes(model)["problems"]
    return replace(model, certificate=certificate_from(record["certificate"], n_problems))


def _plain_fields(kind: type[Model | LinearModel]) -> list[str]:
    """The fields of this class that the record holds as they are."""
    own = {field.name for field in fields(kind)}
    return [name for name in (*ARRAYS, *SCALARS) if name in own]


def _kernel_from(record: dict[str, Any]) -> Kernel:
    kernel = Kernel(
        name=record["name"],
        gamma=float(record["gamma"]),
        degree=record["degree"],
        coef0=float(record["coef0"]),
    )
    require(kernel.name in NAMES, "kernel")
    require(type(kernel.degree) is int and 0 <= kernel.degree < 2**31, "kernel")
    require(0 <= kernel.gamma < np.inf and np.isfinite(kernel.coef0), "kernel")
    return kernel


def _check(model: Model | LinearModel, has_classes: bool) -> None:
    _check_limits(model)
    _check_types_and_shapes(model)
    require((model.classes is not None) == has_classes, "classes")
    require((model.prob_a is None) == (model.prob_b is None), "prob_b")
    if isinstance(model, LinearModel):
        _check_linear_values(model)
    else:
        _check_kernel_values(model)


def _check_limits(model: Model | LinearModel) -> None:
    limits.check_feature_count(model.shape_fit[1])
    if isinstance(model, LinearModel):
        return
    limits.check_class_count(len(model.n_support))
    if model.shape_fit[0] > limits.MAX_ROWS:
        raise ValueError(f"its training rows are above the limit of {limits.MAX_ROWS:,}")


def _axis_sizes(model: Model | LinearModel) -> dict[str, int]:
    """The length that each axis in `ARRAYS` must have."""
    n_rows, n_features = model.shape_fit
    sizes = {
        "rows": n_rows,
        "features": n_features,
        "history rows": 0 if model.history is None else len(model.history),
        "history columns": _HISTORY_COLUMNS,
        "marks": limits.DENSITY_MARKS,
        "absent and present": 2,
    }
    if isinstance(model, Model):
        stores_vectors = model.kernel.is_formula
        sizes["vectors"] = len(model.support)
        sizes["stored vectors"] = len(model.support) if stores_vectors else 0
        sizes["stored features"] = n_features if stores_vectors else 0
    if model.n_outputs is not None:
        for axis in ("classes", "coefficient lines", "functions", "problems"):
            sizes[axis] = model.n_outputs
        sizes["vector groups"] = 1
        return sizes

    if isinstance(model, LinearModel):
        n_classes = 0 if model.classes is None else len(model.classes)
        sizes["classes"] = n_classes
        sizes["functions"] = n_classes if n_classes > 2 else 1
        sizes["problems"] = len(model.n_iter)
        return sizes

    n_classes = len(model.n_support)
    sizes["classes"] = n_classes
    sizes["vector groups"] = n_classes
    sizes["coefficient lines"] = max(1, n_classes - 1)
    sizes["functions"] = max(1, n_classes * (n_classes - 1) // 2)
    sizes["problems"] = sizes["functions"]
    return sizes


def _check_types_and_shapes(model: Model | LinearModel) -> None:
    sizes = _axis_sizes(model)
    for name in _plain_fields(type(model)):
        value = getattr(model, name)
        if value is None:
            continue
        if name in SCALARS:
            require(isinstance(value, SCALARS[name]), name)
            continue
        expected = ARRAYS[name]
        is_sparse = expected.may_be_sparse and is_compressed(value)
        require(is_sparse or type(value) is np.ndarray, name)
        require(value.dtype.kind in expected.kinds, name)
        require(expected.kinds != "f" or value.dtype in (np.float32, np.float64), name)
        axes = expected.axes
        if model.n_outputs is not None:
            axes = _AXES_WITH_MANY_OUTPUTS.get(name, axes)
        require(value.shape == tuple(sizes[axis] for axis in axes), f"the shape of {name}")
        if expected.is_finite:
            require(np.isfinite(value.data if is_sparse else value).all(), name)


def _check_linear_values(model: LinearModel) -> None:
    n_problems = len(model.n_iter)
    require(model.shape_fit[0] > 0, "shape_fit")
    require(model.classes is None or len(model.classes) > 1, "classes")
    # Crammer and Singer's single problem gives all the functions.
    require(n_problems in (1, model.n_functions), "n_iter")
    require(model.classes is not None or type(model.coef) is np.ndarray, "coef")
    require(np.isin(model.history[:, 0], np.arange(n_problems)).all(), "history")


def _check_kernel_values(model: Model) -> None:
    n_rows, n_features = model.shape_fit
    n_classes = len(model.n_support)
    has_pairs = model.classes is not None and model.n_outputs is None
    require(n_classes > 1 if has_pairs else n_classes == 1, "the number of classes")
    require(model.n_outputs is None or not (model.is_svdd or model.open_width), "n_outputs")
    counts = model.n_support.tolist()  # Python's integers cannot overflow.
    require(min(counts) >= 0 and sum(counts) == len(model.support), "n_support")
    require(((model.support >= 0) & (model.support < n_rows)).all(), "support")
    require(model.kernel.is_formula or n_rows == n_features, "shape_fit")
    if model.coef is None:
        require(not model.kernel.is_linear or model.n_functions > 1, "coef")
    else:
        require(model.kernel.is_linear, "coef")
    require(not model.is_svdd or model.kernel.is_formula, "squared_radius")
    if model.prob_power is not None:
        is_coupled = model.prob_a is not None and n_classes > 2
        require(is_coupled and 0 < float(model.prob_power) < np.inf, "prob_power")
    require(model.quantile is None or 0 < model.quantile < 1, "quantile")
    if model.label_order is not None:
        require(sorted(model.label_order) == list(range(n_classes)), "label_order")
