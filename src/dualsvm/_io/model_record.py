"""A Model as a saved file holds it, and the checks that make a stranger's record safe to use."""

import dataclasses
from typing import Any

import numpy as np

from dualsvm._io import limits
from dualsvm._kernels.kernel import NAMES, Kernel
from dualsvm._problems.model import Model
from dualsvm._runtime.compressed import is_compressed
from dualsvm._solvers.certificate import CONVEXITY, MEASURES, STATUSES, Certificate, Parts, parts_of

# Each array's NumPy kinds and shape. These names are the file format: they never change.
ARRAYS = {
    "support": ("i", ("vectors",)),
    "vectors": ("f", ("stored vectors", "stored features")),
    "n_support": ("i", ("classes",)),
    "dual_coef": ("f", ("rivals", "vectors")),
    "intercept": ("f", ("pairs",)),
    "classes": ("biufSUMmO", ("classes",)),
    "feature_names": ("UO", ("features",)),
    "coef": ("f", ("pairs", "features")),
    "prob_a": ("f", ("pairs",)),
    "prob_b": ("f", ("pairs",)),
    "history": ("f", ("rounds", "history columns")),
    "n_iter": ("i", ("pairs",)),
    "squared_norm": ("f", ("pairs",)),
    "cost": ("f", ("pairs",)),
    "class_weight": ("f", ("classes",)),
    "sample_weight": ("f", ("rows",)),
    "targets": ("f", ("vectors",)),
    "density_marks": ("f", ("marks",)),
    "label_order": ("i", ("classes",)),
}
SCALARS = {
    "epsilon": int | float,
    "squared_radius": int | float,
    "laplace_scale": int | float,
    "open_width": bool,
    "agreement": int | float,
    "prob_power": int | float,
}
_REQUIRED = ("support", "vectors", "n_support", "dual_coef", "intercept")
_FINITE = ("vectors", "dual_coef", "intercept", "coef", "prob_a", "prob_b")
_MAY_BE_SPARSE = ("vectors", "coef")


def to_record(model: Model) -> dict[str, Any]:
    kernel = model.kernel
    if kernel.name == "callable":
        raise ValueError(
            "A model with a callable kernel cannot be saved, because the file holds no code. "
            "Fit it with kernel='precomputed' instead"
        )
    _check_limits(model)
    record = {
        "kernel": {key: getattr(kernel, key) for key in ("name", "gamma", "degree", "coef0")},
        "shape_fit": list(model.shape_fit),
        "certificate": model.certificate and certificate_record(model.certificate),
        **{name: getattr(model, name) for name in (*ARRAYS, *SCALARS)},
    }
    return {name: value for name, value in record.items() if value is not None}


def from_record(record: dict[str, Any], *, has_classes: bool) -> Model:
    """Rebuild a Model whose parts are known to fit together."""
    fields = {name: record[name] for name in (*ARRAYS, *SCALARS) if name in record}
    rows, features = record["shape_fit"]
    require(type(rows) is type(features) is int and rows >= 0 and features > 0, "shape_fit")
    for name in _REQUIRED:
        require(fields.get(name) is not None, name)
    model = Model(kernel=_kernel(record["kernel"]), shape_fit=(rows, features), **fields)
    _check_limits(model)
    _check_shapes(model)
    _check_values(model, has_classes)
    if "certificate" not in record:
        return model
    certificate = certificate_from(record["certificate"], len(model.intercept))
    return dataclasses.replace(model, certificate=certificate)


def require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} is invalid")


def _check_limits(model: Model) -> None:
    limits.check_class_count(len(model.n_support))
    limits.check_feature_count(model.shape_fit[1])
    if model.shape_fit[0] > limits.MAX_ROWS:
        raise ValueError(f"its training rows are above the limit of {limits.MAX_ROWS:,}")


def _kernel(record: dict[str, Any]) -> Kernel:
    name, gamma, degree, coef0 = (record[key] for key in ("name", "gamma", "degree", "coef0"))
    require(name in NAMES and type(degree) is int and 0 <= degree < 2**31, "kernel")
    require(np.isfinite([float(gamma), float(coef0)]).all() and gamma >= 0, "kernel")
    return Kernel(name, float(gamma), degree, float(coef0))


def _check_shapes(model: Model) -> None:
    classes, (rows, features) = len(model.n_support), model.shape_fit
    sizes = {
        "rows": rows,
        "features": features,
        "classes": classes,
        "rivals": max(1, classes - 1),
        "pairs": max(1, classes * (classes - 1) // 2),
        "vectors": len(model.support),
        "stored vectors": len(model.support) if model.kernel.is_formula else 0,
        "stored features": features if model.kernel.is_formula else 0,
        "rounds": 0 if model.history is None else len(model.history),
        "history columns": 5,
        "marks": limits.DENSITY_MARKS,
    }
    check_arrays(model, ARRAYS, sizes)
    for name, kind in SCALARS.items():
        require(isinstance(getattr(model, name), kind | None), name)


def check_arrays(model: Any, arrays: dict[str, Any], sizes: dict[str, int]) -> None:
    for name, (kinds, axes) in arrays.items():
        if (array := getattr(model, name)) is not None:
            is_sparse = name in _MAY_BE_SPARSE and is_compressed(array)
            require(is_sparse or type(array) is np.ndarray, name)
            require(array.dtype.kind in kinds, name)
            require(kinds != "f" or array.dtype in (np.float32, np.float64), name)
            require(array.shape == tuple(sizes[axis] for axis in axes), f"the shape of {name}")
            if name in _FINITE:
                require(np.isfinite(array.data if is_sparse else array).all(), name)


def _check_values(model: Model, has_classes: bool) -> None:
    rows, features = model.shape_fit
    counts, classes = model.n_support.tolist(), len(model.n_support)
    require(classes > 1 if has_classes else classes == 1, "the number of classes")
    require((model.classes is not None) == has_classes, "classes")
    require(min(counts) >= 0 and sum(counts) == len(model.support), "n_support")
    require(((model.support >= 0) & (model.support < rows)).all(), "support")
    require(model.kernel.is_formula or rows == features, "shape_fit")
    needs_coef = model.kernel.is_linear and len(model.intercept) == 1
    require(not needs_coef if model.coef is None else model.kernel.is_linear, "coef")
    require(model.squared_radius is None or model.kernel.is_formula, "squared_radius")
    require((model.prob_a is None) == (model.prob_b is None), "prob_b")
    if model.prob_power is not None:
        has_coupling = model.prob_a is not None and classes > 2
        require(has_coupling and 0 < float(model.prob_power) < np.inf, "prob_power")
    if model.label_order is not None:
        require(sorted(model.label_order) == list(range(classes)), "label_order")


def certificate_record(certificate: Certificate) -> dict[str, Any]:
    """The pairs go in arrays, because a thousand classes have half a million of them."""
    record = {name: getattr(certificate, name) for name in ("status", *MEASURES, "convex")}
    if len((parts := parts_of(certificate)).status) > 1:
        record["pairs"] = {
            "status": np.array(STATUSES, dtype=bytes)[parts.status],
            **{name: getattr(parts, name) for name in (*MEASURES, "convex")},
        }
    return record


def certificate_from(record: dict[str, Any], pairs: int) -> Certificate:
    require(record["status"] in STATUSES and record["convex"] in CONVEXITY, "certificate")
    measures = {name: float(record[name]) for name in MEASURES}
    parts = _parts(record["pairs"], pairs) if pairs > 1 else ()
    return Certificate(record["status"], **measures, convex=record["convex"], _pairs=parts)


def _parts(columns: dict[str, Any], pairs: int) -> Parts:
    require(all(column.shape == (pairs,) for column in columns.values()), "certificate")
    is_status = columns["status"].astype(bytes)[:, None] == np.array(STATUSES, dtype=bytes)
    require(
        is_status.any(axis=1).all() and np.isin(columns["convex"], range(3)).all(), "certificate"
    )
    status, convex = (
        each.astype(np.int8) for each in (is_status.argmax(axis=1), columns["convex"])
    )
    measures = {name: columns[name].astype(np.float64) for name in MEASURES}
    return Parts(status, convex=convex, **measures)
