"""A whole model's graph: its steps, our estimator, and scikit-learn's wrappers around either.

Each function leaves the model's outputs in the graph. A wrapper takes those of the models inside
it, and puts its own in their place.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier

from dualsvm._estimators.base import SVMEstimator
from dualsvm._estimators.pipelines import split_model
from dualsvm._estimators.width import widened
from dualsvm._onnx import wrappers
from dualsvm._onnx.columns import FLOAT64, Block, add_inputs, dense, feed_of, merged
from dualsvm._onnx.functions import decision_values
from dualsvm._onnx.graph import Graph, Tensor
from dualsvm._onnx.outputs import add_classes, add_outputs, add_verdicts, single_values
from dualsvm._onnx.probes import estimator_probes
from dualsvm._onnx.steps import add_steps, refusing
from dualsvm._onnx.trial import (
    FLOAT32_TOLERANCE,
    FLOAT64_TOLERANCE,
    differing_rows,
    in_python,
    require_no_difference,
    require_same_columns,
    run_part,
)
from dualsvm._problems.answers import answers_of
from dualsvm._problems.model import Model

# The method that each output of a graph stands for.
_METHODS = {
    "label": "predict",
    "variable": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}
_WRAPPERS = {
    CalibratedClassifierCV: wrappers.add_calibrated,
    FixedThresholdClassifier: wrappers.add_threshold,
    TunedThresholdClassifierCV: wrappers.add_threshold,
    OneVsRestClassifier: wrappers.add_one_vs_rest,
    TransformedTargetRegressor: wrappers.add_transformed_target,
}


def require_known_estimator(model: Any) -> None:
    steps, estimator = split_model(model)
    kind = type(estimator)
    if not isinstance(estimator, SVMEstimator) and kind not in _WRAPPERS:
        raise TypeError(
            "to_onnx takes a dualsvm estimator, alone, at the end of a Pipeline or in one of "
            f"{', '.join(wrapper.__name__ for wrapper in _WRAPPERS)}, but this "
            f"{'ends in' if steps else 'is'} a {kind.__module__}.{kind.__name__}. "
            "scikit-learn's own models go through skl2onnx."
        )


def graph_of(model: Any, example: Any) -> Any:
    """The model's graph, with inputs in the form of the example. Every part has been tried."""
    require_known_estimator(model)
    in_python(model.predict, example)  # The model's own errors tell best what an example lacks.
    g = Graph()
    feed = feed_of(example)
    _add_model(g, model, add_inputs(g, feed), example, list(feed.values()))

    title = type(split_model(model)[1]).__name__
    with refusing(f"This {type(model).__name__}"):
        differs = _differences(g, model, g.inputs, list(feed.values()), example, FLOAT32_TOLERANCE)
        # The parts are known to be equal, so this trial is of how they are put together. A fault
        # in that shows on most rows, while a row on a boundary may differ through round-off.
        if differs.mean() > 0.25:
            require_no_difference(differs, FLOAT64_TOLERANCE)
    return g.model(title)


def _add_model(
    g: Graph, model: Any, blocks: list[Block], rows: Any, feed: list[NDArray[Any]]
) -> None:
    """`rows` are the example as it reaches this model, and `feed` as it enters the graph."""
    require_known_estimator(model)
    steps, estimator = split_model(model)
    blocks, rows = add_steps(g, steps, blocks, rows)
    if steps:
        names = ", ".join(f"{name!r} ({type(step).__name__})" for name, step in steps)
        with refusing(f"The steps {names}"):
            require_same_columns(g, g.inputs, feed, blocks, rows)

    def outputs_of(inner_model: Any) -> dict[str, Tensor]:
        _add_model(g, inner_model, blocks, rows, feed)
        return g.take_outputs()

    with refusing(f"This {type(estimator).__name__}"):
        if type(estimator) in _WRAPPERS:
            _WRAPPERS[type(estimator)](g, estimator, outputs_of)
        else:
            _add_and_try_estimator(g, estimator, merged(g, blocks, FLOAT64), rows)


def _add_and_try_estimator(g: Graph, estimator: Any, X: Block, rows: Any) -> None:
    fitted = estimator._fitted()
    values = g.finite(X.name, type(estimator).__name__)
    if isinstance(fitted, Model) and fitted.kernel.family.needs_nonnegative:
        message = f"the kernel {fitted.kernel.name} was given a negative value"
        values = g.unless(g("Less", values, 0.0), message, values)
    if isinstance(fitted, Model) and fitted.open_width:  # A feature that either side lacks is 0.
        fitted = widened(fitted, X.width)
        values = g("Pad", values, [0, 0, 0, max(0, fitted.shape_fit[1] - X.width)])
    add_estimator(g, estimator, fitted, values)

    probe_rows = estimator_probes(fitted, dense(rows))
    differs = _differences(g, estimator, [X.tensor], [probe_rows], probe_rows, FLOAT64_TOLERANCE)
    require_no_difference(differs, FLOAT64_TOLERANCE)


def add_estimator(
    g: Graph, estimator: Any, model: Any, X: str, target: Any = None, verdicts: Any = (-1, 1)
) -> None:
    """Add the outputs of one of our estimators, for the float64 rows X.

    A table's model gives its `target`, whose units are restored, and its own `verdicts` for the
    rows outside and inside a one-class boundary.
    """
    answers = answers_of(model, estimator.get_params(), is_outlier_detector(estimator))
    values = decision_values(g, model, X)
    if answers.by_output:
        add_outputs(g, values, model)
        return
    if is_classifier(estimator):
        add_classes(g, values, model, answers)
        return
    values = single_values(g, values, answers)
    if target is not None:
        values = g("Add", g("Mul", values, float(target.scale)), float(target.centre))
    if is_outlier_detector(estimator):
        add_verdicts(g, values, np.asarray(verdicts))
    else:
        g.output("variable", values, float)


def _differences(
    g: Graph, model: Any, inputs: list[Tensor], arrays: list[Any], rows: Any, tolerance: float
) -> NDArray[np.bool_]:
    """The rows on which any output of the graph differs from the model's method."""
    differs = np.zeros(len(arrays[0]), bool)
    results = run_part(g, inputs, arrays, list(g.outputs.values()))
    for name, found in zip(g.outputs, results, strict=True):
        expected = in_python(getattr(model, _METHODS[name]), rows)
        differs |= differing_rows(found, expected, tolerance)
    return differs
