"""Running a graph, or a part of one, in ONNX Runtime, and comparing the result with Python's."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from dualsvm._onnx.columns import FLOAT32, Block, Unsupported, as_texts, dense
from dualsvm._onnx.graph import Graph, Tensor

# Errors as a share of the largest value in the row. Sums are taken in another order than NumPy's,
# so they differ by round-off. A step that is converted wrongly differs by far more.
FLOAT64_TOLERANCE = 1e-6
FLOAT32_TOLERANCE = 1e-3
_FATAL_ERRORS_ONLY = 4


def open_session(model: Any) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ERRORS_ONLY
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        raise ValueError(f"ONNX Runtime cannot load the graph: {error}") from None


def run_part(
    g: Graph, inputs: list[Tensor], arrays: list[NDArray[Any]], outputs: list[Tensor]
) -> list[NDArray[Any]]:
    """The values of `outputs` when `inputs` have the values `arrays`."""
    named_outputs = {f"output {index}": tensor for index, tensor in enumerate(outputs)}
    feed = {
        tensor.name: as_texts(array) if array.dtype == object else array
        for tensor, array in zip(inputs, arrays, strict=True)
    }
    try:
        return list(open_session(g.part("trial", inputs, named_outputs)).run(None, feed))
    except Exception as error:
        raise Unsupported(f"its graph fails when it is tried: {error}") from None


def in_python(method: Callable[[Any], Any], rows: Any) -> Any:
    """Call a model's method on a copy of the rows, since a step may change them in place.

    Probe rows are odd on purpose, so the warnings that they cause are not for the user.
    """
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return method(copy.deepcopy(rows))


def differing_rows(found: NDArray[Any], expected: Any, tolerance: float) -> NDArray[np.bool_]:
    expected = dense(expected)
    expected = expected.reshape(len(expected), -1)
    found = found.reshape(len(found), -1)
    if found.shape != expected.shape:
        return np.ones(len(expected), bool)
    if found.dtype == object:
        return np.asarray((found != as_texts(expected)).any(axis=1))
    if found.dtype.kind != "f":
        return np.asarray((found != expected).any(axis=1))

    expected = expected.astype(float)
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0.0)
    allowed = tolerance * (sizes.max(axis=1, keepdims=True) + np.median(sizes.max(axis=1)))
    with np.errstate(invalid="ignore"):
        is_close = np.abs(found - expected) <= allowed
    are_both_not_finite = ~np.isfinite(found) & ~np.isfinite(expected)
    return np.asarray(~(is_close | are_both_not_finite).all(axis=1))


def tolerance_for(tensors: list[Tensor]) -> float:
    has_float32 = any(tensor.dtype == FLOAT32 for tensor in tensors)
    return FLOAT32_TOLERANCE if has_float32 else FLOAT64_TOLERANCE


def require_same_columns(
    g: Graph, inputs: list[Tensor], arrays: list[NDArray[Any]], outputs: list[Block], expected: Any
) -> None:
    """Refuse a part of the graph unless it turns the rows `arrays` into the rows `expected`."""
    tensors = [block.tensor for block in outputs]
    tolerance = tolerance_for(inputs + tensors)
    expected = dense(expected)
    expected = expected.reshape(len(expected), -1)
    ends = np.cumsum([block.width for block in outputs])
    differs = np.zeros(len(expected), bool)
    found_blocks = run_part(g, inputs, arrays, tensors)
    for found, part in zip(found_blocks, np.split(expected, ends[:-1], axis=1), strict=True):
        differs |= differing_rows(found, part, tolerance)
    require_no_difference(differs, tolerance)


def require_no_difference(differs: NDArray[np.bool_], tolerance: float) -> None:
    if not differs.any():
        return
    reason = f"its graph gives other values than Python on {differs.sum()} of {len(differs)} rows"
    if tolerance == FLOAT32_TOLERANCE:
        reason += ". If float32's round-off is the cause, fit and export with float64 rows"
    raise Unsupported(reason)
