"""`to_onnx`."""

import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_outlier_detector

from dualsvm._estimators.fitted import FittedSVM
from dualsvm._estimators.linear_base import BaseLinear
from dualsvm._estimators.width import widened
from dualsvm._io.predictor import answers_of
from dualsvm._io.saved_model import is_table_model
from dualsvm._problems.model import Model

if TYPE_CHECKING:
    from dualsvm._onnx.graph import Graph

_ROWS_TRIED = 64


def to_onnx(model: Any, X_example: Any) -> Any:
    """The model as an ONNX graph, which has been tried on the example in ONNX Runtime.

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, a Pipeline that ends in one, or a model made from a table.
    X_example : array, sparse matrix or DataFrame
        One or more rows as `predict` takes them. The graph has one input "X" of their type, or
        for a DataFrame one for each column. A model made from a table needs none: pass None.

    Returns
    -------
    onnx.ModelProto
        Its outputs are those of "label", "probabilities" and "scores" that the model has, or
        for a regressor "variable". Write it with ``onnx.save``.

    Raises
    ------
    ValueError
        If a step, a column or the kernel cannot be exported. The message names it.
    """
    if not all(map(find_spec, ("onnx", "skl2onnx", "onnxruntime"))):
        raise ImportError("Export to ONNX needs the extra onnx: pip install 'dualsvm[onnx]'")
    if is_table_model(model):
        return model._to_onnx()
    from dualsvm._onnx.pipeline import feed_of, steps_of

    *steps, (_, estimator) = steps_of(model) or [("", model)]
    if not isinstance(estimator, FittedSVM | BaseLinear):
        raise TypeError(
            "to_onnx takes a dualsvm estimator or a Pipeline that ends in one, but this "
            f"{'ends in' if steps else 'is'} a {type(estimator).__module__}."
            f"{type(estimator).__name__}. scikit-learn's own models go through skl2onnx."
        )
    if X_example is None:
        raise ValueError("to_onnx needs a row of X_example, which gives the inputs their types.")
    rows = X_example.tocsr() if sp.issparse(X_example) else X_example
    expected = model.predict(rows := rows[:_ROWS_TRIED])  # it also checks the example
    values = model.decision_function(rows) if hasattr(model, "decision_function") else expected
    feed = feed_of(rows)
    dtypes = {each.dtype.name for each in feed.values()}
    names = ", ".join(f"{name!r} ({type(step).__name__})" for name, step in steps)
    # Some of skl2onnx's converters are right in float32 alone.
    for is_last in (True,) if not steps or dtypes <= {"float32", "object"} else (False, True):
        try:
            graph = _graph(steps, estimator, rows, feed, single=is_last)
            found = open_session(graph, names).run(None, feed)
        except ValueError:
            if is_last:
                raise
            continue
        # Round-off can turn a vote, and so change a few scores by much.
        if np.isclose(found[-1], values, 1e-3, 1e-3 * np.abs(values).max() + 1e-9).mean() >= 0.9:
            break
    else:
        if steps and "object" not in dtypes:
            raise ValueError(
                f"As ONNX, the steps {names} give other values than "
                "in Python, so this model cannot be exported."
            )
    _compare(found[0], expected)
    return graph


def _graph(steps: Any, estimator: Any, rows: Any, feed: dict[str, Any], single: bool) -> Any:
    from dualsvm._onnx.graph import Graph
    from dualsvm._onnx.pipeline import transformed

    g, fitted = Graph(), estimator._fitted()
    X = transformed(g, steps, feed, single)
    if isinstance(fitted, Model) and fitted.open_width:  # a feature that either side lacks is 0
        for _, step in steps:
            rows = step.transform(rows)
        fitted = widened(fitted, np.shape(rows)[1])
        X = g("Pad", X, [0, 0, 0, max(0, fitted.shape_fit[1] - np.shape(rows)[1])])
    add_estimator(g, estimator, fitted, X)
    return g.model(type(estimator).__name__)


def add_estimator(
    g: "Graph", estimator: Any, model: Any, X: str, target: Any = None, verdicts: Any = (-1, 1)
) -> None:
    from dualsvm._onnx.functions import decision_values
    from dualsvm._onnx.outputs import add_classes, add_verdicts, single_values

    answers = answers_of(model, estimator.get_params(), is_outlier_detector(estimator))
    values = decision_values(g, model, X)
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


def open_session(graph: Any, names: str = "") -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        return onnxruntime.InferenceSession(
            graph.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # its errors have no common base
        what = f"the steps {names}" if names else "this model"
        raise ValueError(f"ONNX Runtime cannot run {what}: {error}") from None


def _compare(found: Any, expected: Any) -> None:
    if expected.dtype.kind == "f":
        differs = ~np.isclose(found, expected, 1e-4, 1e-4 * np.abs(expected).max())
    else:
        differs = found != expected
    if differs.any():
        warnings.warn(
            f"The ONNX graph predicts otherwise than the model on {differs.sum()} of "
            f"{len(differs)} example rows. A step's converter may round to float32, or read text "
            "or missing values in its own way.",
            stacklevel=3,
        )
