"""scikit-learn's meta-estimators, as graphs on top of the outputs of the models inside them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.base import is_classifier
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.fixes import parse_version

from dualsvm._estimators.pipelines import steps_of
from dualsvm._onnx.arithmetic import expm1, interpolate
from dualsvm._onnx.columns import FLOAT64, Block, Unsupported
from dualsvm._onnx.graph import Graph, Tensor
from dualsvm._onnx.number_steps import SCALERS, unscale
from dualsvm._onnx.outputs import add_labels
from dualsvm._onnx.trial import in_python, require_same_columns

# Adds a model to the graph, and returns its outputs by name.
OutputsOf = Callable[[Any], dict[str, Tensor]]

# OneVsRestClassifier gives a tie to the first class only since scikit-learn 1.8.
_LAST_WINS_A_TIE = parse_version(sklearn.__version__) < parse_version("1.8")


def _as_matrix(g: Graph, output: Tensor) -> str:
    return output.name if output.shape else g("Unsqueeze", output.name, [1])


def _with_complement(g: Graph, second_class: str) -> str:
    return g.side_by_side([g("Sub", 1.0, second_class), second_class])


def _normalised(g: Graph, probabilities: str, if_all_zero: float) -> str:
    totals = g.total(probabilities, 1, keep=True)
    return g("Where", g("Equal", totals, 0.0), if_all_zero, g("Div", probabilities, totals))


def add_calibrated(g: Graph, model: Any, outputs_of: OutputsOf) -> None:
    """CalibratedClassifierCV: the mean probabilities of the calibrated models of its folds."""
    folds = model.calibrated_classifiers_
    total = _fold_probabilities(g, folds[0], outputs_of(folds[0].estimator))
    for fold in folds[1:]:
        total = g("Add", total, _fold_probabilities(g, fold, outputs_of(fold.estimator)))
    probabilities = g("Div", total, float(len(folds)))
    add_labels(g, g("ArgMax", probabilities, axis=1, keepdims=0), model.classes_)
    g.output("probabilities", probabilities, float, (len(model.classes_),))


def _fold_probabilities(g: Graph, fold: Any, outputs: dict[str, Tensor]) -> str:
    n_classes = len(fold.classes)
    if "scores" not in outputs:
        raise Unsupported("the model that it calibrates must have a decision_function")
    if len(fold.estimator.classes_) < n_classes:
        raise Unsupported("one of its folds lacks a class. Fit it with stratified folds")
    if outputs["scores"].shape not in ((), (n_classes,)):
        raise Unsupported("it needs a score for each class: decision_function_shape='ovr'")
    scores = _as_matrix(g, outputs["scores"])

    if fold.method == "temperature":
        logits = g("Mul", scores, [-1.0, 1.0]) if n_classes == 2 else scores
        return g("Softmax", g("Mul", logits, float(fold.calibrators[0].beta_)), axis=1)
    by_class = [
        _calibrated(g, calibrator, Block(g.columns(scores, [index]), FLOAT64, 1))
        for index, calibrator in enumerate(fold.calibrators)
    ]
    if n_classes == 2:
        return _with_complement(g, by_class[0])
    return _normalised(g, g.side_by_side(by_class), if_all_zero=1 / n_classes)


def _calibrated(g: Graph, calibrator: Any, scores: Block) -> str:
    """One class's probability, by a sigmoid or an isotonic fit. It is tried on probe scores."""
    probe_scores = np.linspace(-5, 5, 21)
    if isinstance(calibrator, IsotonicRegression):
        knots = calibrator.X_thresholds_
        result = interpolate(g, scores.name, knots[None], calibrator.y_thresholds_[None])
        probe_scores = np.concatenate([probe_scores, knots, (knots[1:] + knots[:-1]) / 2])
    else:
        exponents = g("Add", g("Mul", scores.name, float(calibrator.a_)), float(calibrator.b_))
        result = g("Div", 1.0, g("Add", g("Exp", exponents), 1.0))
    # Beside its complement, a probability near 0 is compared on the scale of 1.
    both = Block(_with_complement(g, result), FLOAT64, 2)
    expected = calibrator.predict(probe_scores)
    expected = np.column_stack([1 - expected, expected])
    require_same_columns(g, [scores.tensor], [probe_scores[:, None]], [both], expected)
    return result


def add_threshold(g: Graph, model: Any, outputs_of: OutputsOf) -> None:
    """TunedThresholdClassifierCV and FixedThresholdClassifier, which change only the label."""
    outputs = outputs_of(getattr(model, "estimator_", model.estimator))
    uses_probabilities = "probabilities" in outputs and model.response_method != "decision_function"
    if isinstance(model, TunedThresholdClassifierCV):
        positive_label = model._curve_scorer._get_pos_label()
        threshold = model.best_threshold_
    else:
        positive_label = model.pos_label
        threshold = model.threshold
        if threshold == "auto":
            threshold = 0.5 if uses_probabilities else 0.0

    positive = 1 if positive_label is None else model.classes_.tolist().index(positive_label)
    if uses_probabilities:
        response = g.columns(outputs["probabilities"].name, positive)
    elif positive == 1:
        response = outputs["scores"].name
    else:
        response = g("Neg", outputs["scores"].name)
    is_positive = g("GreaterOrEqual", response, float(threshold))
    add_labels(g, g("Where", is_positive, positive, 1 - positive), model.classes_)
    for name in ("probabilities", "scores"):
        if name in outputs:
            g.outputs[name] = outputs[name]


def add_one_vs_rest(g: Graph, model: Any, outputs_of: OutputsOf) -> None:
    """OneVsRestClassifier, for classes or for a matrix of labels."""
    if not is_classifier(model.estimator):
        raise Unsupported("the model inside it must be a classifier")
    responses = []  # what each model's label is chosen by
    chances = []
    for estimator in model.estimators_:
        response, chance = _responses(g, estimator, outputs_of)
        responses.append(response)
        chances.append(chance)
    n_models = len(responses)
    all_responses = g.side_by_side(responses)

    first = model.estimators_[0]
    # scikit-learn takes its threshold from the first model, even where that one is a constant.
    threshold = 0.0 if is_classifier(first) and hasattr(first, "decision_function") else 0.5
    is_present = g.cast(g("Greater", all_responses, threshold), np.int64)
    if model.multilabel_:
        g.output("label", is_present, np.int64, (n_models,))
    elif n_models == 1:
        add_labels(g, g.columns(is_present, 0), model.classes_)
    else:
        codes = g("ArgMax", all_responses, axis=1, keepdims=0, select_last_index=_LAST_WINS_A_TIE)
        add_labels(g, codes, model.classes_)

    if hasattr(model, "predict_proba") and all(chances):
        probabilities = g.side_by_side(chances)
        if n_models == 1:
            probabilities = _with_complement(g, probabilities)
        if not model.multilabel_:
            probabilities = _normalised(g, probabilities, if_all_zero=0.0)
        g.output("probabilities", probabilities, float, (max(2, n_models),))
    if hasattr(model, "decision_function") and n_models == 1:
        g.output("scores", g.columns(all_responses, 0), float)
    elif hasattr(model, "decision_function"):
        g.output("scores", all_responses, float, (n_models,))


def _responses(g: Graph, estimator: Any, outputs_of: OutputsOf) -> tuple[str, str]:
    """One label's column of scores, and its column of probabilities, or "" if it has none.

    A model without scores answers with its probabilities.
    """
    if type(estimator).__name__ == "_ConstantPredictor":  # The label was always or never there.
        n_rows = g("Shape", g.inputs[0].name, end=1)
        constant = g("Expand", float(estimator.y_[0]), g("Concat", n_rows, [1], axis=0))
        return constant, constant
    outputs = outputs_of(estimator)
    chance = g.columns(outputs["probabilities"].name, [1]) if "probabilities" in outputs else ""
    if "scores" not in outputs:
        return chance, chance
    return _as_matrix(g, outputs["scores"]), chance


def add_transformed_target(g: Graph, model: Any, outputs_of: OutputsOf) -> None:
    """TransformedTargetRegressor: the prediction, brought back to the target's own units."""
    prediction = outputs_of(model.regressor_)["variable"]
    (n_targets,) = prediction.shape or (1,)
    transformed = Block(g("Identity", _as_matrix(g, prediction)), FLOAT64, n_targets)
    result = transformed
    for _, transformer in reversed(steps_of(model.transformer_)):
        result = _inverse(g, transformer, result)

    probe_values = np.linspace(-3, 3, 13)[:, None].repeat(n_targets, axis=1)
    expected = in_python(model.transformer_.inverse_transform, probe_values)
    require_same_columns(g, [transformed.tensor], [probe_values], [result], expected)
    if model._training_dim == 1:
        g.output("variable", g.columns(result.name, 0), float)
    else:
        g.output("variable", result.name, float, (n_targets,))


def _inverse(g: Graph, transformer: Any, values: Block) -> Block:
    if type(transformer) in SCALERS:
        return unscale(g, transformer, values)
    if type(transformer) is FunctionTransformer:
        if transformer.inverse_func is None:
            return values
        if transformer.inverse_func is np.exp:
            return Block(g("Exp", values.name), FLOAT64, values.width)
        if transformer.inverse_func is np.expm1:
            return Block(expm1(g, values.name), FLOAT64, values.width)
    raise Unsupported(
        f"its {type(transformer).__name__} is neither a scaler nor has NumPy's exp or expm1 as "
        "its inverse_func"
    )
