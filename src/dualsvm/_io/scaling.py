"""scikit-learn's scalers and Normalizer as plain arithmetic, for `load_predictor` and ONNX.

Nothing that this file imports may import more than NumPy.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dualsvm._runtime.compressed import is_compressed
from dualsvm._runtime.types import Floats, Matrix

_UFUNCS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


class Operation(NamedTuple):
    """One pass over the rows. The result is rounded to the rows' type, as in scikit-learn."""

    # "Add", "Sub", "Mul" and "Div" have a number for each column. "Clip" has the two bounds, and
    # "Normalize" has the name of a norm.
    name: str
    operand: Any


def operations_of(kind: str, state: Mapping[str, Any], dtype: Any) -> list[Operation]:
    """What a scaler does to rows of `dtype`. `state` has its parameters and fitted attributes."""
    operations = []
    match kind:
        case "StandardScaler":
            if state["with_mean"]:
                operations.append(Operation("Sub", state["mean_"].astype(dtype)))
            if state["with_std"]:
                operations.append(Operation("Div", state["scale_"].astype(dtype)))
        case "RobustScaler":
            if state["with_centering"]:
                operations.append(Operation("Sub", state["center_"]))
            if state["with_scaling"]:
                operations.append(Operation("Div", state["scale_"]))
        case "MinMaxScaler":
            operations.append(Operation("Mul", state["scale_"]))
            operations.append(Operation("Add", state["min_"]))
            if state["clip"]:
                operations.append(Operation("Clip", np.array(state["feature_range"], dtype)))
        case "MaxAbsScaler":
            operations.append(Operation("Div", state["scale_"]))
            if state.get("clip"):  # Older versions of scikit-learn lack this parameter.
                operations.append(Operation("Clip", np.array([-1, 1], dtype)))
        case "Normalizer":
            operations.append(Operation("Normalize", state["norm"]))
    return operations


def least_norm(dtype: Any) -> float:
    """scikit-learn leaves a dense row as it is if its norm is below this."""
    return 10 * float(np.finfo(dtype).eps)


def scale_in_place(X: Matrix, kind: str, state: Mapping[str, Any]) -> None:
    """Apply a scaler to a dense array or a CSR matrix of floats."""
    for operation in operations_of(kind, state, X.dtype):
        if is_compressed(X):
            _apply_to_sparse(X, operation, kind)
        else:
            _apply_to_dense(X, operation)


def _apply_to_dense(X: Floats, operation: Operation) -> None:
    name, operand = operation
    if name == "Clip":
        np.clip(X, operand[0], operand[1], out=X)
    elif name == "Normalize":
        order = {"l1": 1, "l2": 2, "max": np.inf}[operand]
        norms = np.linalg.norm(X, order, axis=1, keepdims=True)
        X /= np.where(norms < least_norm(X.dtype), 1, norms)
    else:
        _UFUNCS[name](X, operand, out=X)


def _apply_to_sparse(X: Matrix, operation: Operation, kind: str) -> None:
    name, operand = operation
    if name == "Clip":
        np.clip(X.data, operand[0], operand[1], out=X.data)
    elif name == "Normalize":
        rows = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
        sizes = np.abs(X.data).astype(float)
        norms = np.zeros(X.shape[0])
        if operand == "max":
            np.maximum.at(norms, rows, sizes)
        elif operand == "l1":
            np.add.at(norms, rows, sizes)
        else:
            np.hypot.at(norms, rows, sizes)
        X.data /= np.where(norms == 0, 1, norms)[rows]
    elif name in ("Mul", "Div"):
        _UFUNCS[name](X.data, operand[X.indices], out=X.data)
    else:
        raise ValueError(f"This {kind} shifts the columns, so it needs dense rows: X.toarray().")
