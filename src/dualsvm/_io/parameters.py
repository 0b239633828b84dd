"""An estimator's constructor parameters as plain data."""

import inspect
import warnings
from typing import Any

import numpy as np
from sklearn import model_selection

from dualsvm._io.archive import Unstorable, pack

# These parameters belong to the machine that ran the fit. In an untrusted file, `checkpoint` would
# also choose a path for the next fit to write to.
_LOCAL = ("device", "checkpoint")
_GENERATOR_WORDS = 624  # This is the length of the Mersenne Twister's state.

# These are the only classes, besides our estimators, that a file can name.
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)


def store_parameters(estimator: Any) -> dict[str, Any]:
    """The parameters that a file can hold. Each of the others gives a warning."""
    stored = {}
    for name, value in estimator.get_params(deep=False).items():
        if name in _LOCAL:
            continue
        try:
            plain = _to_plain(value)
            pack(plain, name, {})  # This only finds out whether the value can be stored.
        except Unstorable as error:
            warnings.warn(
                f"{error}, so the saved model has the default for it. Its predictions are the "
                "same, but set it again before another fit",
                stacklevel=4,
            )
        else:
            stored[name] = plain
    return stored


def restore_parameters(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: _from_plain(value) for name, value in stored.items() if name not in _LOCAL}


def _to_plain(value: Any) -> Any:
    kind = type(value).__name__
    if isinstance(value, np.random.RandomState):
        return {"$object": "RandomState", "state": value.get_state(legacy=False)}
    if kind in _SPLITTERS and type(value) is getattr(model_selection, kind):
        # The repeated splitters keep some of their parameters in `cvargs`.
        settings = getattr(value, "cvargs", {}) | vars(value)
        names = inspect.signature(type(value)).parameters
        return {"$object": kind, "parameters": {name: _to_plain(settings[name]) for name in names}}
    return list(value) if isinstance(value, range) else value


def _from_plain(value: Any) -> Any:
    if not isinstance(value, dict) or "$object" not in value:
        return value
    if value["$object"] in _SPLITTERS:
        splitter = getattr(model_selection, value["$object"])
        return splitter(**restore_parameters(value["parameters"]))
    if value["$object"] != "RandomState":
        raise ValueError(f"unknown $object {value['$object']!r}")
    twister = value["state"]["state"]
    # NumPy does not check these, and would read past the end of the key.
    if len(twister["key"]) != _GENERATOR_WORDS or not 0 <= twister["pos"] <= _GENERATOR_WORDS:
        raise ValueError("random_state is invalid")
    generator = np.random.RandomState()
    generator.set_state(value["state"])
    return generator
