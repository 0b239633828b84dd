"""A Pipeline of scalers as a saved file holds it, and the checks that make a record safe to use.

The record is the list of the Pipeline's steps. The final estimator is stored beside it, and has
only a placeholder in the list. Nothing that this file imports may import more than NumPy.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualsvm._io.requirements import require
from dualsvm._io.scaling import operations_of
from dualsvm._problems.model import LinearModel, Model

Step = dict[str, Any]

# The types of step that are not scalers.
PIPELINE = "Pipeline"
PASSTHROUGH = "passthrough"
ESTIMATOR = "estimator"


class Scaler(NamedTuple):
    """What is stored of one of scikit-learn's classes. These names are the file format."""

    parameters: tuple[str, ...]
    arrays: tuple[str, ...]  # fitted attributes with a number for each column, or None


SCALERS = {
    "StandardScaler": Scaler(("with_mean", "with_std", "copy"), ("mean_", "var_", "scale_")),
    "RobustScaler": Scaler(
        ("with_centering", "with_scaling", "quantile_range", "unit_variance", "copy"),
        ("center_", "scale_"),
    ),
    "MinMaxScaler": Scaler(
        ("feature_range", "clip", "copy"),
        ("min_", "scale_", "data_min_", "data_max_", "data_range_"),
    ),
    "MaxAbsScaler": Scaler(("clip", "copy"), ("scale_", "max_abs_")),
    "Normalizer": Scaler(("norm", "copy"), ()),
}
COMMON_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "n_samples_seen_")
_OUTPUTS = (None, "default", "pandas", "polars")


def checked_scalers(steps: list[Step], model: Model | LinearModel) -> list[Step]:
    """The record's scalers in order, each known to fit the rows that the model takes."""
    is_width_open = isinstance(model, Model) and model.open_width
    n_features = None if is_width_open else model.shape_fit[1]
    *scalers, last = (step for step in _leaves(steps) if step["type"] != PASSTHROUGH)
    require(last["type"] == ESTIMATOR, "the last step of the pipeline")
    for step in scalers:
        require(step["type"] in SCALERS, "a step of the pipeline")
        n_features = n_features or step["attributes"].get("n_features_in_")
        _check_scaler(step, n_features)
    return scalers


def state_of(scaler: Step) -> dict[str, Any]:
    """A scaler's parameters and fitted attributes, by name."""
    return dict(scaler["parameters"] | scaler["attributes"])


def _leaves(steps: list[Step]) -> Iterator[Step]:
    require(isinstance(steps, list) and steps, "the pipeline")
    for step in steps:
        require(isinstance(step["name"], str), "the name of a step")
        if step["type"] == PIPELINE:
            yield from _leaves(step["steps"])
        else:
            yield step


def _check_scaler(step: Step, n_features: int | None) -> None:
    kind = step["type"]
    attributes = step["attributes"]
    require(step["output"] in _OUTPUTS, f"the output of {kind}")
    require(step["parameters"].keys() <= set(SCALERS[kind].parameters), f"a parameter of {kind}")
    known = {*SCALERS[kind].arrays, *COMMON_ATTRIBUTES}
    require(attributes.keys() <= known, f"an attribute of {kind}")
    require(attributes.get("n_features_in_", n_features) == n_features, f"the width of {kind}")
    for name in SCALERS[kind].arrays:
        array = attributes[name]
        require(array is None or _is_row(array, "f", n_features), f"{name} of {kind}")
    if "feature_names_in_" in attributes:
        names = attributes["feature_names_in_"]
        require(_is_row(names, "UO", n_features), f"feature_names_in_ of {kind}")

    for name, operand in operations_of(kind, state_of(step), np.float64):
        if name == "Normalize":
            require(operand in ("l1", "l2", "max"), "norm")
        elif name == "Clip":
            require(operand.shape == (2,), "feature_range")
        else:
            require(operand is not None and np.isfinite(operand).all(), f"an array of {kind}")


def _is_row(array: Any, kinds: str, n_features: int | None) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in kinds and array.shape == (n_features,)
