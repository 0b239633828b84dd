"""`to_onnx`."""

from typing import Any

import scipy.sparse as sp

from dualsvm._io.saved_model import is_table_model
from dualsvm._runtime.extras import require_extra

_EXAMPLE_ROWS_TRIED = 64


def to_onnx(model: Any, X_example: Any) -> Any:
    """The model as an ONNX graph that gives the same answers, up to round-off.

    Only steps and settings that are known to convert exactly are accepted. Each is then tried in
    ONNX Runtime, on probe rows built from what it learnt. The graph of a kernel model holds its
    support vectors, which are training rows.

    Parameters
    ----------
    model : estimator
        A fitted dualsvm estimator, or a model made from a table. The estimator may be inside
        Pipelines, searches, `CalibratedClassifierCV`, `TunedThresholdClassifierCV`,
        `FixedThresholdClassifier`, `OneVsRestClassifier` and `TransformedTargetRegressor`.
    X_example : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
        One or more rows as `predict` takes them. The graph has one input "X" of their type, or
        for a DataFrame one for each column. A model made from a table needs none: pass None.

    Returns
    -------
    graph : onnx.ModelProto
        Its outputs are those of "label", "probabilities" and "scores" that the model has, or
        for a regressor "variable". Write it with ``onnx.save``.

    Raises
    ------
    ValueError
        If a step, a setting, a column or the kernel cannot be exported. The message names it.

    See Also
    --------
    load_predictor : Predict from a saved model with NumPy alone.

    Examples
    --------
    >>> import numpy as np
    >>> from onnxruntime import InferenceSession
    >>> from dualsvm import SVC, to_onnx
    >>> X = np.array([[0.0], [1.0]])
    >>> graph = to_onnx(SVC().fit(X, ["low", "high"]), X)
    >>> session = InferenceSession(graph.SerializeToString())
    >>> session.run(["label"], {"X": X})[0].tolist()
    ['low', 'high']
    """
    require_extra("onnx", "Export to ONNX")
    if is_table_model(model):
        return model._to_onnx()
    if X_example is None:
        raise ValueError("to_onnx needs a row of X_example, which gives the inputs their types.")
    from dualsvm._onnx.estimators import graph_of  # It imports the optional packages.

    rows = X_example.tocsr() if sp.issparse(X_example) else X_example
    return graph_of(model, rows[:_EXAMPLE_ROWS_TRIED])
