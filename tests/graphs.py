"""Running an exported graph in ONNX Runtime as a user would, and holding it to its model."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from oracles import dense

METHODS = {
    "label": "predict",
    "variable": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}


def run(graph, rows):
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    if isinstance(rows, pd.DataFrame):
        feed = {each.name: rows[[each.name]].to_numpy() for each in session.get_inputs()}
    else:
        feed = {"X": dense(rows)}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same(graph, model, rows, fed=None, tolerance=1e-9):
    """The graph has an output for each of the model's methods, with the same answers."""
    found = run(graph, rows if fed is None else fed)
    offered = {method for method in METHODS.values() if hasattr(model, method)}
    assert {METHODS[name.rstrip("_")] for name in found} == offered
    for name, answer in found.items():
        with warnings.catch_warnings(action="ignore"):  # Encoders warn of unseen categories.
            expected = dense(getattr(model, METHODS[name.rstrip("_")])(rows))
        assert answer.shape == expected.shape
        if answer.dtype.kind == "f":
            np.testing.assert_allclose(answer, expected, rtol=0, atol=tolerance)
        else:
            assert answer.tolist() == expected.tolist()
